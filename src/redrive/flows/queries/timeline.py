"""All that happened to one incident, in order: arrivals, alerts, and what people did and why."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from redrive.core.incidents.activity import Sample
from redrive.core.incidents.incident import Incident
from redrive.core.jobs.controls import EVERYTHING, Control
from redrive.core.letters.enums import State
from redrive.flows.jobs import reports
from redrive.flows.jobs.reports import Report
from redrive.flows.ports import Ledger
from redrive.flows.queries.overview import Overview

_QUIET_MINUTES = 90  # Longer than the hour between the samples of yesterday.


class Counted(NamedTuple):
    """Letters that arrived, or were finished, in one spell. The sweep counts them each minute."""

    what: str  # A field of `Sample`.
    letters: int
    until: float


class Alerted(NamedTuple):
    """One alert, and the channels that got it."""

    news: str
    letters: int
    channels: list[str]


class Entry(NamedTuple):
    """One line of a timeline."""

    at: float
    event: Counted | Alerted | Report | Control


def of(ledger: Ledger, overview: Overview, incident: Incident, now: float) -> list[Entry]:
    acts = (
        Entry(reports.time_of(each), each)
        for each in reports.with_controls(ledger)
        if bears_on(incident, each)
    )
    entries = [*_counts(overview, incident, now), *_alerts(overview, incident), *acts]
    return sorted(entries, key=lambda entry: entry.at)


def bears_on(incident: Incident, entry: Report | Control) -> bool:
    """Whether it is a job over its letters, a mute of it, or a pause or limit of its target meanwhile."""
    ended_at = math.inf if incident.unfinished else max(map(incident.last_entered, State))
    is_meanwhile = incident.first_at <= reports.time_of(entry) <= ended_at
    if isinstance(entry, Control):
        return entry.subject == incident.id or (
            entry.subject in (incident.target, EVERYTHING) and is_meanwhile
        )
    if entry.job.incidents:
        return incident.id in entry.job.incidents
    return incident.lane in entry.job.lanes and is_meanwhile  # An import, or a job of 0.1.0.


def moved_from(overview: Overview, incident: Incident) -> dict[str, int]:
    return {each.id: n for each in overview.incidents if (n := each.moved_to[incident.id])}


def _counts(overview: Overview, incident: Incident, now: float) -> Iterator[Entry]:
    latest = Sample.of(incident, now)
    # `received` falls as letters move to another incident, and they did arrive in this one.
    latest = latest._replace(received=latest.received + incident.moved_to.total())
    samples = [Sample(0), *overview.activity(incident).samples, latest]
    for what in ("received", "delivered", "discarded"):
        totals = list(accumulate((getattr(sample, what) for sample in samples), max))
        steps = zip((each.minute for each in samples[1:]), (b - a for a, b in pairwise(totals)), strict=True)
        spells: list[list[tuple[int, int]]] = []
        for minute, letters in (step for step in steps if step[1] > 0):
            if not spells or minute - spells[-1][-1][0] > _QUIET_MINUTES:
                spells.append([])
            spells[-1].append((minute, letters))
        for spell in spells:
            # A count is taken within its minute, and after what it counts.
            start, end = (min(now, spell[position][0] * 60 + 59) for position in (0, -1))
            if what == "received":
                start, end = incident.first_at if spell is spells[0] else start, min(end, incident.last_at)
            yield Entry(min(start, end), Counted(what, sum(letters for _, letters in spell), end))


def _alerts(overview: Overview, incident: Incident) -> Iterator[Entry]:
    alike: dict[tuple[int, str, int], list[tuple[float, str]]] = defaultdict(list)
    for state in (each for each in overview.alert_states.values() if each.incident == incident.id):
        for at, news, letters in state.timeline:
            alike[int(at // 60), news, letters].append((at, state.id.rpartition("#")[0]))
    for (_, news, letters), sent in alike.items():
        yield Entry(min(sent)[0], Alerted(news, letters, sorted({channel for _, channel in sent})))
