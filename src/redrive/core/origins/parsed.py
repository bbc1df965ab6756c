"""What an origin's parser takes and gives, and the helpers that parsers share."""

from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any, TypeVar

from redrive.core import arn as arns
from redrive.core.letters.enums import Cause, Exhausted, Origin
from redrive.core.letters.failure import Failure
from redrive.core.letters.message import Attribute, Message
from redrive.core.letters.reasons import Undeliverable
from redrive.core.util import exact_json, units
from redrive.core.util.values import immutable

T = TypeVar("T")

NO_ERROR = Failure(Cause.UNKNOWN, "no error given")

_NOT_PARSED = object()
_ENVELOPE = frozenset({"id", "source", "detail-type", "time", "detail"})
_CONDITIONS = {condition.value: condition for condition in Exhausted}


@immutable
class DecodedMessage:
    """A message with its body parsed, once, for every origin to look at."""

    message: Message
    document: Any
    json_error: str  # Why the body could not be parsed.
    owner: str  # The function, subscription or queue that this DLQ serves, where the user named it.


@immutable
class ParsedLetter:
    """What a message says: who failed to deliver what, to which target, and why. It is never stored."""

    origin: Origin
    failure: Failure
    payload: str  # The bytes that the target should get.
    _document: Any = field(default=_NOT_PARSED, compare=False)
    target: str = ""
    sender: str = ""  # The rule, schedule, bus, pipe or topic that was delivering it.
    time: float | None = None
    attributes: Mapping[str, Attribute] = field(default_factory=dict)  # Those that travel with the payload.
    undeliverable: Undeliverable | None = None
    review_reason: str | None = None  # Why a person should look before it is sent.
    succeeded: bool = False  # It is a Lambda destination's record of a success.
    group: str = ""  # The message group that it came in.
    request_id: str = ""  # Of the asynchronous invocation that failed.
    trace: str = ""  # The event's X-Ray trace header.
    record: Any = None  # Lambda's record of the invocation, parsed.

    @property
    def document(self) -> Any:
        """The payload, parsed. None if it is not JSON."""
        if self._document is _NOT_PARSED:
            self._document = exact_json.parse_or_none(self.payload)  # type: ignore[misc]
        return self._document

    def forget_document(self) -> None:
        """It takes several times the memory of the payload, and most types of target never ask for it."""
        self._document = _NOT_PARSED  # type: ignore[misc]

    def with_payload(self, payload: str, **changes: Any) -> "ParsedLetter":
        return replace(self, payload=payload, _document=_NOT_PARSED, **changes)

    @property
    def deliverable(self) -> bool:
        return not self.undeliverable

    @property
    def is_whole(self) -> bool:
        """It holds all of its payload, whether or not it says where that should go."""
        return self.undeliverable is None or self.undeliverable.lacks_only_a_target

    @property
    def event(self) -> dict[str, Any] | None:
        """The EventBridge envelope, unless a transformation took it away."""
        return document if is_envelope(document := self.document) else None


def is_envelope(document: Any) -> bool:
    return isinstance(document, dict) and document.keys() >= _ENVELOPE


def time_of(document: Any) -> float | None:
    return units.instant(document["time"]) if is_envelope(document) else None


def valid_arn(text: object) -> str:
    return text if isinstance(text, str) and arns.parse(text) else ""


def exhausted(condition: str) -> Exhausted:
    # A condition that AWS adds later still means that it thought the error worth retrying.
    return _CONDITIONS.get(condition, Exhausted.ATTEMPTS) if condition else Exhausted.NONE


def first_reason(*checks: tuple[object, T]) -> T | None:
    """The reason that goes with the first check that is true."""
    return next((reason for is_true, reason in checks if is_true), None)
