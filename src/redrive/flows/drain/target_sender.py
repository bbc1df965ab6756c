"""Sends the letters that a drain has taken for one target."""

import threading
from collections import deque
from collections.abc import Callable, Iterable

from redrive.core.delivery.pacing import Pacer, PacerState
from redrive.core.letters.change import Change
from redrive.core.letters.enums import State
from redrive.core.letters.failure import Failure
from redrive.core.letters.letter import Letter
from redrive.core.util import units
from redrive.flows.delivery.send import RoundRunner
from redrive.flows.delivery.source import LetterSource, LoadedLetter
from redrive.flows.drain.plan import DrainPlan
from redrive.flows.ports import Clock, TargetClient

_LONGEST_WAIT = 1.0


class ReceivedLetters(LetterSource):
    """The source of one target's letters: the messages that have been received for it."""

    def __init__(self, drain_plan: DrainPlan) -> None:
        super().__init__()
        self.to = drain_plan.to
        self.by_operator = drain_plan.overrides_route
        self.arrivals: deque[LoadedLetter] = deque()  # Other threads add to it.
        self.refusal: Failure | None = None

    def load_more(self, wanted: int) -> bool:
        new = [self.arrivals.popleft() for _ in range(min(wanted, len(self.arrivals)))]
        self.loaded |= {each.letter.id: each for each in sorted(new, key=lambda each: each.letter.entry)}
        return bool(new)

    def note_refusal(self, refusal: Failure) -> None:
        self.refusal = refusal


class TargetSender:
    """The loop that sends one target's letters, round by round. A drain runs each in a thread of its own."""

    def __init__(
        self,
        target: str,
        drain_plan: DrainPlan,
        clock: Clock,
        stop: threading.Event,
        *,
        give_up_after: float,
        full_speed_only: bool,
        known_healthy: bool,
    ) -> None:
        self._target = target
        self._clock = clock
        self._stop = stop
        self._give_up_after = give_up_after
        self._full_speed_only = full_speed_only
        self._source = ReceivedLetters(drain_plan)
        self._woken = threading.Event()
        self._gave_up_because = ""
        self.is_limited = False  # A rate, a FIFO group or the target's health keeps it from full speed.
        self.problem = ""  # What holds the target up, if anything does.

        self._policy = drain_plan.policy_for(target)
        self._target_config, random = self._policy.target_config, self._policy.random
        self._pacer = Pacer(
            PacerState(), self._target_config.retry, self._target_config.rate, random, proven=known_healthy
        )

    def add(self, letter: LoadedLetter) -> None:
        self._source.arrivals.append(letter)
        self.wake()

    def wake(self) -> None:
        if not self._woken.is_set():  # Asking takes no lock, and this is called for every letter.
            self._woken.set()

    def run(
        self,
        target_client: TargetClient,
        may_send: Callable[[], bool],
        record: Callable[[Iterable[Letter]], None],
    ) -> None:
        """`record` is given the letters that are delivered, or that will not be tried again."""
        runner = RoundRunner(self._target, self._policy, target_client, self._pacer, self._clock, _no_log)
        while may_send():
            self._woken.clear()
            if reason := self._reason_to_send_no_more(runner):
                if self._full_speed_only:
                    return
                changes, wait = self._hold_all(reason), _LONGEST_WAIT
            else:
                round_plan = runner.plan(self._source)
                has_fifo_group = any(planned.request.group for planned in round_plan.to_send)
                has_max_backlog = bool(self._target_config.max_backlog)
                hands_over = any(planned.request.outcome_unknown for planned in round_plan.to_send)
                self.is_limited = self._pacer.is_limited or has_max_backlog or has_fifo_group or hands_over
                if self.is_limited and self._full_speed_only:
                    return
                changes = round_plan.decided + runner.send(round_plan, self._source)
                wait = round_plan.again_at - self._clock.now()
                self.problem = round_plan.note or (runner.last_failure if self._pacer.breaker_open else "")
            self._source.apply(changes)
            record(change.after for change in changes if not change.stays_loaded)
            if not changes:
                self._wait(wait)

    def _reason_to_send_no_more(self, runner: RoundRunner) -> str:
        if not self._gave_up_because and self._has_failed_too_long():
            span = units.span(self._give_up_after)
            self._gave_up_because = f"the target failed for {span} ({runner.last_failure})"
        if self._gave_up_because:
            return self._gave_up_because
        if refusal := self._source.refusal:
            return f"the target refused us ({refusal.signature})"
        return ""

    def _has_failed_too_long(self) -> bool:
        failing_since = max(self._pacer.pace.failing_since, self._pacer.pace.succeeded_at)
        return self._pacer.breaker_open and self._clock.now() > failing_since + self._give_up_after

    def _hold_all(self, reason: str) -> list[Change]:
        self._source.load_more(len(self._source.arrivals))
        return [Change(each.letter, each.letter.moved(State.HELD, reason, 0)) for each in self._source]

    def _wait(self, seconds: float) -> None:
        if seconds < _LONGEST_WAIT:
            self._stop.wait(max(0.0, seconds))  # The next round is nearly due, and new letters can join it.
        else:
            self._woken.wait(_LONGEST_WAIT)


def _no_log(event: str, /, **fields: object) -> None:
    """A drain has a progress bar and a report instead."""
