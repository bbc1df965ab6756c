"""Starts dispatch for every lane that has work due."""

from redrive.core.jobs.records import LaneJob
from redrive.core.letters.enums import State
from redrive.flows.dispatch.lease import LONGEST_SLEEP
from redrive.flows.ports import Services
from redrive.flows.queries.overview import Overview


def start_due_lanes(services: Services, overview: Overview) -> None:
    """Work is found from the counters, since an index lags."""
    now = services.clock.now()
    waiting = {incident.lane for incident in overview.incidents if incident.counts[State.WAITING]}
    with_jobs = {lane_job.lane for lane_job in services.ledger.read(LaneJob)}
    due = [
        lane.id
        for lane in map(overview.lane, sorted(waiting | with_jobs))
        if lane.lease_until <= now and (lane.id in with_jobs or lane.due <= now + LONGEST_SLEEP)
    ]
    list(services.parallel_map(services.nudges.dispatch, due))
