"""Why a letter is in its state. A reason never quotes the payload, so it may go anywhere.

A letter's history stores reasons as text. Code that must decide on one asks `Reason.read`, and compares
the member that it gets. So the wording of a reason that code decides on is part of the stored format, and
may not change. Any other is only shown, and a letter keeps the wording that it was stored with.
"""

import re
from enum import Enum, StrEnum
from functools import cache


class Reason(Enum):
    """Each value is the wording of one reason. Braces name the values that go into it."""

    # The default policy, by cause.
    THROTTLED = "the target was throttled, which is usually temporary"
    TRANSIENT = "the target failed with an error that is usually temporary"
    DENIED = "permission was refused, and will be until someone fixes it"
    MISSING = "the target is gone, or hidden from the sender"
    UNKNOWN_ERROR = "the error is not known, and AWS did not think it worth a retry"
    ASKED_TO_STOP = (
        "EventBridge did not retry it, so the endpoint asked it to stop with a negative Retry-After"
    )
    REJECTED = "the payload was rejected, and would be again"
    CRASHED = "the handler threw, and needs a fix before it gets this again"
    SUCCESS_RECORD = "it is the record of a success"
    DRILL = "this is a drill"
    POLICY_SECTION = "[[policy]] {number} says {action}"

    # Why it is not sent automatically.
    OLDER_THAN_MAX_AGE = "it is older than max_age ({limit})"
    OUTLIVED_EVENT_AGE = "it outlived the target's maximum event age, and a stale event can undo a newer one"
    MANUAL_MODE = "the target's mode is manual"
    NEXT_FAILURE_UNSEEN = (
        "{origin} letters are sent only by an operator, since their next failure cannot be seen"
    )
    NOT_KNOWN_TO_BE_SAFE = "{origin} letters are sent only by an operator, since nothing says that it is safe"
    DURABLE_FUNCTION = "a durable function cannot be waited for; a retry hands it over, outcome unknown"
    SLOW_FUNCTION = (
        "the function may take {time} to answer, which is longer than Redrive can wait; "
        "a retry hands it over, outcome unknown"
    )

    # What came of a send.
    HANDED_OVER = "handed over, outcome unknown: invoked {function} as request {request_id}"
    CAME_BACK = "the function failed on it again, and it came back as {letter}"
    REDELIVERY_FAILED = "redelivery failed with {error}"
    FALLBACK_FAILED = "the fallback failed with {error}"
    TOO_MANY_ATTEMPTS = "it failed {attempts} times while other letters succeeded"
    OVERTAKEN = "it failed, and the target then accepted a later letter of its FIFO group"
    DISPATCH_DIED = "dispatch died while sending it; it may have been delivered"
    DISPATCH_DIED_REPEATEDLY = "dispatch died {times} times while sending it; it may have been delivered"
    DUPLICATE = "a duplicate of {letter}"

    # What a job did.
    DISCARDED_BY_JOB = "discarded by {job}"
    RESTORED_BY_JOB = "restored by {job}"
    ERASED_BY_JOB = "erased by {job}"
    IMPORTED_BY_JOB = "imported by {job}"
    SENT_AGAIN_BY_JOB = "sent again by {job}"
    COPIED_BY_JOB = "a copy was sent to {target} by {job}"
    HANDED_OVER_BY_JOB = "handed over to {target} by {job}, outcome unknown"
    EDITED_BY_JOB = "edited for {job} by {caller}: {why}"

    def text(self, **values: object) -> str:
        return self.value.format(**values)

    @classmethod
    def read(cls, text: str) -> "Reason | None":
        """The reason that the whole of a stored text is, if it is one of these."""
        return next((reason for reason in cls if _pattern(reason).fullmatch(text)), None)

    @classmethod
    def job_in(cls, text: str) -> str | None:
        """The id of the job that a stored text names, if it is one of these and does."""
        match = _pattern(reason).fullmatch(text) if (reason := cls.read(text)) else None
        return match.groupdict().get("job") if match else None


AGE_LIMITS = frozenset({Reason.OLDER_THAN_MAX_AGE, Reason.OUTLIVED_EVENT_AGE})
# Nothing is known to be wrong with these letters. They only wait for an operator to say so.
AWAITING_AN_OPERATOR = frozenset(
    {
        Reason.MANUAL_MODE,
        Reason.NEXT_FAILURE_UNSEEN,
        Reason.NOT_KNOWN_TO_BE_SAFE,
        Reason.IMPORTED_BY_JOB,
        Reason.RESTORED_BY_JOB,
    }
)


class Undeliverable(StrEnum):
    """Why a letter can never be sent as it is."""

    NO_TARGET = "nothing in it names a target"
    BAD_TARGET_ARN = "TARGET_ARN is not an ARN"
    BAD_RULE_ARN = "RULE_ARN is not the ARN of a rule"
    BAD_SCHEDULE_ARN = "SCHEDULE_ARN is not an ARN"
    BAD_FUNCTION_ARN = "functionArn is not a function's ARN"
    NO_FUNCTION = "a function's DLQ message does not name the function"
    NO_SUBSCRIPTION = "the envelope names no subscription"
    NO_PAYLOAD = "the record holds no payload"
    UNREADABLE_PAYLOAD = "its payload cannot be read from S3"
    BROKEN_RENDERING = "the input transformer's output is broken, and the event itself is gone"
    ENCRYPTED = "the event is sealed inside an Encrypted Events wrapper"
    STREAM_POINTER = "it points at records in a stream, and holds none of them"
    RETAINED_ON_BUS = "it lists events that the bus retains, and holds none of them"
    SCHEDULER_TRUNCATED = "Scheduler truncated the payload"
    SCHEDULER_INVALID = "Scheduler found the payload invalid"
    NOT_AN_API_REQUEST = "the body is not an API request"
    UNIVERSAL_TARGET = "it is a universal call, which could do anything"

    @property
    def lacks_only_a_target(self) -> bool:
        """The message is whole, so it can go wherever an operator says."""
        return self in (Undeliverable.NO_TARGET, Undeliverable.NO_FUNCTION, Undeliverable.NO_SUBSCRIPTION)


@cache
def _pattern(reason: Reason) -> re.Pattern[str]:
    pattern = re.escape(reason.value)
    # An origin begins its reason. If it could be any text, that reason would match the end of another.
    pattern = pattern.replace(r"\{origin\}", r"\w+").replace(r"\{job\}", r"(?P<job>.+?)")
    return re.compile(re.sub(r"\\{\w+\\}", ".+", pattern), re.DOTALL)
