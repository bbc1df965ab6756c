"""Chooses the letters that a preview tries, where a selection has too many to try them all."""

from collections import defaultdict
from collections.abc import Collection
from itertools import pairwise
from random import Random
from typing import NamedTuple

from redrive.core.letters.letter import IndexEntry
from redrive.flows.jobs.selections import Selection

MOST_TRIED, _MOST_BYTES_TRIED = 2000, 32 << 20
_SHARE_FOR_SMALL_INCIDENTS = 0.5


class Sample(NamedTuple):
    """Some letters of one lane, oldest first."""

    lane: str
    ids: list[str]
    stands_for: float  # This many letters, themselves included.


def of(selection: Selection) -> list[Sample]:
    """Small incidents are tried whole: letters that cannot be sent tend to be an incident of their own."""
    whole = _tried_whole(selection)
    rest = [entry for entry in selection if entry not in whole]
    share = min(1, (1 - _cost(whole)) / _cost(rest)) if rest else 1
    samples = []
    for lane, entries in selection.entries.items():
        for part, tried in ((entries & whole, 1), (entries - whole, share)):
            if part:
                samples.append(Sample(lane, _spread(sorted(part), tried), len(part)))
    return samples


def _tried_whole(selection: Selection) -> set[IndexEntry]:
    if _cost(everything := set(selection)) <= 1:
        return everything
    incidents = defaultdict(list)
    for entry in everything:
        incidents[selection.incident_of.get(entry.id, "")].append(entry)
    whole: set[IndexEntry] = set()
    room = _SHARE_FOR_SMALL_INCIDENTS
    for cost, incident in sorted((_cost(entries), incident) for incident, entries in incidents.items()):
        if (room := room - cost) < 0:
            break
        whole.update(incidents[incident])
    return whole


def _cost(entries: Collection[IndexEntry]) -> float:
    """As a share of the most that a preview tries."""
    return max(len(entries) / MOST_TRIED, sum(entry.size for entry in entries) / _MOST_BYTES_TRIED)


def _spread(entries: list[IndexEntry], share: float) -> list[str]:
    """One from each stretch of the entries. Every nth could miss all of a kind that recurs regularly."""
    wanted, random = max(1, round(len(entries) * share)), Random(0)
    bounds = [len(entries) * n // wanted for n in range(wanted + 1)]
    return [entries[random.randrange(start, stop)].id for start, stop in pairwise(bounds)]
