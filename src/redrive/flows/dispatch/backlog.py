"""A lane's waiting letters, read from the ledger."""

import heapq
from collections.abc import Iterator, Sequence

from redrive.core.delivery.lane import Lane
from redrive.core.incidents.incident import Incident
from redrive.core.letters.enums import State
from redrive.core.letters.failure import Failure
from redrive.core.letters.letter import IndexEntry
from redrive.flows.delivery.source import LetterSource, LoadedLetter
from redrive.flows.ports import Ledger


class Backlog(LetterSource):
    """The source of the letters that dispatch sends with no job: those that are waiting."""

    def __init__(self, ledger: Ledger, lane: Lane) -> None:
        super().__init__()
        self.waiting = 0
        self._ledger, self._lane = ledger, lane
        self._incident_ids: list[str] = []
        self._received = 0
        self._unread: Iterator[IndexEntry] | None = None  # The rest of the present pass over the index.

    @property
    def refusal(self) -> Failure | None:
        return self._lane.refusal

    def note_refusal(self, refusal: Failure) -> None:
        self._lane.refusal = refusal

    def update_counts(self, incidents: Sequence[Incident]) -> None:
        self._incident_ids = [each.id for each in incidents if each.counts[State.WAITING] > 0]
        self.waiting = sum(each.counts[State.WAITING] for each in incidents)
        if (received := sum(each.received for each in incidents)) != self._received:
            # A new letter may be older than those passed so far, so the pass starts again.
            self._received, self._unread = received, None

    def load_more(self, wanted: int) -> bool:
        if len(self.loaded) >= self.waiting:
            return False
        if self._unread is None:
            self._unread = self._entries()
        not_loaded = (entry for entry in self._unread if entry.id not in self.loaded)
        while entries := self.take_what_fits(not_loaded, wanted):
            if new := self._load(entries):
                oldest_first = sorted([*self.loaded.values(), *new], key=lambda each: each.letter.entry)
                self.loaded = {each.letter.id: each for each in oldest_first}
                return True
        self._unread = None
        return False

    def canary_from_elsewhere(self, backoff_step: int) -> LoadedLetter | None:
        # By turns: the newest gives fresh letters a quick try, and the rotation comes to each in the end.
        if backoff_step % 2 == 0:
            entry = next(self._entries(newest_first=True), None)
        else:
            entry = next(self._entries(after=self._lane.last_canary), None) or next(self._entries(), None)
            self._lane.last_canary = entry
        if entry is None:
            return None
        return self.loaded.get(entry.id) or next(iter(self._load([entry])), None)

    def _entries(self, after: IndexEntry | None = None, newest_first: bool = False) -> Iterator[IndexEntry]:
        by_incident = [
            self._ledger.entries(incident, State.WAITING, after=after, newest_first=newest_first)
            for incident in self._incident_ids
        ]
        return iter(heapq.merge(*by_incident, reverse=newest_first))

    def _load(self, entries: Sequence[IndexEntry]) -> list[LoadedLetter]:
        letters = self._ledger.get([entry.id for entry in entries])
        return [LoadedLetter.of(letter) for letter in letters if letter.state is State.WAITING]
