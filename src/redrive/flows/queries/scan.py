"""Visits each selected letter once, although letters move meanwhile and the index lags behind them.

The index is partitioned by incident and state. A letter that moves can be listed in two partitions, or in
none. So a scan remembers the ids that it has seen, and goes on until they add up to the counters.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from redrive.core.incidents.incident import URGENCY, Incident, by_urgency
from redrive.core.letters.enums import State
from redrive.core.letters.letter import IndexEntry, Letter
from redrive.core.letters.selectors import Selectors
from redrive.flows.ports import Clock, Ledger
from redrive.flows.queries import loading

_INDEX_LAG_WAITS = (0.0, 1.0, 3.0)  # Before each further pass over a lane that does not add up.
_CAUGHT_UP_AFTER = 60.0  # By then the index is taken to show a change, where nothing can prove it.


class SearchResult(NamedTuple):
    """A letter as the index lists it, with its incident and state."""

    incident: Incident
    state: State
    entry: IndexEntry


class _Partition(NamedTuple):
    """The letters of one incident in one state, as the counters had them at one time."""

    incident: Incident
    state: State

    @property
    def size(self) -> int:
        return max(0, self.incident.counts[self.state])

    @property
    def entered_at(self) -> float:
        return self.incident.reasons.get(self.state, (0.0, ""))[0]


class Scan:
    """One search of the ledger. Its scope is the partitions that the selectors admit."""

    def __init__(self, ledger: Ledger, selectors: Selectors, incidents: list[Incident], clock: Clock) -> None:
        """`incidents` are the counters, just read."""
        self._ledger, self._selectors, self._clock = ledger, selectors, clock
        self._started_at = clock.now()
        self._at_start = self._latest = {each.id: each for each in incidents}
        self._seen: set[str] = set()
        self._seen_in_lane: Counter[str] = Counter()
        self.is_in_doubt = False  # It has ended, and may have missed letters.

    def results(self) -> Iterator[SearchResult]:
        """From the index and the counters alone, which is all that a viewer may read."""
        for listed in self._passes(need_proof=False):
            yield from (result for result in listed if self._selectors.admits_time(result.entry.since))

    def letters(self, *, payloads: bool) -> Iterator[tuple[SearchResult, Letter]]:
        """Each letter in scope as it is now. If the index never adds up, the table is read."""
        for listed in self._passes(need_proof=True):
            yield from self._confirmed(listed, payloads)
        if self.is_in_doubt or self._may_miss_letters_of_closed_incidents():
            yield from self.rest_from_table(payloads=payloads)

    def rest_from_table(self, *, payloads: bool) -> Iterator[tuple[SearchResult, Letter]]:
        """The letters in scope that the index did not list. It reads the whole table, consistently."""
        for page in self._pages(self._unseen_in_table()):
            found = self._ledger.get([entry.id for entry in page], payloads=payloads)
            yield from (self._with_result(letter) for letter in found if self._holds(letter))
        self.is_in_doubt = False

    def _passes(self, *, need_proof: bool) -> Iterator[Iterator[SearchResult]]:
        """What each pass over the index lists anew. The caller reads one to its end before the next."""
        yield self._unseen_in_index(self._scope(), only_in_time=True)
        short = self._short_lanes(need_proof)
        for wait in _INDEX_LAG_WAITS:
            if not short:
                break
            if wait:
                self._clock.sleep(wait)
            # The counters count letters of any time, so these passes do too.
            yield self._unseen_in_index([each for each in self._scope() if each.incident.lane in short])
            short = self._short_lanes(need_proof)
            if all(self._is_quiet(each) for each in self._scope() if each.incident.lane in short):
                break  # What is missing has expired, and no further pass would find it.
        self.is_in_doubt = bool(short)

    def _short_lanes(self, need_proof: bool) -> set[str]:
        """The lanes in which a letter may have been missed. No letter ever leaves its lane."""
        self._latest = {each.id: each for each in self._ledger.incidents()}
        lanes: dict[str, list[_Partition]] = defaultdict(list)
        for incident in self._latest.values():
            lanes[incident.lane] += [_Partition(incident, state) for state in State]
        return {
            lane
            for lane, partitions in lanes.items()
            if not self._adds_up(lane, partitions)
            and (need_proof or not all(map(self._is_quiet, filter(self._is_in_scope, partitions))))
        }

    def _adds_up(self, lane: str, partitions: list[_Partition]) -> bool:
        inside = [each for each in partitions if self._is_in_scope(each)]
        size_at_start = sum(self._as_at_start(each).size for each in inside)
        if not size_at_start:
            return True
        # A count proves nothing if letters both came and went: one that came could stand for one missed.
        if not any(map(self._may_have_gained, inside)):
            return self._seen_in_lane[lane] >= size_at_start
        if not any(self._was_entered(each) for each in partitions if not self._is_in_scope(each)):
            return self._seen_in_lane[lane] >= max(size_at_start, sum(each.size for each in inside))
        return False

    def _may_have_gained(self, partition: _Partition) -> bool:
        """Whether a letter may have come into the scope by way of this partition."""
        if not self._was_entered(partition):
            return False
        now, then = partition.incident, self._as_at_start(partition).incident
        is_whole_incident = all(self._is_in_scope(_Partition(now, state)) for state in State)
        return not is_whole_incident or now.last_at != then.last_at or now.received > then.received

    def _was_entered(self, partition: _Partition) -> bool:
        then = self._as_at_start(partition)
        return partition.entered_at != then.entered_at or partition.size > then.size

    def _is_quiet(self, partition: _Partition) -> bool:
        is_recent = partition.entered_at > self._started_at - _CAUGHT_UP_AFTER
        return not is_recent and not self._was_entered(partition)

    def _as_at_start(self, partition: _Partition) -> _Partition:
        incident, state = partition
        then = self._at_start.get(incident.id)
        return _Partition(then or replace(incident, last_at=0, counts=Counter(), reasons={}), state)

    def _is_in_scope(self, partition: _Partition) -> bool:
        incident, state = partition
        admits_incident = self._selectors.admits_incident(incident.id, incident.cause, incident.target)
        return admits_incident and self._selectors.admits_state(state) and not incident.is_closed_totals

    def _scope(self) -> list[_Partition]:
        """The partitions in scope that hold letters, the most urgent first."""
        every = (_Partition(each, state) for each in by_urgency(self._latest.values()) for state in URGENCY)
        return [each for each in every if each.size and self._is_in_scope(each)]

    def _holds(self, letter: Letter) -> bool:
        admits_incident = self._selectors.admits_incident(letter.incident, letter.cause, letter.target)
        return admits_incident and self._selectors.admits_state(letter.state)

    def _may_miss_letters_of_closed_incidents(self) -> bool:
        """Release 0.1.0 could close an incident before its last letter had expired. No counter has those."""
        return (
            not self._selectors.incidents
            and any(self._selectors.admits_state(state) for state in State if state.finished)
            and any(each.is_closed_totals for each in self._latest.values())
        )

    def _unseen_in_index(
        self, partitions: list[_Partition], *, only_in_time: bool = False
    ) -> Iterator[SearchResult]:
        since, until = self._selectors.since, self._selectors.until
        after = IndexEntry(round(since - 0.001, 3), 0, "", 0) if only_in_time and since > 0 else None
        for incident, state in partitions:
            entries, lane = self._ledger.entries(incident.id, state, after=after), incident.lane
            for entry in takewhile(lambda entry: entry.since <= until or not only_in_time, entries):
                if entry.id not in self._seen:
                    self._seen.add(entry.id)
                    self._seen_in_lane[lane] += 1
                    yield SearchResult(incident, state, entry)

    def _unseen_in_table(self) -> Iterator[IndexEntry]:
        for incident_id, state, entry in self._ledger.all_entries():
            if entry.id in self._seen or not self._selectors.admits_time(entry.since):
                continue
            incident = self._latest.get(incident_id)
            if incident is None or self._is_in_scope(_Partition(incident, state)):
                yield entry

    def _confirmed(
        self, listed: Iterable[SearchResult], payloads: bool
    ) -> Iterator[tuple[SearchResult, Letter]]:
        for page in self._pages(result.entry for result in listed):
            in_time = {entry.id for entry in page if self._selectors.admits_time(entry.since)}
            found = self._ledger.get([entry.id for entry in page if entry.id in in_time], payloads=payloads)
            if only_counted := [entry.id for entry in page if entry.id not in in_time]:
                found += self._ledger.get(only_counted, payloads=False)
            for letter in found:
                if not self._holds(letter):
                    # The index was behind. Counted, this letter could stand for one that was missed.
                    self._seen.remove(letter.id)
                    self._seen_in_lane[letter.lane] -= 1
                elif letter.id in in_time:
                    yield self._with_result(letter)

    def _with_result(self, letter: Letter) -> tuple[SearchResult, Letter]:
        return result_of(letter, self._latest), letter

    def _pages(self, entries: Iterable[IndexEntry]) -> Iterator[list[IndexEntry]]:
        limit = None if self._selectors.reads_letters else self._selectors.limit
        return loading.pages(entries, min(loading.LETTERS_AT_ONCE, limit or loading.LETTERS_AT_ONCE))


def result_of(letter: Letter, incidents: dict[str, Incident]) -> SearchResult:
    """The letter's incident may be newer than these counters, or closed."""
    incident = incidents.get(letter.incident) or Incident(
        letter.queue, letter.target, letter.cause, letter.signature, letter.origin, letter.sender
    )
    return SearchResult(incident, letter.state, letter.entry)
