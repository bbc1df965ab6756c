"""One failed delivery: its payload, where it stands, and how it got there."""

from collections.abc import Mapping
from dataclasses import field, replace
from types import MappingProxyType
from typing import Any, NamedTuple

from redrive.core import origins
from redrive.core.letters.enums import Cause, HoldScope, Origin, State
from redrive.core.letters.failure import Failure
from redrive.core.letters.ids import incident_id, lane_id, sender_key, short_sender_key
from redrive.core.letters.location import region_of
from redrive.core.letters.message import Message
from redrive.core.letters.reasons import Undeliverable
from redrive.core.letters.signatures import Signature
from redrive.core.origins import ParsedLetter, wrapped
from redrive.core.util.values import immutable

MAX_HISTORY = 40
MAX_ERROR_TEXT = 4096


class HistoryStep(NamedTuple):
    """One entry of a letter's history: the state that it was put in, and why."""

    at: float
    state: State
    note: str
    times: int = 1  # How often in a row the same thing happened. `at` is the last time.


class IndexEntry(NamedTuple):
    """A letter as the index lists it. Entries sort oldest first."""

    since: float
    sent: float  # An event's time is in whole seconds; this orders the letters within one.
    id: str
    size: int
    region: str | None = ""  # As `Letter.region`.
    delivered_to: str = ""  # As `Letter.delivered_to`.
    # By these two, dispatch chooses among waiting letters without loading them.
    sender_key: str = ""
    tried: bool = False  # As `Letter.has_failed`.


@immutable
class LetterContent:
    """All of a letter that counts as payload. Nothing else of it may quote the user's data."""

    message: Message
    owner: str = ""  # The function, subscription or queue that its DLQ serves, where the user named it.
    patched: str | None = None  # The payload as an operator repaired it.
    error: str = ""  # What the target said when it last refused a redelivery.
    is_wrapped_record: bool = False  # Decided on arrival, so a letter keeps the target it was stored with.
    unknown_fields: Mapping[str, Any] = field(default_factory=dict)  # Stored by a later release.

    def parse(self) -> ParsedLetter:
        try:
            parsed = origins.parse(self.message, self.owner)
        except Exception as error:
            # Whatever a message holds, it must be stored: a failed batch would block its DLQ.
            return origins.unrecognised(self.message, f"reading it raised {type(error).__name__}")
        if self.is_wrapped_record:
            parsed = wrapped.lambda_record_in(self.message) or parsed
        if trace := self.message.trace:
            parsed = replace(parsed, trace=trace)
        if self.patched is None:
            return parsed
        repaired = parsed.with_payload(self.patched)
        if parsed.undeliverable is Undeliverable.BROKEN_RENDERING:
            # New text cures broken text. It cannot supply a missing target, or open an encrypted event.
            return replace(repaired, undeliverable=None)
        return repaired


