"""Work one lane under a lease. Dispatch alone changes letters, and records each round before the next."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cache

from redrive.core.delivery.lane import Lane
from redrive.core.incidents.incident import Incident
from redrive.core.jobs.controls import Limit, Pause, limit_of
from redrive.core.jobs.records import Job, LaneJob
from redrive.core.letters.change import Change
from redrive.core.letters.enums import State
from redrive.flows.dispatch import returns, turns
from redrive.flows.dispatch.backlog_work import BacklogWork
from redrive.flows.dispatch.job_queue import JobQueue, first_to_run
from redrive.flows.dispatch.job_work import JobWork, SelectedLetters
from redrive.flows.dispatch.lease import LONGEST_SLEEP, LeaseLost
from redrive.flows.dispatch.leased_lane import AT_ONCE, NEVER, LeasedLane
from redrive.flows.dispatch.turns import Work
from redrive.flows.jobs.handlers import HANDLERS
from redrive.flows.ports import LedgerBusy, Services, TargetClient, record_with_id

TargetClientFactory = Callable[[str, str], TargetClient]  # For a DLQ and one of its targets.

_INDEX_LAG_WAITS = (0.1, 0.3, 1.0, 2.0)
_FRESH_COUNTERS = 0.5


class RoundNotRecorded(Exception):
    """The run's time ended before the ledger had taken the outcomes of a round that was sent."""


def dispatch(services: Services, lane_id: str, target_clients: TargetClientFactory, deadline: float) -> None:
    try:
        _work_lane(services, lane_id, target_clients, deadline)
    except LedgerBusy:
        # Nothing that was sent is unrecorded, and the sweep starts another run.
        services.log("ledger busy", lane=lane_id)


def _work_lane(
    services: Services, lane_id: str, target_clients: TargetClientFactory, deadline: float
) -> None:
    ledger = services.ledger
    # Again and again, since work that came just before the lease was released had its nudge turned away.
    while True:
        record = record_with_id(ledger, Lane, lane_id) or Lane(lane_id)
        if record.lease_until > services.clock.now():
            return
        incidents = ledger.incidents(lane_id)
        has_waiting = any(each.counts[State.WAITING] for each in incidents)
        lane_jobs = [] if has_waiting else ledger.read(LaneJob, lane_id)
        if not (has_waiting or lane_jobs or record.awaits_returns(services.clock.now())):
            return
        first = (incidents or lane_jobs)[0]
        target_client = target_clients(first.queue, first.target)
        run = LaneRun(LeasedLane(services, record, first.queue, first.target, target_client, deadline))
        try:
            run.work(incidents)
        except LeaseLost:
            return
        if run.is_out_of_time or not run.missed_work(
            ledger.incidents(lane_id), ledger.read(LaneJob, lane_id)
        ):
            return


