"""Sends the letters that a drain has taken for one target."""

from collections import deque
from collections.abc import Sequence
from typing import Protocol

from redrive.core.delivery.pacing import Pacer, PacerState
from redrive.core.util import units
from redrive.flows.delivery.send import RoundRunner
from redrive.flows.delivery.source import LoadedLetter
from redrive.flows.drain.in_flight import BATCH, WAIT_FOR_UNSEEN
from redrive.flows.drain.overlapping_rounds import MOST_ROUNDS, OverlappingRounds
from redrive.flows.drain.plan import DrainPlan
from redrive.flows.drain.received_letters import Deferred, MessageOwner, ReceivedLetters
from redrive.flows.drain.threads import Threads
from redrive.flows.ports import Clock, TargetClient

_LONGEST_WAIT = 1.0
_FEW_TARGETS = 10
_GATHERING_PER_TARGET, _LONGEST_GATHERING = 0.002, 0.25
_STEPS_BEFORE_DEFERRING = 3  # Of backoff. A shorter failure is not worth receiving letters twice for.
_PATIENCE_WITH_POISON = 60.0
_SLOW_RATE = 100.0  # Letters a second. At this, a full memory keeps other targets waiting for ten seconds.
_LONGEST_DEFERRAL = 6 * 3600.0  # SQS hides a message for at most twice this.
_LAST_CANARIES = 40  # With the 15 or so before them, they very seldom miss one good letter in ten.
_TIME_FOR_LAST_CANARIES = 0.1  # Of `give_up_after`.


class SenderOwner(MessageOwner, Protocol):
    """The drain, as its senders see it."""

    plan: DrainPlan
    give_up_after: float

    @property
    def sets_aside(self) -> bool: ...

    @property
    def has_received_all(self) -> bool:
        """No new letter is coming."""

    @property
    def is_crowded(self) -> bool:
        """So many letters are pending that few more can be received."""

    @property
    def has_room_to_recall(self) -> bool:
        """Deletes are keeping up."""

    @property
    def queue_size(self) -> int:
        """The messages that the DLQ had when this was first asked."""

    @property
    def target_count(self) -> int:
        """How many targets have had a letter."""

    @property
    def share(self) -> int:
        """How many stuck letters a sender may keep in memory."""

    def leave_deferred(self, letters: Sequence[Deferred]) -> None:
        """They will not be tried again."""


