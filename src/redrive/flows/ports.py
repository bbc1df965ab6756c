"""The interfaces that the flows depend on. `redrive.aws` implements them; so does the simulation."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, Protocol, TypeVar

from redrive.core.config.schema import Config
from redrive.core.delivery.request import Request, SendResult
from redrive.core.errors import RedriveError
from redrive.core.incidents.claims import Claims
from redrive.core.incidents.incident import Incident
from redrive.core.letters.change import Change, DedupeRecord
from redrive.core.letters.enums import State
from redrive.core.letters.failure import Failure
from redrive.core.letters.letter import IndexEntry, Letter
from redrive.core.letters.selectors import Selectors
from redrive.core.origins import ParsedLetter
from redrive.core.record import Record

R = TypeVar("R", bound=Record)


class LedgerBusy(RedriveError):
    """The ledger has throttled a call, or not answered it, for as long as there was time to try."""

    def __init__(self, made: Sequence[Change] = ()) -> None:
        """`made` has the changes of a commit that did get through."""
        super().__init__("DynamoDB is throttling the ledger, or not answering. Try again shortly.")
        self.made = list(made)


class BucketFailed(RedriveError):
    """S3 has refused or failed a call that a job needs: `attachment`, `copy` or `purge`."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(f"A call to the ledger's bucket failed ({failure.signature}).")
        self.failure = failure


@dataclass(frozen=True)
class Persistence:
    """How a commit goes on when the ledger pushes back."""

    until: float
    # Giving up would cost duplicates. So other writers yield to it, and it also outlasts an outage.
    has_priority: bool = False
    while_waiting: Callable[[], None] = lambda: None  # Called between tries. It must not raise.


class Ledger(Protocol):
    """The store of letters, incident counters and records. Any call may raise LedgerBusy."""

    def commit(self, changes: Sequence[Change], persistence: Persistence | None = None) -> list[Change]:
        """Make each change whose `before` is still current, with its counts, and return those made."""

    def get(self, ids: Sequence[str], *, payloads: bool = True) -> list[Letter]:
        """The letters that exist, as they are now, in the order asked. `payloads` are those kept apart."""

    def find(self, prefix: str) -> list[str]:
        """A few of the ids that start so."""

    def entries(
        self, incident: str, state: State, *, after: IndexEntry | None = None, newest_first: bool = False
    ) -> Iterator[IndexEntry]:
        """An incident's letters in one state, oldest first. The index lags, so confirm with `get`."""

    def all_entries(self) -> Iterator[tuple[str, State, IndexEntry]]:
        """Every letter's incident, state and entry, once, in no order. It reads the table: no lag."""

    def incidents(self, lane: str = "") -> list[Incident]:
        """The counters as they are now, of one lane or of all."""

    def dedupe_records(self, keys: Sequence[str]) -> dict[str, DedupeRecord]: ...

    def read(self, record_class: type[R], prefix: str = "") -> list[R]:
        """The records whose ids start so, as they are now, in order of id."""

    def write(self, record: Record) -> bool:
        """Store the record and raise its revision, unless someone has written it since it was read."""

    def write_each(self, records: Sequence[Record]) -> list[bool]:
        """As `write` for each of them, in far fewer calls."""

    def delete(self, record: Record) -> None: ...

    def retained(self, now: float) -> Counter[tuple[str, str]]:
        """The finished letters that have not expired, by lane and by the region of their payloads."""

    def location_for(self, target: str, key: str) -> str:
        """Where a payload for this target would be stored under today's residency policy."""

    def attach(self, location: str, data: bytes) -> None:
        """Store bytes that count as payload, for a job."""

    def attachment(self, location: str) -> bytes | None: ...

    def copy(self, letters: Sequence[Letter]) -> list[str]:
        """Write each letter's content where today's policy says, read it back, and return the locations."""

    def purge(self, locations: Sequence[str]) -> None:
        """Remove for good all that is stored beside each of these: a letter's location, or a job's folder."""


def record_with_id(ledger: Ledger, record_class: type[R], record_id: str) -> R | None:
    """`Ledger.read` also gives any record whose id only starts so."""
    return next((each for each in ledger.read(record_class, record_id) if each.id == record_id), None)


class TargetClient(Protocol):
    """Builds and sends requests to the targets of one DLQ."""

    def build_request(self, token: str, parsed: ParsedLetter, to: str = "") -> Request:
        """Check the live route and build the request. Raises Unsendable or Refused."""

    def send(
        self, requests: Sequence[Request], while_waiting: Callable[[], None] | None = None
    ) -> list[SendResult]:
        """One attempt at each, all for one target. It calls `while_waiting` as it waits for a function."""

    def depth(self, target: str) -> int | None:
        """The messages waiting in a queue; None for another type of target. Raises Refused."""


class Retention(Protocol):
    """Removes from the ledger what `retain` has run out on."""

    def expire(self, now: float) -> None:
        """Remove finished letters whose time has come, if the store does not do so by itself."""

    def remove_orphans(self, regions: Iterable[str], now: float) -> None:
        """Remove some of the stored payloads that belong to no letter and no job. "" is our own region."""

    def close(self, incident: Incident) -> bool:
        """Fold a resolved incident into its DLQ's closed totals, unless it has changed."""


class Nudges(Protocol):
    """Starts another function early. A nudge may be lost: the sweep guarantees progress."""

    def dispatch(self, lane: str) -> None: ...

    def alerts(self) -> None: ...


class Log(Protocol):
    """Writes one structured log event."""

    def __call__(self, event: str, /, **facts: Any) -> None:
        """Facts are ids, names and numbers: never a payload or an error's text."""


@dataclass(frozen=True)
class Clock:
    """The time, which the simulation replaces with its own."""

    now: Callable[[], float] = lambda: time.time()
    sleep: Callable[[float], object] = lambda seconds: time.sleep(seconds)


@dataclass(frozen=True)
class Services:
    """All that a flow is given to work with."""

    config: Config
    ledger: Ledger
    nudges: Nudges
    log: Log
    describe_selection: Callable[[Selectors, Sequence[str]], str]  # Selectors and ids, for the audit trail.
    clock: Clock = field(default_factory=Clock)
    random: Random = field(default_factory=Random)
    region: str = ""
    parallel_map: Callable[..., Iterable[Any]] = map  # For calls that are independent of each other.
    function_of_dlq: Callable[[str], str] = lambda queue: ""  # The ARN of the one that it was made for.
    claims_of_dlq: Callable[[str], Claims] = lambda queue: Claims()
