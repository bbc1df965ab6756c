"""Work one lane under a lease. Dispatch alone changes letters, and records each round before the next."""

import math
from collections.abc import Callable, Sequence

from redrive.core.delivery.lane import Lane
from redrive.core.incidents.incident import Incident
from redrive.core.jobs.controls import Pause
from redrive.core.jobs.outcomes import Ending, JobStatus
from redrive.core.jobs.records import Job, LaneJob
from redrive.core.letters.change import Change
from redrive.core.letters.enums import State
from redrive.flows.dispatch import returns
from redrive.flows.dispatch.backlog import Backlog
from redrive.flows.dispatch.job_queue import JobQueue
from redrive.flows.dispatch.lease import LONGEST_SLEEP, LeaseLost
from redrive.flows.dispatch.leased_lane import AT_ONCE, NEVER, LeasedLane
from redrive.flows.jobs.handlers import HANDLERS
from redrive.flows.jobs.handlers.base import JobHandler
from redrive.flows.jobs.orders import OrdersChanged
from redrive.flows.ports import Services, TargetClient

TargetClientFactory = Callable[[str, str], TargetClient]  # For a DLQ and one of its targets.

_INDEX_LAG_WAITS = (0.1, 0.3, 1.0, 2.0)
_STOPPED_RECHECK = 300.0
_CONTROLS_FRESHNESS = 2.0  # How long a pause or a new job may go unnoticed.
_ORDERS_CHANGED = Ending(JobStatus.STOPPED, "what was stored for it has been changed, or has expired")


def dispatch(services: Services, lane_id: str, target_clients: TargetClientFactory, deadline: float) -> None:
    ledger, previous = services.ledger, None
    # Twice or more, since work that came just before the lease was released had its nudge turned away.
    while True:
        record = next(iter(ledger.read(Lane, lane_id)), None) or Lane(lane_id)
        if record.lease_until > services.clock.now():
            return
        incidents, lane_jobs = ledger.incidents(lane_id), ledger.read(LaneJob, lane_id)
        has_waiting = any(each.counts[State.WAITING] for each in incidents)
        if not (lane_jobs or has_waiting or record.awaits_returns(services.clock.now())):
            return
        if previous and not previous.missed_work(incidents, lane_jobs):
            return
        first = (incidents or lane_jobs)[0]
        target_client = target_clients(first.queue, first.target)
        run = LaneRun(LeasedLane(services, record, first.queue, first.target, target_client, deadline))
        try:
            run.work(incidents)
        except LeaseLost:
            return
        if run.is_out_of_time:
            return
        previous = run