class TargetSender:
    """The loop that sends one target's letters, round by round. A drain runs each in a thread of its own."""

    def __init__(self, target: str, owner: SenderOwner, clock: Clock, threads: Threads) -> None:
        self._target, self._owner, self._clock, self._threads = target, owner, clock, threads
        self._arrivals: deque[LoadedLetter] = deque()
        self._woken = threads.event()
        self._failing_since = 0.0  # While the breaker is open.
        self._failed_at = 0.0
        self._gave_up_because = ""
        self.problem = ""  # What holds the target up, if anything does.

        self._policy = owner.plan.policy_for(target)
        config = self._policy.target_config
        self._pacer = Pacer(PacerState(), config.retry, config.rate, self._policy.random)

    def add(self, letters: Sequence[LoadedLetter]) -> None:
        self._arrivals.extend(letters)
        self.wake()

    def wake(self) -> None:
        self._woken.set()

    def run(self, target_client: TargetClient) -> None:
        owner = self._owner
        source = ReceivedLetters(owner.plan, self._arrivals, owner, target_client)
        runner = RoundRunner(self._target, self._policy, target_client, self._pacer, self._clock, _no_log)
        overlapping = OverlappingRounds(runner, source, owner, self._threads.pool(MOST_ROUNDS))
        while owner.may_send:
            self._let_a_batch_gather(source)
            if not owner.may_send:
                break
            self._woken.clear()
            self._defer_and_recall(source)
            if reason := self._reason_to_give_up(runner, source):
                owner.leave_deferred(source.give_up(reason, needs_payloads=owner.sets_aside))
                wait = _LONGEST_WAIT
            else:
                wait = self._send(runner, source, overlapping)
            given_up, source.given_up = source.given_up, []
            owner.record(given_up)
            if not given_up:
                self._wait(wait)

    def _let_a_batch_gather(self, source: ReceivedLetters) -> None:
        """Among many targets, a receive brings each a letter or none, and every letter would cost a call."""
        lacks_a_batch = self._arrivals and len(self._arrivals) + len(source.loaded) < BATCH
        if lacks_a_batch and self._owner.target_count > _FEW_TARGETS:
            self._clock.sleep(min(_GATHERING_PER_TARGET * self._owner.target_count, _LONGEST_GATHERING))

    def _send(self, runner: RoundRunner, source: ReceivedLetters, overlapping: OverlappingRounds) -> float:
        """Sends overlapping rounds while it can, or else one round. Returns how long to wait for the next."""
        pacer, steps = self._pacer, self._pacer.pace.backoff_step
        wait, note = 0.0, ""
        if not overlapping.send():
            round_plan = runner.plan(source)
            changes = round_plan.decided + runner.send(round_plan, source)
            source.apply(changes)
            wait = 0 if changes else round_plan.again_at - self._clock.now()
            note = round_plan.note
        self.problem = note or (runner.last_failure if pacer.breaker_open else "")
        if not pacer.breaker_open:
            self._failing_since = self._failed_at = 0
        elif pacer.pace.backoff_step > steps:
            self._note_failure(source)
        return wait

    def _note_failure(self, source: ReceivedLetters) -> None:
        pace, now, limit = self._pacer.pace, self._clock.now(), self._owner.give_up_after
        self._failed_at, self._failing_since = now, self._failing_since or now
        gives_up_at = self._failing_since + limit
        # One last canary, since the target may have recovered during a long backoff.
        pace.next_at = min(pace.next_at, gives_up_at)
        has_untried = any(not letter.failed_sends for letter in source.all_letters())
        if has_untried and not self._pacer.was_asked_to_wait:
            # The few canaries that backoff allows can all be poison, so more go before it gives up.
            span = limit * _TIME_FOR_LAST_CANARIES
            pace.next_at = min(pace.next_at, max(gives_up_at - span, now + span / _LAST_CANARIES))

    def _defer_and_recall(self, source: ReceivedLetters) -> None:
        owner, now = self._owner, self._clock.now()
        all_are_stuck = self._pacer.pace.backoff_step >= _STEPS_BEFORE_DEFERRING
        # Canaries come from memory, which must not lean towards the last letters to be received.
        if owner.is_crowded or (all_are_stuck and source.has_deferred):
            source.defer_stuck(owner.share, all_are_stuck=all_are_stuck or self._should_let_others_pass())
        if source.has_deferred and owner.has_received_all:
            source.forget_recalled_before(now - WAIT_FOR_UNSEEN)
            if owner.has_room_to_recall:
                source.recall(owner.share, now)

    def _should_let_others_pass(self) -> bool:
        rate = min(self._pacer.limit, self._pacer.pace.rate)
        return rate < _SLOW_RATE and self._owner.queue_size / rate < _LONGEST_DEFERRAL

    def _reason_to_give_up(self, runner: RoundRunner, source: ReceivedLetters) -> str:
        """Why the letters that it has are not to be tried again, if they are not."""
        failed_for, limit = self._failed_at - self._failing_since, self._owner.give_up_after
        if not self._gave_up_because:
            if source.refusal:
                self._gave_up_because = f"the target refused us ({source.refusal.signature})"
            elif failed_for >= min(limit, _PATIENCE_WITH_POISON) and self._has_only_poison(source):
                self._failing_since = self._failed_at = 0
                return f"it failed whenever it was sent, and others were accepted ({runner.last_failure})"
            elif failed_for >= limit:
                self._gave_up_because = f"the target failed for {units.span(limit)} ({runner.last_failure})"
        return self._gave_up_because

    def _has_only_repeats(self, source: ReceivedLetters) -> bool:
        return (
            self._owner.has_received_all
            and bool(source.loaded or source.has_deferred)
            and all(letter.failed_sends for letter in source.all_letters())
        )

    def _has_only_poison(self, source: ReceivedLetters) -> bool:
        """Every letter has been tried, and too few failed after the last success to suggest an outage."""
        pace = self._pacer.pace
        poison_explains_it = bool(pace.succeeded_at) and pace.pattern.run <= pace.pattern.tolerance
        return poison_explains_it and self._has_only_repeats(source)

    def _wait(self, seconds: float) -> None:
        if seconds >= _LONGEST_WAIT or (seconds > 0 and self._pacer.ready_at <= self._clock.now()):
            self._woken.wait(min(seconds, _LONGEST_WAIT))
        elif seconds > 0:
            self._clock.sleep(seconds)  # The next round is nearly due, and new letters can join it.


def _no_log(event: str, /, **fields: object) -> None:
    """A drain has a progress bar and a report instead."""
