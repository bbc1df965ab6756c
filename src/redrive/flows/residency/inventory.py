"""Where payloads are stored, region by region, and which of them are outside today's lists."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from redrive.core.config.schema import Config
from redrive.core.incidents.incident import Incident
from redrive.core.letters.selectors import Selectors
from redrive.flows.jobs.selections import Selection
from redrive.flows.ports import Ledger
from redrive.flows.queries import search

K = TypeVar("K")

_LOOK = 5000  # Entries read for a region's oldest letter, in an incident that is spread over several.


@dataclass
class RegionInventory:
    """The letters whose payloads are in one region."""

    unfinished: int = 0
    bytes: int = 0
    oldest: float | None = None  # The time of the oldest unfinished letter's event.
    retained: int = 0  # Finished, and not yet expired.
    outside: int = 0  # Of both kinds, those that today's list does not allow here.


def by_region(
    ledger: Ledger,
    incidents: Sequence[Incident],
    config: Config,
    home: str,
    now: float,
    most_read: int | None = None,
) -> dict[str, RegionInventory]:
    """With `most_read`, a region's oldest letter is sought only in that many of its earliest incidents."""
    incidents_read: Counter[str] = Counter()
    found: dict[str, RegionInventory] = defaultdict(RegionInventory)
    for incident in sorted(incidents, key=lambda each: each.first_at):
        for region, number in _positive(incident.letters_in).items():
            stored = found[region or home]
            stored.unfinished += number
            stored.bytes += incident.bytes_in[region]
            stored.outside += 0 if config.allows(incident.target, region or home) else number
            incidents_read[region] += 1
            if most_read is None or incidents_read[region] <= most_read:
                stored.oldest = min(stored.oldest or now, _oldest(ledger, incident, region, now))
    targets = {incident.lane: incident.target for incident in incidents}
    for (lane, region), number in _positive(ledger.retained(now)).items():
        found[region or home].retained += number
        found[region or home].outside += 0 if config.allows(targets.get(lane, ""), region or home) else number
    return dict(sorted(found.items()))


def misplaced(ledger: Ledger, config: Config, home: str) -> Selection:
    selection = Selection()
    limited = tuple(each.id for each in ledger.incidents() if config.for_target(each.target).allowed_regions)
    for result in search.results(ledger, Selectors(incidents=limited)) if limited else ():
        region = result.entry.region
        if region is not None and not config.allows(result.incident.target, region or home):
            selection.add(result)
    return selection


def _positive(counts: Counter[K]) -> dict[K, int]:
    return {key: count for key, count in counts.items() if count > 0}


def _oldest(ledger: Ledger, incident: Incident, region: str, now: float) -> float:
    oldest = now
    for state in (state for state in incident.states if not state.finished):
        for number, entry in enumerate(islice(ledger.entries(incident.id, state), _LOOK), 1):
            if entry.region == region or number == _LOOK:
                oldest = min(oldest, entry.since)
                break
    return oldest
