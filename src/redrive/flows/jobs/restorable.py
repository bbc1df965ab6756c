"""Selects letters to restore, leaving out duplicates: a retry would deliver their events a second time."""

from dataclasses import replace
from itertools import islice

from redrive.core.letters.enums import State
from redrive.core.letters.selectors import Selectors
from redrive.core.policy.duplicates import is_known_duplicate
from redrive.flows.jobs.selections import Selection
from redrive.flows.ports import Clock, Ledger
from redrive.flows.queries import loading, search


def select(ledger: Ledger, selectors: Selectors, clock: Clock) -> tuple[Selection, int]:
    """The selection, and the number of duplicates that it leaves out. A limit does not count those."""
    selection, duplicates = Selection(), set()
    discarded = replace(selectors, states=(State.DISCARDED,), limit=None)
    results = selection.noting_missing_payloads(search.complete_results(ledger, discarded, clock))
    while page := {result.entry.id: result for result in islice(results, loading.LETTERS_AT_ONCE)}:
        for letter in ledger.get(list(page), payloads=False):
            if is_known_duplicate(letter):
                duplicates.add(letter.id)
                continue
            selection.add(page[letter.id])
            if len(selection) == selectors.limit:
                return selection, len(duplicates)
    return selection, len(duplicates)