class Letter(NamedTuple):
    """One revision of a failed delivery, as the ledger stores it."""

    id: str
    queue: str  # The DLQ that it came from.
    target: str
    origin: Origin
    sender: str  # The rule, schedule or other resource that was delivering it.
    cause: Cause
    signature: str
    state: State
    since: float  # When its age began.
    sent: float  # When it entered its DLQ.
    size: int
    history: tuple[HistoryStep, ...]
    content: LetterContent | None  # None if it is erased, lost or not fetched.
    attempts: int = 0  # Only failures that were this letter's own.
    crashes: int = 0  # Times that dispatch died with it in flight.
    tried_at: float = 0  # When a send of it last failed.
    due: float = 0  # It is not tried again before this.
    duplicate_of: str = ""  # The letter that delivered the same event, or that this one came back as.
    job: str = ""  # The last job that dealt with it.
    location: str = ""  # Where the content is in S3, if it is not in the ledger's own item.
    old_location: str = ""  # Where a residency move copied it from, until that copy is deleted.
    erased: bool = False
    revision: int = 0
    fifo_sequence: float = 0  # As `Message.fifo_sequence`.
    delivered_to: str = ""  # The redirect or fallback that accepted it, if its own target did not.
    handed_over_as: str = ""  # The request id, if it was handed over and is not known to be handled.
    failed_sends: int = 0  # Its own fault or not, throttles aside.
    tokens_spent: int = 0  # See `Failure.token_is_spent`.
    team: str = ""  # The one that owned its source when it arrived.
    hold_scope: HoldScope = HoldScope.NOTHING
    has_short_key: bool = False  # It came into an incident that had too many senders.
    unknown_fields: Mapping[str, Any] = MappingProxyType({})  # Stored by a later release.

    @property
    def token(self) -> str:
        """For a target that takes an idempotency token."""
        return f"{self.id}-{self.tokens_spent}" if self.tokens_spent else self.id

    @property
    def lane(self) -> str:
        return lane_id(self.queue, self.target)

    @property
    def incident(self) -> str:
        return incident_id(self.queue, self.target, self.cause, self.signature)

    @property
    def place(self) -> tuple[float, float, str]:
        """Letters sort by this, the oldest first."""
        return self.since, self.fifo_sequence or self.sent, self.id

    @property
    def entry(self) -> IndexEntry:
        place = self.place
        if self.state is State.WAITING and self.hold_scope is not HoldScope.LANE:
            return IndexEntry(*place, self.size, self.region, "", self.sender_key, self.has_failed)
        return IndexEntry(*place, self.size, self.region, self.delivered_to)

    @property
    def has_failed(self) -> bool:
        """A send of it has failed. A throttle says nothing of a letter, so it still counts as untried."""
        return bool(self.failed_sends or self.attempts or self.crashes)

    @property
    def sender_key(self) -> str:
        return short_sender_key(self.origin, self.sender) if self.has_short_key else sender_key(self.sender)

    @property
    def region(self) -> str | None:
        """Where its payload is: empty for the deployment's own region, and None if it has none."""
        return None if self.erased else region_of(self.old_location or self.location)

    @property
    def payload_is_missing(self) -> bool:
        """Nobody erased it, and S3 did not give it. Only for a letter that was read with its payload."""
        return self.content is None and not self.erased

    @property
    def is_refused(self) -> bool:
        return self.cause.is_refusal and self.state in (State.HELD, State.PARKED)

    @property
    def holds(self) -> HoldScope:
        """What it holds back now."""
        if not self.is_refused:
            return HoldScope.NOTHING
        if self.hold_scope is HoldScope.LANE and Signature.read(self.signature).is_met_by_redrive_too:
            return HoldScope.NOTHING
        return self.hold_scope

    @property
    def reason(self) -> str:
        return self.history[-1].note

    @property
    def changed_at(self) -> float:
        return self.history[-1].at

    @property
    def last_step_was_a_failed_send(self) -> bool:
        return self.tried_at == self.changed_at

    def moved(self, state: State, note: str, now: float, **changes: Any) -> "Letter":
        """The next revision, with this step in its history."""
        history, last = self.history, self.history[-1]
        if last.state == state and last.note == note:
            history = (*history[:-1], HistoryStep(now, state, note, last.times + 1))
        else:
            history += (HistoryStep(now, state, note),)
        if len(history) > MAX_HISTORY:
            history = history[:1] + history[2:]  # The first step stays, since it says how the letter arrived.
        changes.update(state=state, history=history, revision=self.revision + 1)
        fields = list(self)  # `_replace` would look for each of thirty names among the changes.
        for name, value in changes.items():
            fields[_POSITION_OF[name]] = value
        return Letter._make(fields)

    def with_failures_of(self, other: "Letter") -> "Letter":
        """With another revision's count of failed sends, and the backoff that came of them."""
        return self._replace(
            attempts=other.attempts, failed_sends=other.failed_sends, tried_at=other.tried_at, due=other.due
        )

    def refused(self, state: State, failure: Failure, note: str, now: float, **changes: Any) -> "Letter":
        """The next revision, in the incident of a new failure."""
        content = self.content
        if content and failure.text:
            content = replace(content, error=failure.text[:MAX_ERROR_TEXT])
        # A refusal that Redrive meets holds no other letter, but it does not end one that AWS met.
        changes.setdefault(
            "hold_scope", HoldScope.NOTHING if self.holds is HoldScope.NOTHING else HoldScope.SENDER
        )
        changes |= {"cause": failure.cause, "signature": failure.signature, "content": content}
        return self.moved(state, note, now, **changes)


_POSITION_OF = {name: position for position, name in enumerate(Letter._fields)}
