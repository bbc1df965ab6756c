"""Find letters and incidents. The counters say where to look, so no search scans the table."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from redrive.core.errors import InputError, UnknownId
from redrive.core.incidents.incident import URGENCY, Incident, by_urgency
from redrive.core.letters.enums import State
from redrive.core.letters.letter import IndexEntry, Letter
from redrive.core.letters.selectors import Selectors
from redrive.flows.ports import Ledger

_PAGE, _PAGE_BYTES = 400, 16 << 20


class SearchResult(NamedTuple):
    """A letter as the index lists it, with its incident and state."""

    incident: Incident
    state: State
    entry: IndexEntry


class Bookmark(NamedTuple):
    """The last letter that a search has looked at."""

    state: State
    incident: str
    entry: IndexEntry


def results(ledger: Ledger, selectors: Selectors) -> Iterator[SearchResult]:
    """Incident by incident, most urgent first, and oldest first within each."""
    if selectors.reads_payloads:
        return (result for result, _ in letters(ledger, selectors))
    return islice(_indexed(ledger, selectors), selectors.limit)


def letters(ledger: Ledger, selectors: Selectors) -> Iterator[tuple[SearchResult, Letter]]:
    def confirmed() -> Iterator[tuple[SearchResult, Letter]]:
        candidates = _indexed(ledger, selectors)
        for page in _pages(candidates, _PAGE if selectors.reads_payloads else selectors.limit or _PAGE):
            for letter in ledger.get(list(page)):
                if selectors.admits(letter):
                    yield page[letter.id]._replace(state=letter.state), letter

    return islice(confirmed(), selectors.limit)


def resumed(
    ledger: Ledger, selectors: Selectors, after: Bookmark | None
) -> Iterator[tuple[SearchResult, bool]]:
    """Each candidate and whether it matches, so that a long search can stop anywhere and go on later.

    The order is by state and then incident id, which unlike urgency stays put while counts change.
    """

    def candidates() -> Iterator[SearchResult]:
        partitions = {(URGENCY.index(s), each.id): (each, s) for each, s in _partitions(ledger, selectors)}
        start = (URGENCY.index(after.state), after.incident) if after else (0, "")
        for key in sorted(key for key in partitions if key >= start):
            yield from _read_partition(
                ledger, selectors, *partitions[key], after.entry if after and key == start else None
            )

    if not selectors.reads_payloads:
        yield from ((result, True) for result in candidates())
        return
    for page in _pages(candidates(), _PAGE):
        admitted = {letter.id for letter in ledger.get(list(page)) if selectors.admits(letter)}
        yield from ((result, key in admitted) for key, result in page.items())


def named(ledger: Ledger, prefixes: Sequence[str], selectors: Selectors) -> Iterator[SearchResult]:
    """Those of the letters with these ids that the selectors admit."""
    incidents = {each.id: each for each in ledger.incidents()}
    found = filter(selectors.admits, [letter(ledger, prefix) for prefix in prefixes])
    return islice(
        (SearchResult(incidents[each.incident], each.state, each.entry) for each in found), selectors.limit
    )


def incident(incidents: Iterable[Incident], prefix: str) -> Incident:
    found = {each.id: each for each in incidents}
    return found[only("incident", prefix, [key for key in found if key.startswith(prefix)])]


def letter(ledger: Ledger, prefix: str) -> Letter:
    prefix = prefix.strip().lower()
    if not re.fullmatch("[0-9a-f]{4,32}", prefix):
        raise InputError(
            f"{prefix!r} is not an id. Give at least four characters of one from `redrive list`."
        )
    found = ledger.get([only("letter", prefix, ledger.find(prefix))])
    if not found:  # Retention is removing it.
        raise UnknownId("letter", prefix)
    return found[0]


def only(noun: str, prefix: str, ids: Sequence[str]) -> str:
    if not ids:
        raise UnknownId(noun, prefix)
    if len(ids) > 1:
        raise InputError(f"{prefix!r} could be the {noun} {' or '.join(ids[:3])}. Give more of the id.")
    return ids[0]


def _indexed(ledger: Ledger, selectors: Selectors) -> Iterator[SearchResult]:
    for each, state in _partitions(ledger, selectors):
        yield from _read_partition(ledger, selectors, each, state)


def _partitions(ledger: Ledger, selectors: Selectors) -> Iterator[tuple[Incident, State]]:
    """The index is partitioned by incident and state. These are the partitions that may hold a match."""
    incidents = ledger.incidents()
    for prefix in selectors.incidents:
        incident(incidents, prefix)  # Refuses one that names no incident, or several.
    for each in by_urgency(incidents):
        if selectors.admits_incident(each.id, each.cause, each.target):
            for state in URGENCY:
                if each.counts[state] > 0 and (not selectors.states or state in selectors.states):
                    yield each, state


def _read_partition(
    ledger: Ledger, selectors: Selectors, each: Incident, state: State, after: IndexEntry | None = None
) -> Iterator[SearchResult]:
    if after is None and selectors.since > 0:
        after = IndexEntry(round(selectors.since - 0.001, 3), 0, "", 0)
    entries = ledger.entries(each.id, state, after=after)
    in_time = takewhile(lambda entry: entry.since <= selectors.until, entries)
    return (SearchResult(each, state, entry) for entry in in_time if entry.since >= selectors.since)


def _pages(found: Iterable[SearchResult], most: int) -> Iterator[dict[str, SearchResult]]:
    page: dict[str, SearchResult] = {}
    size = 0
    for result in found:
        page[result.entry.id], size = result, size + result.entry.size
        if len(page) >= min(most, _PAGE) or size >= _PAGE_BYTES:
            yield page
            page, size = {}, 0
    yield page
