"""Find letters and incidents, by selectors or by the start of an id.

A search of payloads that could not read some of them gives its matches, and then raises PayloadsMissing.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from redrive.core.errors import InputError, PayloadsMissing, UnknownId
from redrive.core.incidents.incident import Incident
from redrive.core.letters.enums import State
from redrive.core.letters.letter import Letter
from redrive.core.letters.selectors import Selectors
from redrive.flows.ports import Clock, Ledger
from redrive.flows.queries.scan import Scan, SearchResult, result_of


def results(
    ledger: Ledger,
    selectors: Selectors,
    clock: Clock | None = None,
    on_doubt: Callable[[], object] = lambda: None,
) -> Iterator[SearchResult]:
    """Incident by incident, most urgent first, and oldest first within each. What moved may come last.

    Unless the selectors read letters, this needs only the index. `on_doubt` is called at the end if that
    never added up to the counters.
    """
    found = candidates(ledger, selectors, clock, on_doubt)
    return islice((result for result, matches in found if matches), selectors.limit)


def complete_results(
    ledger: Ledger, selectors: Selectors, clock: Clock | None = None
) -> Iterator[SearchResult]:
    """As `results`, but where the index is left in doubt, the table is read for what it lacks."""
    if selectors.reads_letters:
        return (result for result, _ in letters(ledger, selectors, clock, payloads=False))

    def found(scan: Scan) -> Iterator[SearchResult]:
        yield from scan.results()
        if scan.is_in_doubt:
            yield from (result for result, _ in scan.rest_from_table(payloads=False))

    return islice(found(_scan(ledger, selectors, clock)), selectors.limit)


def candidates(
    ledger: Ledger, selectors: Selectors, clock: Clock | None, on_doubt: Callable[[], object]
) -> Iterator[tuple[SearchResult, bool]]:
    """Each letter that `results` looks at and whether it matches, so that a long search can pause."""
    scan = _scan(ledger, selectors, clock)
    if selectors.reads_letters:
        found = scan.letters(payloads=selectors.reads_payloads)
        yield from ((result, matches) for result, _, matches in _judged(found, selectors))
    else:
        yield from ((result, True) for result in scan.results())
    if scan.is_in_doubt:
        on_doubt()


def letters(
    ledger: Ledger, selectors: Selectors, clock: Clock | None = None, *, payloads: bool = True
) -> Iterator[tuple[SearchResult, Letter]]:
    """Each letter that matches from the start of the search to its end, exactly once."""
    found = _scan(ledger, selectors, clock).letters(payloads=payloads or selectors.reads_payloads)
    return _matching(found, selectors)


def count_by_counters(ledger: Ledger, selectors: Selectors) -> int | None:
    """How many letters match. None where the counters cannot tell, as of finished letters, which expire."""
    states, has_period = (
        selectors.states or tuple(State),
        (selectors.since, selectors.until) != (-math.inf, math.inf),
    )
    if selectors.reads_letters or has_period:
        return None
    found = [
        each for each in ledger.incidents() if selectors.admits_incident(each.id, each.cause, each.target)
    ]
    if any(each.counts[state] for each in found for state in states if state.finished):
        return None
    return sum(each.counts[state] for each in found for state in states)


def named(ledger: Ledger, prefixes: Sequence[str], selectors: Selectors) -> Iterator[SearchResult]:
    return (result for result, _ in named_letters(ledger, prefixes, selectors))


def named_letters(
    ledger: Ledger, prefixes: Sequence[str], selectors: Selectors
) -> Iterator[tuple[SearchResult, Letter]]:
    """The letters whose ids start so, less any that the selectors leave out."""
    incidents = {each.id: each for each in ledger.incidents()}
    found = [letter(ledger, prefix) for prefix in prefixes]
    return _matching(((result_of(each, incidents), each) for each in found), selectors)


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


def _matching(
    found: Iterable[tuple[SearchResult, Letter]], selectors: Selectors
) -> Iterator[tuple[SearchResult, Letter]]:
    matching = ((result, letter) for result, letter, matches in _judged(found, selectors) if matches)
    return islice(matching, selectors.limit)


def _judged(
    found: Iterable[tuple[SearchResult, Letter]], selectors: Selectors
) -> Iterator[tuple[SearchResult, Letter, bool]]:
    """Each letter, and whether it matches."""
    unsearched = []
    for result, letter in found:
        if selectors.cannot_judge(letter):
            unsearched.append(letter.id)
        yield result, letter, selectors.admits(letter)
    if unsearched:
        raise PayloadsMissing(unsearched)


def _scan(ledger: Ledger, selectors: Selectors, clock: Clock | None) -> Scan:
    incidents = ledger.incidents()
    for prefix in selectors.incidents:
        incident(incidents, prefix)  # Refuses one that names no incident, or several.
    return Scan(ledger, selectors, incidents, clock or Clock())
