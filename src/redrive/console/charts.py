"""Arrivals and deliveries over time, from the sweep's samples."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from redrive.core.incidents.incident import Incident
from redrive.flows.queries.overview import Overview

# The seconds in a period, and the number of periods. Samples older than an hour are an hour apart.
WINDOWS = {"1h": (120, 30), "24h": (3600, 24), "48h": (7200, 24)}


class Period(NamedTuple):
    """One pair of a chart's bars."""

    start: float
    arrived: int
    delivered: int


@dataclass(frozen=True)
class Chart:
    """The bars for one window of time. `step` is the seconds in each period."""

    window: str
    step: float
    periods: list[Period]

    @property
    def top(self) -> int:
        """A round number above every bar, whose half is whole."""
        peak = max(max(each.arrived, each.delivered) for each in self.periods)
        tops = (digit * 10**power for power in range(20) for digit in (1, 2, 3, 4, 6, 8))
        return int(next(top for top in tops if top >= peak and top % 2 == 0))


def chart(overview: Overview, incidents: Iterable[Incident], window: str, now: float) -> Chart:
    step, steps = WINDOWS[window]
    start = now - step * steps
    trends = [
        overview.activity(each).trend(each, now, step, steps)
        for each in incidents
        # With no samples, all of an old incident's letters would seem to have come just now.
        if not each.is_closed_totals and (overview.activity(each).samples or each.last_at >= start)
    ]
    periods = []
    for number in range(steps):
        counts = [trend[number] for trend in trends]
        arrived = max(0, sum(arrived for arrived, _ in counts))
        delivered = sum(delivered for _, delivered in counts)
        periods.append(Period(start + number * step, arrived, delivered))
    return Chart(window, step, periods)
