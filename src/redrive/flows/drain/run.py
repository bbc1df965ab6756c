"""Send a DLQ's letters to their own targets with nothing deployed. Here the queue itself is the ledger:
a message is deleted only after its target has accepted it, or it is safe where the operator parks it."""

import math
import threading
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from random import Random

from redrive.core.delivery.pacing import Pacer, PacerState
from redrive.core.letters.change import Change
from redrive.core.letters.enums import State
from redrive.core.letters.failure import Failure
from redrive.core.letters.message import Message
from redrive.core.policy.redelivery import RedeliveryPolicy
from redrive.core.util import units
from redrive.flows.delivery.send import RoundRunner
from redrive.flows.delivery.source import LetterSource, LoadedLetter
from redrive.flows.drain.in_flight import BATCH, LONGEST_WHILE_SENDING, InFlightMessages
from redrive.flows.drain.plan import DrainPlan
from redrive.flows.ports import Clock, TargetClient

Park = Callable[[Sequence[Message]], Sequence[Message]]  # Returns those that are now safe.

_RECEIVERS = 32
_MAX_IN_HAND, _MAX_BYTES = 1200, 48 << 20
_PROVEN = 30
_TICK = 0.05
_CLOCK_SKEW = 5.0
# Long enough for SQS's counts to catch up, and for what a killed run was holding to come back.
_SETTLING = LONGEST_WHILE_SENDING + 10


@dataclass
class DrainCounts:
    received: int = 0
    taken: int = 0
    delivered: int = 0
    by_others: int = 0  # Delivered by the drain's other processes.
    undeleted: int = 0  # Delivered by them, and still in the queue.
    parked: int = 0
    left: Counter[tuple[str, str]] = field(default_factory=Counter)  # Not selected, by target and reason.
    failed: Counter[tuple[str, str]] = field(default_factory=Counter)  # Selected, and not delivered.
    unseen: int = 0  # Counted by SQS, and never handed to us.
    trouble: dict[str, str] = field(default_factory=dict)  # What each sick target is failing with.

    @property
    def all_delivered(self) -> int:
        return self.delivered + self.by_others


class _Lane(LetterSource):
    """The source of one target's letters: the messages that have been received for it."""

    def __init__(self, plan: DrainPlan) -> None:
        super().__init__()
        self.to = plan.to
        # With both a new address and a cause, the operator has said that the old route no longer counts.
        self.by_operator = bool(plan.to) and plan.by_name
        self.arrivals: deque[LoadedLetter] = deque()
        self.news = threading.Event()
        self._refusal: Failure | None = None
        self.paced = False  # Something limits it: a rate, an order, or the target's health.

    def load_more(self, wanted: int) -> bool:
        new = [self.arrivals.popleft() for _ in range(min(wanted, len(self.arrivals)))]
        self.loaded |= {item.letter.id: item for item in sorted(new, key=lambda item: item.letter.entry)}
        return bool(new)

    @property
    def refusal(self) -> Failure | None:
        return self._refusal

    def note_refusal(self, refusal: Failure) -> None:
        self._refusal = refusal