class LaneRun:
    """The loop of dispatch, from taking a lane's lease to releasing it. A job goes before the backlog."""

    def __init__(self, lane: LeasedLane) -> None:
        self._lane, self._services, self._now = lane, lane.services, lane.services.clock.now
        self._backlog = Backlog(lane.services.ledger, lane.record)
        self._job_queue = JobQueue(lane.services.ledger, lane.record.id, lane.target)
        self._handler: JobHandler | None = None  # Of the job that it is working on.
        self._controls_read_at = -math.inf

    @property
    def is_out_of_time(self) -> bool:
        """Another round might not end before the function does."""
        return self._now() >= self._lane.last_start

    def work(self, incidents: list[Incident]) -> None:
        self._lane.incidents = incidents
        self._take_lease()
        due, index_lag_waits = AT_ONCE, iter(_INDEX_LAG_WAITS)
        while not self.is_out_of_time:
            due = self._step()
            if due == AT_ONCE:
                index_lag_waits = iter(_INDEX_LAG_WAITS)
                continue
            if due == NEVER and self._backlog.waiting:
                # The counters know of letters that the index does not show yet.
                due = self._now() + next(index_lag_waits, NEVER)
            if due > min(self._now() + LONGEST_SLEEP, self._lane.last_start):
                break
            self._sleep_towards(due)
        self._lane.lease.release(AT_ONCE if due == NEVER else due)

    def missed_work(self, incidents: Sequence[Incident], lane_jobs: Sequence[LaneJob]) -> bool:
        """Whether a job or a letter has come since this run last looked."""
        unseen = (each for each in lane_jobs if each not in self._job_queue.seen)
        if any(self._services.ledger.read(Job, each.job) for each in unseen):
            return True
        arrived = sum(each.received for each in incidents) - sum(
            each.received for each in self._lane.incidents
        )
        # New letters are no reason to go on with a lane that is waiting for something else.
        return bool(arrived) and self._lane.record.due == AT_ONCE

    def _take_lease(self) -> None:
        lane, now = self._lane, self._now()
        last_run_died = bool(lane.record.lease_owner)
        if last_run_died:
            lane.runner.pacer.trip(now)
        lane.lease.take()
        if last_run_died:
            self._record_crash(now)

    def _record_crash(self, now: float) -> None:
        """Note on each letter that the last run was sending that it may have been delivered."""
        record, policy = self._lane.record, self._lane.runner.policy
        self._services.log("lease ran out", lane=record.id, letters=record.in_flight)
        was_alone = len(record.in_flight) == 1
        unrecorded = [
            letter
            for letter in self._services.ledger.get(record.in_flight, payloads=False)
            if not letter.state.finished and letter.changed_at <= record.sending_at
        ]
        self._lane.commit(
            [Change(each, policy.after_crash(each, now, was_alone=was_alone)) for each in unrecorded]
        )

    def _sleep_towards(self, due: float) -> None:
        self._lane.lease.renew_if_short()
        self._services.clock.sleep(min(max(0.0, due - self._now()), _CONTROLS_FRESHNESS))

    def _step(self) -> float:
        """Do a piece of work if there is one. Returns when there may be another."""
        ready_at = self._handler.ready_at() if self._handler else self._lane.runner.ready_at(self._backlog)
        if 0 < ready_at - self._now() <= 1:
            return ready_at  # Too short a wait to be worth reading the counters before and after.
        self._lane.incidents = self._services.ledger.incidents(self._lane.record.id)
        if self._now() >= self._controls_read_at + _CONTROLS_FRESHNESS:
            self._read_pauses_and_jobs()
            returns.check(self._lane)
        return self._step_job(self._handler) if self._handler else self._step_backlog()

    def _step_backlog(self) -> float:
        lane, record, backlog = self._lane, self._lane.record, self._backlog
        backlog.update_counts(lane.incidents)
        record.note = ""
        stopped_by_incident = any(incident.stops_lane for incident in lane.incidents)
        if not backlog.waiting:
            if not stopped_by_incident:
                record.refusal = None
            return NEVER

        stopped = bool(stopped_by_incident or record.refusal or lane.pause_of(lane.target))
        lane.runner.fallback_paused = bool(lane.pause_of(lane.config.fallback or ""))
        plan = lane.runner.plan(backlog, stopped=stopped)
        record.note, record.own_max_age = plan.note, plan.own_max_age or record.own_max_age
        backlog.apply(lane.commit(lane.send(lane.runner, plan, backlog)))
        if plan.is_empty:
            return self._now() + _STOPPED_RECHECK if stopped else plan.again_at
        record.auto_delivered_at = record.pace.succeeded_at
        return AT_ONCE

    def _step_job(self, handler: JobHandler) -> float:
        if handler.progress.record.ending or self._job_queue.is_cancelled(handler.job):
            return self._end_job(handler, Ending(JobStatus.CANCELLED))
        if handler.job.id in self._job_queue.changed:
            return self._end_job(handler, _ORDERS_CHANGED)
        try:
            step = handler.step()
        except OrdersChanged:
            return self._end_job(handler, _ORDERS_CHANGED)
        if step.paused:
            # The lane's other work need not wait for the pause to end.
            self._job_queue.paused.add(handler.job.id)
            self._clear_current_job()
        if step.stop_reason:
            return self._end_job(handler, Ending(JobStatus.STOPPED, step.stop_reason))
        if handler.is_finished:
            return self._end_job(handler, Ending(JobStatus.DONE))
        if not handler.save_progress():
            raise LeaseLost
        return step.again_at

    def _end_job(self, handler: JobHandler, ending: Ending) -> float:
        handler.end(ending)
        how = str(handler.progress.record.ending)
        self._services.log("job ended", job=handler.job.id, lane=self._lane.record.id, how=how)
        self._services.nudges.alerts()
        self._clear_current_job()
        return AT_ONCE

    def _clear_current_job(self) -> None:
        self._handler, self._controls_read_at = None, -math.inf

    def _read_pauses_and_jobs(self) -> None:
        lane, ledger = self._lane, self._services.ledger
        self._controls_read_at = self._now()
        pauses = {pause.id: pause for pause in ledger.read(Pause)}
        if pauses != lane.pauses:
            lane.pauses = pauses
            self._job_queue.paused.clear()
        if found := self._job_queue.next_job(self._controls_read_at):
            job, lane_job = found
            if self._handler is None or self._handler.job.id != job.id:
                self._backlog = Backlog(ledger, lane.record)  # The job may change the loaded letters.
                self._handler = HANDLERS[job.verb](job, lane_job, lane)
        if self._handler:
            self._handler.share_rate()
        else:
            lane.share_rate(lane.runner.pacer)
