"""A lane while one run of dispatch has its lease. Every send and every write goes through this."""

import math
from collections.abc import Callable, Sequence

from redrive.core.delivery.holds import holds_back, may_include, waiting_by_sender
from redrive.core.delivery.lane import Lane
from redrive.core.delivery.pacing import MAX_ROUND, Pacer, PacerState
from redrive.core.deployment.limits import RECORDING_TIME, START_WINDOW, THROTTLED_CALL_TIME
from redrive.core.incidents.incident import Incident, IncidentLimit
from redrive.core.jobs.controls import Pause, pause_of
from redrive.core.letters.change import Change, left_out
from redrive.core.letters.failure import Failure
from redrive.core.letters.ids import lanes_of_target, sender_key
from redrive.core.letters.letter import Letter
from redrive.core.policy.redelivery import RedeliveryPolicy
from redrive.flows.delivery.plan import RoundPlan
from redrive.flows.delivery.send import RoundRunner
from redrive.flows.delivery.source import LetterSource
from redrive.flows.dispatch.lease import Lease, LeaseLost
from redrive.flows.ports import LedgerBusy, Persistence, Services, TargetClient
from redrive.flows.transitions import announce

AT_ONCE, NEVER = 0.0, math.inf  # As times at which there may be more work.

_MOST_SENDER_REFUSALS = 200  # They are kept in the lane's one item.
_SLOW_ROUND, _BETWEEN_RUNS = 30.0, 150.0
_RECORDING_AIM = RECORDING_TIME / 6  # A round is no larger than the ledger has lately recorded in this time.
_SMALLEST_ROUND = 10  # That a slow ledger can force.
_COUNTERS_GO_STALE = 3.0