class Drain:
    def __init__(
        self,
        in_flight: InFlightMessages,
        plan: DrainPlan,
        target_clients: Callable[[str], TargetClient],
        *,
        park: Park | None = None,
        patience: float = 600,
        full_speed_only: bool = False,
        clock: Clock | None = None,
    ) -> None:
        """With `fair_weather` it stops as soon as the queue is dry, or any letter needs pacing or order."""
        self._full_speed_only = full_speed_only
        self.proven: Collection[str] = ()  # Targets that another process has found well.
        self.tally, self.stop = DrainCounts(), threading.Event()
        self._in_flight, self._plan, self._couriers, self._park = in_flight, plan, target_clients, park
        self._patience, self._clock = patience, clock or Clock()
        self._limit = plan.selectors.limit or math.inf
        self._last_new_at = self._clock.now()
        self.began = self._last_new_at + in_flight.dlq.clock_ahead
        self._changed = threading.Condition()  # Guards the tally and all below.
        self._lanes: dict[str, _Lane] = {}
        self._threads: list[threading.Thread] = []
        self._errors: list[BaseException] = []
        self._by_others = self._in_hand = self._bytes = self._receiving = self._largest = 0
        self._dry = False  # The last receive found nothing.

    @property
    def at_full_speed(self) -> list[str]:
        """The targets so far, if nothing holds any of them back."""
        lanes = dict(self._lanes)
        well = self.tally.delivered >= _PROVEN and not any(lane.paced for lane in lanes.values())
        return list(lanes) if well else []

    def run(self, first: Sequence[Message], watch: Callable[[DrainCounts], None]) -> None:
        """`first` are messages that the holding has already. `watch` is called many times a second."""
        try:
            self._take(first)
            for _ in range(_RECEIVERS):
                self._start(self._receive)
            checked_at = 0.0
            while not (self._in_flight.error or self.stop.wait(_TICK)):
                self._in_flight.tend()
                watch(self.tally)
                if not self._in_hand and self.tally.taken >= self._limit:
                    break
                if self._dry and not self._in_hand and self._clock.now() > checked_at + 1:
                    checked_at = self._clock.now()
                    if self._full_speed_only or self._is_empty():
                        break
        finally:
            self._finish()
        if error := next(iter(self._errors), self._in_flight.error):
            raise error

    def _is_empty(self) -> bool:
        # Near its limit of messages in flight, SQS answers as if it were empty. Its counts do not.
        unseen = max(0, sum(self._in_flight.dlq.counts()) - len(self._in_flight))
        with self._changed:
            if self._in_hand or self._in_flight.received > self.tally.received:
                return False
        if self.tally.by_others != self._by_others:
            self._by_others, self._last_new_at = self.tally.by_others, self._clock.now()
        self.tally.unseen = unseen
        return not unseen or self._clock.now() > self._last_new_at + _SETTLING

    def _finish(self) -> None:
        self.stop.set()
        with self._changed:
            self._changed.notify_all()
        while thread := next((each for each in self._threads if each.is_alive()), None):
            for lane in list(self._lanes.values()):
                lane.news.set()
            thread.join(_TICK)
            self._in_flight.tend()

    def _start(self, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                work()
            except BaseException as error:
                self._errors.append(error)
                self.stop.set()

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        self._threads.append(thread)

    def _may_receive(self) -> bool:
        coming = self._receiving * BATCH
        return self.stop.is_set() or (
            not (self._dry and coming)
            and self.tally.taken + coming < self._limit
            and self._in_hand + self._in_flight.deleting + coming < _MAX_IN_HAND
            and self._bytes + coming * self._largest < _MAX_BYTES
        )

    def _receive(self) -> None:
        while True:
            with self._changed:
                while not self._may_receive():
                    self._changed.wait(0.25)
                if self.stop.is_set():
                    return
                self._receiving += 1
            messages = self._in_flight.receive()
            self._take(messages or ())
            with self._changed:
                self._receiving -= 1
                self._dry = messages is None

    def _take(self, messages: Sequence[Message]) -> None:
        now, tally, unwanted = self._clock.now(), self.tally, []
        decisions = [self._plan.decide(message, now) for message in messages]
        with self._changed:
            if messages:
                tally.received, tally.unseen, self._last_new_at = tally.received + len(messages), 0, now
            for message, (letter, parsed, selected, reason) in zip(messages, decisions, strict=True):
                if letter.sent > self.began + _CLOCK_SKEW and message.sent_at:
                    # Or letters that fail again and come back would be sent round for ever.
                    self._leave(message.id, tally.left, letter.target, "it arrived after the drain began")
                elif not selected:
                    unwanted.append((message, letter.target, reason))
                elif tally.taken >= self._limit:
                    self._in_flight.leave(message.id)
                elif reason:
                    self._leave(message.id, tally.failed, letter.target, reason)
                else:
                    tally.taken, self._in_hand = tally.taken + 1, self._in_hand + 1
                    self._bytes, self._largest = self._bytes + letter.size, max(self._largest, letter.size)
                    lane = self._lane(self._plan.to or letter.target)
                    lane.arrivals.append(LoadedLetter(letter, parsed))
                    if not lane.news.is_set():
                        lane.news.set()
        if unwanted:
            self._set_aside(unwanted)

    def _set_aside(self, unwanted: Sequence[tuple[Message, str, str]]) -> None:
        safe = {message.id for message in self._park([each[0] for each in unwanted])} if self._park else set()
        self._in_flight.delete(list(safe))
        with self._changed:
            self.tally.parked += len(safe)
            for message, target, reason in unwanted:
                if message.id not in safe:
                    counter = self.tally.failed if self._park else self.tally.left
                    self._leave(
                        message.id, counter, target, "it could not be parked" if self._park else reason
                    )

    def _leave(self, message_id: str, counter: Counter[tuple[str, str]], target: str, reason: str) -> None:
        counter[target, reason] += 1
        self._in_flight.leave(message_id)

    def _lane(self, target: str) -> _Lane:
        if target not in self._lanes:
            self._lanes[target] = lane = _Lane(self._plan)
            self._start(lambda: self._send(target, lane))
        return self._lanes[target]

    def _send(self, target: str, lane: _Lane) -> None:
        config, clock, random = self._plan.config, self._clock, Random()
        target_config = config.for_target(target)
        redelivery = RedeliveryPolicy(config, target_config, random, ignores_manual_mode=self._plan.by_name)
        pacer = Pacer(
            PacerState(), target_config.retry, target_config.rate, random, proven=target in self.proven
        )
        runner = RoundRunner(target, redelivery, self._couriers(target), pacer, clock, lambda *_, **__: None)
        given_up = ""
        while not (self.stop.is_set() or self._in_flight.error):
            lane.news.clear()
            if (
                not given_up
                and pacer.breaker_open
                and clock.now() > max(pacer.pace.failing_since, pacer.pace.succeeded_at) + self._patience
            ):
                given_up = f"the target failed for {units.span(self._patience)} ({runner.last_failure})"
            if reason := given_up or (lane.refusal and f"the target refused us ({lane.refusal.signature})"):
                if self._full_speed_only:
                    break
                lane.load_more(_MAX_IN_HAND)
                changes = [Change(item.letter, item.letter.moved(State.HELD, reason, 0)) for item in lane]
                wait = 1.0
            else:
                plan = runner.plan(lane)
                lane.paced = (
                    pacer.is_limited
                    or bool(target_config.max_backlog)
                    or any(p.request.group for p in plan.to_send)
                )
                if lane.paced and self._full_speed_only:
                    break
                changes = plan.decided + runner.send(plan, lane)
                wait = min(1.0, plan.again_at - clock.now())
                self.tally.trouble[target] = plan.note or (runner.last_failure if pacer.breaker_open else "")
            lane.apply(changes)
            self._settle(change for change in changes if not change.again)
            if not changes:
                (lane.news if wait == 1.0 else self.stop).wait(max(0.0, wait))
        self.stop.set()

    def _settle(self, changes: Iterable[Change]) -> None:
        delivered = []
        with self._changed:
            for change in changes:
                letter = change.after
                assert letter.content
                self._in_hand, self._bytes = self._in_hand - 1, self._bytes - letter.size
                if letter.state is State.DELIVERED:
                    delivered.append(letter.content.message.id)
                else:
                    self._leave(letter.content.message.id, self.tally.failed, letter.target, letter.reason)
            self.tally.delivered += len(delivered)
            self._changed.notify(len(delivered) // BATCH + 1)
        self._in_flight.delete(delivered)
