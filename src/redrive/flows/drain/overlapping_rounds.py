"""Keeps a few rounds under way to a target that accepts everything.

With one round at a time, a drain would plan and record while no call is under way, and wait for replies
while it has nothing else to do.
"""

from collections import deque
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from typing import NamedTuple

from redrive.core.delivery.request import Accepted, SendResult
from redrive.flows.delivery.plan import RoundPlan
from redrive.flows.delivery.send import RoundRunner
from redrive.flows.delivery.source import LoadedLetter
from redrive.flows.drain.in_flight import BATCH
from redrive.flows.drain.received_letters import MessageOwner, ReceivedLetters

MOST_ROUNDS = 3  # Each is at most half the size that the pacer allows.
_FEWEST_LETTERS = 20  # Fewer are not worth a thread.


class _Round(NamedTuple):
    """A round that is under way. Its letters are out of their source, so that no other round takes them."""

    plan: RoundPlan
    letters: list[LoadedLetter]
    started: float
    results: Future[list[SendResult]]


@dataclass
class OverlappingRounds:
    """Its caller's thread plans every round and records it. The pool's threads only make the calls."""

    runner: RoundRunner
    source: ReceivedLetters
    owner: MessageOwner
    pool: Executor
    _under_way: deque[_Round] = field(default_factory=deque)

    def send(self) -> bool:
        """Until letters run short or anything goes wrong. Every round has then ended. False if none began."""
        if not self._start_a_round():
            return False
        try:
            while self._under_way:
                if len(self._under_way) == MOST_ROUNDS or not self._start_a_round():
                    self._finish_the_oldest()
        finally:
            while self._under_way:
                self._finish_the_oldest()
        return True

    @property
    def _is_at_full_speed(self) -> bool:
        pacer, source = self.runner.pacer, self.source
        is_limited = pacer.is_limited or self.runner.policy.target_config.max_backlog
        return not (is_limited or pacer.sees_failures or source.has_groups)

    def _start_a_round(self) -> bool:
        runner, source = self.runner, self.source
        size = min(runner.pacer.round_size // 2, len(source.loaded) + len(source.arrivals))
        size -= size % BATCH
        if size < _FEWEST_LETTERS or not self._is_at_full_speed or not self.owner.may_send:
            return False
        plan = runner.plan(source, most=size)
        # Only a plan finds a FIFO group, a target's own rate or a route that fails. No letter has changed.
        if not (plan.to_send and self._is_at_full_speed):
            return False
        source.apply(plan.decided)
        letters = [source.loaded.pop(planned.letter.id) for planned in plan.to_send]
        results = self.pool.submit(runner.target_client.send, [planned.request for planned in plan.to_send])
        self._under_way.append(_Round(plan, letters, runner.clock.now(), results))
        return True

    def _finish_the_oldest(self) -> None:
        plan, letters, started, future = self._under_way.popleft()
        results = future.result()
        hands_over = any(planned.request.outcome_unknown for planned in plan.to_send)
        if all(isinstance(result, Accepted) for result in results) and not hands_over:
            self.runner.conclude_without_history(plan, started)
            self.owner.record_accepted([each.letter for each in letters])
            return
        # The pacer is told of them all as one round, or one bad moment would count as several.
        while self._under_way:
            later = self._under_way.popleft()
            plan.to_send += later.plan.to_send
            letters += later.letters
            results += later.results.result()
        self.source.loaded.update((each.letter.id, each) for each in letters)
        self.source.apply(self.runner.conclude(plan, results, self.source, started))
