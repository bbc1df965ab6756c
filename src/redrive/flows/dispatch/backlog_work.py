"""Sends a lane's waiting letters, and parks those that grow too old behind a hold or a pause."""

from collections.abc import Container

from redrive.core.delivery.holds import holds_back
from redrive.core.letters.enums import State
from redrive.flows.delivery.plan import RoundPlan
from redrive.flows.dispatch.backlog import Backlog
from redrive.flows.dispatch.leased_lane import AT_ONCE, NEVER, LeasedLane
from redrive.flows.dispatch.turns import Work

_HELD_BACK_RECHECK = 300.0
_HELD_BACK_RECHECK_BESIDE_OTHERS = 60.0


class BacklogWork(Work):
    """The work that dispatch does in a lane with no job's order."""

    def __init__(self, lane: LeasedLane, left_to_jobs: Container[str] = ()) -> None:
        self._lane, self._now = lane, lane.services.clock.now
        self._sendable = Backlog(lane.services.ledger, lane.record, left_to_jobs)
        self._held_back = Backlog(lane.services.ledger, lane.record, left_to_jobs)
        self._check_held_back_at = AT_ONCE

    @property
    def has_letters_to_send(self) -> bool:
        """Going by the counters, which the index may lag behind."""
        return self._sendable.waiting > 0

    def ready_at(self) -> float:
        return self._lane.runner.ready_at(self._sendable)

    def step(self) -> float:
        self._lane.record.note = ""
        self._forget_refusals_that_hold_nothing()
        self._divide_by_holds()
        return min(self._check_held_back(), self._send_round())

    def _forget_refusals_that_hold_nothing(self) -> None:
        lane, record = self._lane, self._lane.record
        if not any(each.has_refused_letters or each.counts[State.WAITING] for each in lane.incidents):
            record.refusal, record.pace.refusals = None, 0
        for key in list(record.sender_refusals):
            if not lane.has_waiting(key):
                del record.sender_refusals[key]

    def _divide_by_holds(self) -> None:
        lane = self._lane
        holders = [each for each in lane.incidents if each.holds_others]
        is_stopped = bool(lane.record.refusal or lane.pause_of(lane.target))

        def is_held_back(sender_key: str) -> bool:
            return is_stopped or any(holds_back(holder, sender_key) for holder in holders)

        self._sendable.update(lane.incidents, lambda sender_key: not is_held_back(sender_key))
        self._held_back.update(lane.incidents, is_held_back)

    def _check_held_back(self) -> float:
        """They are not sent, but they can still reach their age limit, or be held for a refusal."""
        if not self._held_back.waiting:
            return NEVER
        if self._sendable.waiting and self._now() < self._check_held_back_at:
            return self._check_held_back_at + _HELD_BACK_RECHECK
        if not self._run(self._held_back, stopped=True).is_empty:
            return AT_ONCE
        self._check_held_back_at = self._now() + _HELD_BACK_RECHECK_BESIDE_OTHERS
        return self._now() + _HELD_BACK_RECHECK

    def _send_round(self) -> float:
        if not self._sendable.waiting:
            return NEVER
        lane, record = self._lane, self._lane.record
        lane.runner.fallback_paused = bool(lane.pause_of(lane.config.fallback or ""))
        succeeded_before = record.pace.succeeded_at
        plan = self._run(self._sendable, stopped=False)
        if record.pace.succeeded_at > succeeded_before:
            record.auto_delivered_at = record.pace.succeeded_at
        return plan.again_at if plan.is_empty else AT_ONCE

    def _run(self, backlog: Backlog, *, stopped: bool) -> RoundPlan:
        lane, record = self._lane, self._lane.record
        plan = lane.runner.plan(backlog, stopped=stopped)
        record.note, record.own_max_age = plan.note, plan.own_max_age or record.own_max_age
        backlog.apply(lane.commit(lane.send(lane.runner, plan, backlog, obeys_holds=True)))
        return plan