class LeasedLane:
    """What the backlog and the jobs of one lane share: its record, lease, counters, pauses and runner."""

    def __init__(
        self,
        services: Services,
        record: Lane,
        queue: str,
        target: str,
        target_client: TargetClient,
        deadline: float,
    ) -> None:
        self.services, self.record, self.target = services, record, target
        self.config = services.config.for_target(target, queue)
        self.lease = Lease(services, record, self.config.retry.round_time)
        self.last_start = deadline - self.config.retry.round_time  # Of a round that ends before the function.
        self._deadline = deadline
        self._last_run_died = bool(record.lease_owner)
        self._last_try_at = deadline - 2 * THROTTLED_CALL_TIME
        self._most_recordable = MAX_ROUND
        self.has_unrecorded_round = False
        self.incidents: list[Incident] = []  # As they were at the start of the present step.
        self.incidents_read_at = -math.inf
        self.pauses: dict[str, Pause] = {}
        self.runner = RoundRunner(
            target,
            RedeliveryPolicy(services.config, self.config, services.random),
            target_client,
            self.pacer_for(target, record.pace),
            services.clock,
            services.log,
            services.ledger.dedupe_records,
        )
        if self.config.fallback:
            self.runner.fallback_pacer = self.pacer_for(self.config.fallback, record.fallback_pace)
        record.rate_limit = self.config.rate

    def pacer_for(self, target: str, state: PacerState) -> Pacer:
        config = self.services.config.for_target(target)
        proven = not self._last_run_died and _has_just_had_slow_round(state, self.services.clock.now())
        return Pacer(state, config.retry, config.rate, self.services.random, proven=proven)

    def pause_of(self, target: str) -> Pause | None:
        return pause_of(self.pauses, target)

    def lanes_sending_to(self, target: str) -> int:
        """This one, and any other lane of that target that is being worked now."""
        lanes = self.services.ledger.read(Lane, lanes_of_target(target))
        leased = {each.id for each in lanes if each.lease_until > self.services.clock.now()}
        return len(leased | {self.record.id})

    def remember_refusal(self, sender: str, refusal: Failure) -> None:
        """Stored at once, so that a crash cannot lose it."""
        record, key = self.record, sender_key(sender)
        if key in record.sender_refusals or record.refusal or not self.has_waiting(key):
            return
        if len(record.sender_refusals) < _MOST_SENDER_REFUSALS:
            record.sender_refusals[key] = refusal
        else:
            record.refusal = refusal
        self.keep_trying(lambda: self.lease.renew_for_round(record.in_flight))

    def has_waiting(self, key: str) -> bool:
        return any(may_include(waiting_by_sender(each), key) for each in self.incidents)

    def note_delivery_by_job(self, letter: Letter) -> None:
        """Only a delivery to the target, by an operator's order, shows that a refusal is over."""
        self.record.refusal = None
        self.record.sender_refusals.pop(sender_key(letter.sender), None)
        self.runner.pacer.note_success_of_job(self.services.clock.now())

    def send(
        self,
        runner: RoundRunner,
        plan: RoundPlan,
        source: LetterSource,
        extra_send_by: str = "",
        *,
        obeys_holds: bool = False,
    ) -> list[Change]:
        """Send a round, and return every change that comes of its plan. The caller commits them."""
        del plan.to_send[self._most_recordable :]
        now, requests = self.services.clock.now(), [planned.request for planned in plan.to_send]
        wait = max((request.wait for request in requests), default=0)
        if wait and now + START_WINDOW + wait + RECORDING_TIME > self._deadline:
            # The function could outlast this run. The sweep starts another, which has the time.
            plan.to_send, plan.again_at, self.last_start = [], AT_ONCE, now
        if not plan.to_send:
            return plan.decided
        for function in {request.target for request in requests if request.outcome_unknown}:
            self.record.handed_over_to = sorted({*self.record.handed_over_to, function})
            self.record.handed_over_at = now
        self.record.extra_send_by = extra_send_by
        self.lease.renew_for_round([planned.letter.id for planned in plan.to_send])
        if obeys_holds and self._was_held_meanwhile(plan):
            plan.to_send, plan.again_at = [], AT_ONCE
            return plan.decided
        self.has_unrecorded_round = True
        return plan.decided + runner.send(plan, source, self.lease.renew_while_waiting)

    def _was_held_meanwhile(self, plan: RoundPlan) -> bool:
        """With a slow ledger a round takes long to prepare, and triage may store a refusal in that time."""
        if self.services.clock.now() < self.incidents_read_at + _COUNTERS_GO_STALE:
            return False
        holders = [each for each in self.services.ledger.incidents(self.record.id) if each.holds_others]
        sender_keys = {planned.letter.entry.sender_key for planned in plan.to_send}
        return any(holds_back(holder, key) for holder in holders for key in sender_keys)

    def keep_trying(self, write: Callable[[], object]) -> None:
        """For a write between a send and its commit, where giving up would have the round sent again."""
        while True:
            try:
                write()
                return
            except LedgerBusy:
                if self.services.clock.now() + THROTTLED_CALL_TIME > self._last_try_at:
                    raise
                self.lease.renew_while_waiting()

    def commit(self, changes: Sequence[Change]) -> list[Change]:
        """Write the changes, and return them as written, less any to letters that have just expired.

        Raises LeaseLost if someone else has changed one of the letters first.
        """
        made = self._write(changes) if changes else []
        if unmade := left_out(changes, made):
            may_have_expired = all(each.before and each.before.state.finished for each in unmade)
            ids = [each.after.id for each in unmade]
            if not may_have_expired or self.services.ledger.get(ids, payloads=False):
                raise LeaseLost
        self.record.in_flight, self.has_unrecorded_round = [], False
        return made

    def _write(self, changes: Sequence[Change]) -> list[Change]:
        if not self.has_unrecorded_round:  # Its lease is fresh, and no failure here may stop its recording.
            self.lease.renew_if_short()
        limit, started = IncidentLimit(self.incidents), self.services.clock.now()
        persistence = Persistence(
            self._last_try_at, has_priority=True, while_waiting=self.lease.renew_while_waiting
        )
        try:
            made = self.services.ledger.commit([limit.admit(change) for change in changes], persistence)
        except LedgerBusy as busy:
            announce(self.services, busy.made, self.incidents)
            raise
        letters_a_second = len(changes) / max(0.001, self.services.clock.now() - started)
        self._most_recordable = max(_SMALLEST_ROUND, int(letters_a_second * _RECORDING_AIM))
        announce(self.services, made, self.incidents)
        return made


def _has_just_had_slow_round(state: PacerState, now: float) -> bool:
    """One round of a slow function can fill a run. Starting with a canary, each run would send one letter."""
    if not (state.recent and state.recent[-1].accepted):
        return False
    ended_at = state.recent[-1].ended_at
    overran_by = ended_at - state.next_at  # The rate would have let the next round start at `next_at`.
    return overran_by > _SLOW_ROUND and now - ended_at < overran_by + _BETWEEN_RUNS
