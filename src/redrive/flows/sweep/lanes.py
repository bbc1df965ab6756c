"""Starts dispatch for every lane that has work due."""

from redrive.core.jobs.records import LaneJob
from redrive.core.letters.enums import State
from redrive.flows.dispatch import returns
from redrive.flows.dispatch.lease import LONGEST_SLEEP
from redrive.flows.ports import Services
from redrive.flows.queries.overview import Overview


def start_due_lanes(services: Services, overview: Overview) -> None:
    """Work is found from the counters, since an index lags."""
    now = services.clock.now()
    with_waiting = {incident.lane for incident in overview.incidents if incident.counts[State.WAITING]}
    due = {lane_id for lane_id in with_waiting if overview.lane(lane_id).due <= now + LONGEST_SLEEP}
    due |= {lane_job.lane for lane_job in services.ledger.read(LaneJob)}
    for lane in list(overview.lanes.values()):  # The sweep's other duties may add to them.
        if lane.awaits_returns(now):
            arrived = returns.arrivals(overview.incidents, lane.handed_over_to)
            if lane.should_check_returns(arrived, now):
                due.add(lane.id)
    free = [lane_id for lane_id in sorted(due) if overview.lane(lane_id).lease_until <= now]
    list(services.parallel_map(services.nudges.dispatch, free))
