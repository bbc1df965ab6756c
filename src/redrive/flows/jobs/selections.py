"""The letters that a job is over, frozen when it is previewed."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from redrive.core.errors import InputError, Option, PayloadsMissing
from redrive.core.incidents.incident import Incident
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.enums import State
from redrive.core.letters.letter import IndexEntry
from redrive.core.letters.selectors import Selectors
from redrive.flows.ports import Clock, Ledger
from redrive.flows.queries import search
from redrive.flows.queries.scan import SearchResult


@dataclass
class Selection:
    """Exactly the letters that a preview showed."""

    entries: dict[str, set[IndexEntry]] = field(default_factory=lambda: defaultdict(set))  # By lane.
    lanes: dict[str, tuple[str, str]] = field(default_factory=dict)  # Each one's DLQ and target.
    incidents: dict[str, Incident] = field(default_factory=dict)
    incident_of: dict[str, str] = field(default_factory=dict)  # By letter id. An import has none.
    states: Counter[State] = field(default_factory=Counter)
    incomplete: str = ""  # Names the letters that could not be searched, if there are any.
    # The ids of the letters that an erasure leaves, since they have its text only in other capitals.
    in_other_case: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, results: Iterable[SearchResult]) -> "Selection":
        selection = cls()
        for result in selection.noting_missing_payloads(results):
            selection.add(result)
        return selection

    def noting_missing_payloads(self, results: Iterable[SearchResult]) -> Iterator[SearchResult]:
        """A payload that cannot be searched must not keep a job from the letters that do match."""
        try:
            yield from results
        except PayloadsMissing as error:
            self.incomplete = str(error)

    def __len__(self) -> int:
        return sum(map(len, self.entries.values()))

    def __iter__(self) -> Iterator[IndexEntry]:
        return (entry for entries in self.entries.values() for entry in entries)

    def without(self, ids: Container[str]) -> "Selection":
        """For choosing a sample, so only its entries are narrowed."""
        left = {
            lane: {each for each in entries if each.id not in ids} for lane, entries in self.entries.items()
        }
        return replace(self, entries={lane: entries for lane, entries in left.items() if entries})

    def add(self, result: SearchResult) -> None:
        incident, state, entry = result
        # An operator may name a letter twice, and the index may list one under two states.
        if entry.id not in self.incident_of:
            self.entries[incident.lane].add(entry)
            self.lanes[incident.lane] = incident.queue, incident.target
            self.incidents[incident.id] = incident
            self.incident_of[entry.id] = incident.id
            self.states[state] += 1


def select(
    ledger: Ledger, verb: Verb, selectors: Selectors, ids: Sequence[str] = (), clock: Clock | None = None
) -> Selection:
    states = tuple(state for state in verb.acts_on if state in (selectors.states or State))
    if not states:
        raise InputError(
            f"{verb} acts on letters that are {' or '.join(verb.acts_on)}. Change ", Option("state"), "."
        )
    selectors = replace(selectors, states=states)
    if verb is Verb.ERASE:
        return _select_to_erase(ledger, replace(selectors, searches_all_content=True), ids, clock)
    if ids:
        return Selection.of(search.named(ledger, ids, selectors))
    return Selection.of(search.complete_results(ledger, selectors, clock))


def _select_to_erase(
    ledger: Ledger, selectors: Selectors, ids: Sequence[str], clock: Clock | None
) -> Selection:
    """A letter that another verb misses stays in view. One that an erasure misses is believed gone.

    So this reads the letters themselves, and notes those that have the text only in other capitals. It does
    not take them, since two ids that differ in case may be two people's.
    """
    in_any_case = selectors
    if selectors.contains is not None:
        in_any_case = replace(selectors, ignore_case=True, limit=None)
    if ids:
        found = search.named_letters(ledger, ids, in_any_case)
    else:
        found = search.letters(ledger, in_any_case, clock, payloads=False)
    in_other_case: set[str] = set()

    def matches() -> Iterator[SearchResult]:
        for result, letter in found:
            if selectors.admits(letter):
                yield result
            else:
                in_other_case.add(letter.id)

    selection = Selection.of(islice(matches(), selectors.limit))
    selection.in_other_case = sorted(in_other_case)
    return selection