class LaneRun:
    """The loop of dispatch, from taking a lane's lease to releasing it."""

    def __init__(self, lane: LeasedLane) -> None:
        self._lane, self._services, self._now = lane, lane.services, lane.services.clock.now
        self._backlog = BacklogWork(lane)
        self._job_queue = JobQueue(lane.services.ledger, lane.record.id, lane.target)
        self._jobs: dict[str, JobWork] = {}  # Those that are being worked on, by id.
        self._runnable_job_ids: set[str] = set()  # Those, and any that wait for them.
        self._controls_read_at = -math.inf
        self._fresh_until = -math.inf  # The first step need not read the counters again before then.

    @property
    def is_out_of_time(self) -> bool:
        """Another round might not end before the function does."""
        return self._now() >= self._lane.last_start

    def work(self, incidents: list[Incident]) -> None:
        self._lane.incidents, self._fresh_until = incidents, self._now() + _FRESH_COUNTERS
        self._lane.incidents_read_at = self._now()
        self._take_lease()
        try:
            due = self._work_until_idle()
        except LedgerBusy as busy:
            if self._lane.has_unrecorded_round:
                # The lease runs out, and its next holder notes that these may have been delivered.
                raise RoundNotRecorded from busy
            self._lane.lease.release(AT_ONCE)
            raise
        self._lane.lease.release(AT_ONCE if due == NEVER else due)

    def _work_until_idle(self) -> float:
        """Returns when there may be more to do."""
        due, index_lag_waits = AT_ONCE, iter(_INDEX_LAG_WAITS)
        while not self.is_out_of_time:
            due = self._step()
            if due == AT_ONCE:
                index_lag_waits = iter(_INDEX_LAG_WAITS)
                continue
            if due == NEVER and self._backlog.has_letters_to_send:
                # The counters know of letters that the index does not show yet.
                due = self._now() + next(index_lag_waits, NEVER)
            if due > min(self._now() + LONGEST_SLEEP, self._lane.last_start):
                break
            self._sleep_towards(due)
        return due

    def missed_work(self, incidents: Sequence[Incident], lane_jobs: Sequence[LaneJob]) -> bool:
        """Whether a job or a letter has come since this run last looked."""
        unseen = (each for each in lane_jobs if each not in self._job_queue.seen)
        if any(self._services.ledger.read(Job, each.job) for each in unseen):
            return True
        arrived = sum(each.received for each in incidents) - sum(
            each.received for each in self._lane.incidents
        )
        # New letters are no reason to go on with a lane that is waiting for something else.
        return bool(arrived) and (self._lane.record.due == AT_ONCE or not self._backlog.has_letters_to_send)

    def _take_lease(self) -> None:
        lane, now = self._lane, self._now()
        last_run_died = bool(lane.record.lease_owner)
        if last_run_died:
            lane.runner.pacer.trip(now)
        lane.lease.take()
        if last_run_died:
            self._record_crash(self._now())
            self._count_unsaved_outcomes()
            self._fresh_until = -math.inf

    def _record_crash(self, now: float) -> None:
        """Note on each letter that the last run was sending that it may have been delivered."""
        record, policy = self._lane.record, self._lane.runner.policy
        self._services.log("lease ran out", lane=record.id, letters=record.in_flight)
        was_alone = len(record.in_flight) == 1
        changes = []
        for letter in self._services.ledger.get(record.in_flight, payloads=False):
            extra_send = record.extra_send_by
            is_recorded = letter.job == extra_send if extra_send else letter.state.finished
            if not is_recorded and letter.changed_at <= record.sending_at:
                after = policy.after_crash(letter, now, was_alone=was_alone, keeps_state=bool(extra_send))
                changes.append(Change(letter, after))
        self._lane.commit(changes)

    def _count_unsaved_outcomes(self) -> None:
        """A letter names only the last job that dealt with it, so this comes before any job's next step."""
        for job, lane_job in self._job_queue.runnable(self._now()):
            handler = HANDLERS[job.verb](job, lane_job, self._lane)
            if handler.count_unsaved_outcomes():
                handler.save_progress()

    def _sleep_towards(self, due: float) -> None:
        self._lane.lease.renew_if_short()
        self._services.clock.sleep(min(max(0.0, due - self._now()), turns.LOOK_AGAIN_WITHIN))

    @property
    def _works(self) -> list[Work]:
        return [*self._jobs.values(), self._backlog]

    def _step(self) -> float:
        """Do a piece of work if there is one. Returns when there may be another."""
        if turns.next_in_turn(self._works, self._now()):
            if self._now() >= self._fresh_until:
                self._lane.incidents_read_at = self._now()
                self._lane.incidents = self._services.ledger.incidents(self._lane.record.id)
            self._fresh_until = -math.inf
            if self._now() >= self._controls_read_at + turns.LOOK_AGAIN_WITHIN:
                self._read_pauses_and_jobs()
                self._reload_in_jobs(returns.check(self._lane))
            self._divide_rate_within_lane()
            if work := turns.next_in_turn(self._works, self._now()):
                turns.take_turn(work, self._now)
                if isinstance(work, JobWork):
                    self._after_step_of(work)
        return turns.due(self._works, self._now())

    def _after_step_of(self, job: JobWork) -> None:
        self._reload_in_jobs(job.handler.changed_ids, changed_by=job)
        job.handler.changed_ids.clear()
        if job.has_left:
            del self._jobs[job.handler.job.id]
            self._read_pauses_and_jobs()

    def _reload_in_jobs(self, letter_ids: Collection[str], changed_by: JobWork | None = None) -> None:
        """A job that sent an earlier revision of one of these letters could not record it."""
        for job in self._jobs.values():
            if job is not changed_by:
                job.stale_ids |= job.handler.source.loaded.keys() & letter_ids

    def _read_pauses_and_jobs(self) -> None:
        lane, ledger = self._lane, self._services.ledger
        self._controls_read_at = self._now()
        pauses = {pause.id: pause for pause in ledger.read(Pause)}
        if pauses != lane.pauses:
            lane.pauses = pauses
            self._job_queue.paused.clear()
        runnable = self._job_queue.runnable(self._controls_read_at)
        jobs, lane_jobs = [job for job, _ in runnable], {job.id: lane_job for job, lane_job in runnable}
        if lane_jobs.keys() != self._runnable_job_ids:
            self._runnable_job_ids = set(lane_jobs)
            self._backlog = BacklogWork(lane, SelectedLetters(ledger, lane.record.id, jobs))
        ready = [job for job in jobs if not self._job_queue.is_postponed(job, self._controls_read_at)]
        self._jobs = {
            job.id: self._jobs.get(job.id) or JobWork(lane, self._job_queue, job, lane_jobs[job.id])
            for job in first_to_run(ready, lane.record.id)
        }
        self._apply_limits({each.id: each for each in ledger.read(Limit)})
        self._divide_rate_among_lanes()

    def _apply_limits(self, limits: dict[str, Limit]) -> None:
        lane = self._lane
        pacers = [(lane.target, lane.runner.pacer), (lane.config.fallback or "", lane.runner.fallback_pacer)]
        pacers += [(each.handler.destination, each.handler.pacer) for each in self._jobs.values()]
        for target, pacer in pacers:
            if pacer:
                pacer.set_operators_limit(limit_of(limits, target, self._now()))

    def _divide_rate_among_lanes(self) -> None:
        """Equally, among the lanes of one target. A redirect's lanes have one such share between them."""
        lane, lanes_sending_to = self._lane, cache(self._lane.lanes_sending_to)
        if lane.runner.pacer.target_rate < math.inf:
            lane.runner.pacer.lane_share = 1 / lanes_sending_to(lane.target)
        for handler in (each.handler for each in self._jobs.values()):
            if handler.pacer and handler.pacer.target_rate < math.inf:
                share = 1 if handler.sends_to_own_target else handler.job.share_of_rate(lane.record.id)
                handler.pacer.lane_share = share / lanes_sending_to(handler.destination)

    def _divide_rate_within_lane(self) -> None:
        """Equally, among the jobs and the backlog that have something to send to the same target."""
        backlog_pacer, own_target = self._lane.runner.pacer, self._lane.target
        backlog_is_sending = self._backlog.again_at != NEVER and self._backlog.has_letters_to_send
        sources = Counter({own_target: int(backlog_is_sending and not backlog_pacer.breaker_open)})
        handlers = [job.handler for job in self._jobs.values()]
        sources.update(each.destination for each in handlers if each.pacer)
        backlog_pacer.sources = max(1, sources[own_target])
        for each in handlers:
            if each.pacer:
                each.pacer.sources = sources[each.destination]
