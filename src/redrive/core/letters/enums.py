"""The words that Redrive uses for a letter's past and future. docs/reference/glossary.md defines them."""

from enum import StrEnum
from functools import cached_property


class Origin(StrEnum):
    """The service that wrote a letter to its DLQ."""

    RULE = "rule"
    BUS = "bus"
    SCHEDULER = "scheduler"
    PIPE = "pipe"
    LAMBDA = "lambda"
    SNS = "sns"
    SQS = "sqs"
    SUBSCRIBER = "subscriber"
    UNKNOWN = "unknown"

    @cached_property
    def next_failure_is_unseen(self) -> bool:
        """If the consumer fails on it again, it comes back as a new letter, with no link to this one."""
        return self in (Origin.SQS, Origin.SNS)


class Cause(StrEnum):
    """Why a delivery failed."""

    THROTTLED = "throttled"
    TRANSIENT = "transient"
    DENIED = "denied"
    MISSING = "missing"
    REJECTED = "rejected"
    CRASHED = "crashed"
    UNKNOWN = "unknown"

    @cached_property
    def is_temporary(self) -> bool:
        """Time alone may mend it."""
        return self in (Cause.THROTTLED, Cause.TRANSIENT)

    @cached_property
    def is_refusal(self) -> bool:
        """It may be the owner's decision, so it is never tried again automatically."""
        return self in (Cause.DENIED, Cause.MISSING)


class State(StrEnum):
    """Where a letter is now."""

    WAITING = "waiting"
    HELD = "held"
    PARKED = "parked"
    DELIVERED = "delivered"
    DISCARDED = "discarded"

    @cached_property
    def finished(self) -> bool:
        return self in (State.DELIVERED, State.DISCARDED)


class HoldScope(StrEnum):
    """Which waiting letters a letter holds back, while it is held or parked for a refusal."""

    NOTHING = "nothing"  # Redrive can see for itself, letter by letter, whether the refusal applies.
    SENDER = "sender"  # AWS was refused, and our own role succeeding would not prove that to be over.
    LANE = "lane"  # It was stored by 0.1.0, whose counters do not tell senders apart.


class Action(StrEnum):
    """The policy's answer to a failure. Each leads to one state."""

    REDRIVE = "redrive"
    ALERT = "alert"
    PARK = "park"
    DISCARD = "discard"

    @cached_property
    def state(self) -> State:
        return _STATE_AFTER[self]

    @classmethod
    def towards(cls, state: State) -> "Action":
        return next(action for action in cls if action.state is state)


_STATE_AFTER = {
    Action.REDRIVE: State.WAITING,
    Action.ALERT: State.HELD,
    Action.PARK: State.PARKED,
    Action.DISCARD: State.DISCARDED,
}


class Exhausted(StrEnum):
    """Which of the target's retry limits EventBridge reached, if it retried at all."""

    ATTEMPTS = "MaximumRetryAttempts"
    AGE = "MaximumEventAgeInSeconds"
    NONE = "none"


class Severity(StrEnum):
    """How much an alert matters, the gravest first."""

    CRITICAL = "critical"
    WARNING = "warning"
    INFO = "info"


class Mode(StrEnum):
    """Whether a target's letters are sent automatically, or only by a job."""

    AUTO = "auto"
    MANUAL = "manual"
