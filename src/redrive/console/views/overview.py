"""The first page. It reads the counters and no letter, so its cost does not grow with them."""

import math
import time
from dataclasses import dataclass

from flask import Blueprint, render_template, request

from redrive.console import charts, context, forms
from redrive.core.config import validators
from redrive.core.incidents.incident import Incident, totals
from redrive.core.jobs.controls import EVERYTHING, limit_of
from redrive.core.letters.enums import State
from redrive.flows import audit_trail
from redrive.flows.jobs import reports
from redrive.flows.queries.overview import LaneStatus, Overview, running_jobs

pages = Blueprint("overview", __name__)

_SHOWN, _JOBS_SHOWN, _SHOWN_OF_EACH = 30, 3, 5


@dataclass(frozen=True)
class LaneRow:
    """One row of the overview's table of lanes."""

    target: str
    incident: str  # The one that holds it up, or else its most urgent.
    is_held: bool
    queue: str
    waiting: int
    status: LaneStatus
    note: str
    breaker_open: bool
    rate: str
    probe_in: float | None


@pages.get("/")
def show() -> str:
    ledger = context.deployment().ledger
    now = time.time()
    everything = "all" in request.args
    overview = Overview.read(ledger)
    listed = overview.listed(resolved_too=everything)
    lanes = _lanes(overview, now)
    running = running_jobs(ledger)
    jobs = [job for job_id in running[:_JOBS_SHOWN] for job in audit_trail.jobs(ledger, job_id).values()]
    most = None if everything else _SHOWN
    window = forms.one("window", validators.one_of(charts.WINDOWS)) or "1h"
    return render_template(
        "overview.html",
        overview=overview,
        totals=totals(overview.incidents),
        chart=charts.chart(overview, overview.incidents, window, now),
        everything=everything,
        incidents=listed[:most],
        lanes=lanes[:most],
        more_incidents=len(listed) - len(listed[:most]),
        more_lanes=len(lanes) - len(lanes[:most]),
        running=[reports.follow(ledger, job) for job in jobs],
        more_running=len(running) - len(jobs),
        limits=[each for each in overview.limits.values() if each.is_in_force(now)],
        EVERYTHING=EVERYTHING,
    )


@pages.get("/everywhere")
def everywhere() -> str:
    """Each deployment is a part of its own, so that one which hangs delays no other."""
    return render_template("everywhere.html")


@pages.get("/parts/summary")
def summary() -> str:
    overview = Overview.read(context.deployment().ledger)
    listed = overview.listed(resolved_too=False)
    return render_template(
        "parts/summary.html",
        overview=overview,
        totals=totals(overview.incidents),
        incidents=listed[:_SHOWN_OF_EACH],
        more_incidents=len(listed[_SHOWN_OF_EACH:]),
    )


def _lanes(overview: Overview, now: float) -> list[LaneRow]:
    """In the order of their most urgent incidents."""
    by_lane: dict[str, list[Incident]] = {}
    for incident in overview.incidents:
        if incident.target:
            by_lane.setdefault(incident.lane, []).append(incident)
    return [_lane(overview, incidents, now) for incidents in by_lane.values()]


def _lane(overview: Overview, incidents: list[Incident], now: float) -> LaneRow:
    busiest = max(incidents, key=lambda each: each.counts[State.WAITING])
    lane = overview.lane(busiest.lane)
    waiting = sum(each.counts[State.WAITING] for each in incidents)
    rate = min(lane.pace.rate, lane.rate_limit or math.inf, limit_of(overview.limits, busiest.target, now))
    breaker_open = lane.pace.backoff_step > 0
    holder = next((each for each in incidents if each.holds_others), None)
    health = overview.lane_health(busiest, now)
    return LaneRow(
        busiest.target,
        holder.id if holder else incidents[0].id,
        bool(holder),
        busiest.queue,
        waiting,
        health.status,
        health.detail,
        breaker_open,
        _rate_text(rate, is_known=bool(lane.rate_limit)),
        max(0, lane.pace.next_at - now) if health.status is LaneStatus.PROBING else None,
    )


def _rate_text(rate: float, *, is_known: bool) -> str:
    """The rate in the settings is known only once dispatch has worked the lane."""
    if rate < math.inf:
        return f"up to {round(rate, 2) or rate:,g}/s"
    return "no limit" if is_known else "not known yet"
