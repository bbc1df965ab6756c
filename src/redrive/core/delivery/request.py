"""A letter made ready for its target, and what can come of sending it."""

from typing import Any, NamedTuple

from redrive.core.letters.failure import Failure
from redrive.core.policy.age_limit import LONGEST_EVENT_AGE
from redrive.core.util.values import immutable


@immutable
class Request:
    """What to send for one letter, with what the live route says about sending it."""

    target: str
    body: Any  # In the form that this type of target takes.
    size: int
    group: str = ""  # The requests of one FIFO group must arrive in order.
    own_max_age: float = LONGEST_EVENT_AGE  # The target's maximum event age, on its rule or schedule.
    rate: float | None = None  # A limit that the target itself declares.
    owner_refusal: Failure | None = None  # Such as a disabled rule. Only an operator may go past it.
    whole_event: bool = False  # The payload is the event itself, sent to this target once by its rule.
    manual_reason: str = ""  # Why it may not be sent automatically.
    wait: float = 0  # How long the answer may take, where that is a function's timeout and not ours.
    outcome_unknown: bool = False  # It can only be handed over. See `handover`.


class Accepted(NamedTuple):
    """The target took a request. The note goes into the letter's history, such as `as execution 4f2a`."""

    note: str = ""
    request_id: str = ""  # Of an asynchronous invocation.


ACCEPTED = Accepted()

# None: not sent, because time ran out or an earlier letter of its group failed.
SendResult = Accepted | Failure | None


class Unsendable(Exception):
    """This letter cannot be sent faithfully. The message says why, and quotes no payload."""


class Refused(Exception):
    """A check of the route failed, so no letter that would take this route can be sent."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.signature)
        self.failure = failure
