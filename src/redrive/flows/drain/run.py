"""Send a DLQ's letters to their own targets with nothing deployed. Here the queue itself is the ledger:
a message is deleted only after its target has accepted it, or after it is safely set aside."""

import math
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Protocol

from redrive.core.letters.enums import State
from redrive.core.letters.letter import Letter
from redrive.core.letters.message import Message
from redrive.flows.delivery.source import LoadedLetter
from redrive.flows.drain.counts import ByTargetAndReason, DrainCounts
from redrive.flows.drain.in_flight import BATCH, LONGEST_WHILE_SENDING, InFlightMessages
from redrive.flows.drain.plan import DrainDecision, DrainPlan
from redrive.flows.drain.target_sender import TargetSender
from redrive.flows.ports import Clock, TargetClient

_RECEIVER_THREADS = 32
_MAX_PENDING_LETTERS = 1200
_MAX_PENDING_BYTES = 48 << 20
_DELIVERIES_TO_PROVE_HEALTH = 30
_TICK = 0.05
_CLOCK_SKEW = 5.0
# Long enough for SQS's counts to catch up, and for what a killed run was hiding to come back.
_WAIT_FOR_UNSEEN = LONGEST_WHILE_SENDING + 10


class SetAside(Protocol):
    """A place outside the DLQ for the messages that a drain does not select."""

    def store(self, messages: Sequence[Message]) -> Sequence[Message]:
        """Returns those that are now safe to delete."""


class Drain:
    """One process's drain of one DLQ. Receiver threads pass letters to a TargetSender for each target.

    A letter is pending from when it is passed to a sender until it is delivered or given up.
    """

    def __init__(
        self,
        in_flight: InFlightMessages,
        plan: DrainPlan,
        target_clients: Callable[[str], TargetClient],
        *,
        set_aside: SetAside | None = None,
        give_up_after: float = 600,
        full_speed_only: bool = False,
        clock: Clock | None = None,
    ) -> None:
        """With `full_speed_only` it stops once a receive finds nothing, or anything limits a target."""
        self._in_flight = in_flight
        self._plan = plan
        self._target_clients = target_clients
        self._set_aside = set_aside
        self._give_up_after = give_up_after
        self._full_speed_only = full_speed_only
        self._clock = clock or Clock()
        self._limit = plan.selectors.limit or math.inf

        self.stop = threading.Event()
        self.began = self._clock.now() + in_flight.dlq.clock_ahead  # By the queue's clock.
        self.healthy_targets: Collection[str] = ()  # As another process has found them.

        self._changed = threading.Condition()  # Guards all below.
        self.counts = DrainCounts()
        self._senders: dict[str, TargetSender] = {}
        self._threads: list[threading.Thread] = []
        self._errors: list[BaseException] = []
        self._pending_letters = 0
        self._pending_bytes = 0
        self._largest_letter = 0
        self._receives_under_way = 0
        self._last_receive_was_empty = False
        self._last_progress_at = self._clock.now()
        self._last_delivered_by_workers = 0

    @property
    def targets_at_full_speed(self) -> list[str]:
        """The targets so far, or none if anything limits one of them."""
        senders = dict(self._senders)
        if self.counts.delivered < _DELIVERIES_TO_PROVE_HEALTH:
            return []
        return [] if any(sender.is_limited for sender in senders.values()) else list(senders)

    def run(self, already_received: Sequence[Message], on_progress: Callable[[DrainCounts], None]) -> None:
        """`on_progress` is called many times a second."""
        if self._in_flight.error:
            raise self._in_flight.error  # What was received may no longer be ours alone.
        try:
            self._distribute(already_received)
            for _ in range(_RECEIVER_THREADS):
                self._start_thread(self._receive_until_stopped)
            self._wait_until_done(on_progress)
        finally:
            self._stop_threads()
        if self._errors:
            raise self._errors[0]
        if self._in_flight.error:
            raise self._in_flight.error

    def _wait_until_done(self, on_progress: Callable[[DrainCounts], None]) -> None:
        checked_at = 0.0
        while not (self._in_flight.error or self.stop.wait(_TICK)):
            self._in_flight.keep_hidden()
            self.counts.target_problems = {
                target: sender.problem for target, sender in list(self._senders.items()) if sender.problem
            }
            on_progress(self.counts)
            if self._pending_letters:
                continue
            if self.counts.taken >= self._limit:
                return
            if self._last_receive_was_empty and self._clock.now() > checked_at + 1:
                checked_at = self._clock.now()
                if self._full_speed_only or self._queue_is_empty():
                    return

    def _queue_is_empty(self) -> bool:
        # Near its limit of messages in flight, SQS answers as if it were empty. Its counts do not.
        unseen = max(0, self._in_flight.dlq.counts().total - len(self._in_flight))
        with self._changed:
            some_not_distributed = self._in_flight.received > self.counts.received
            if self._pending_letters or some_not_distributed:
                return False
        if self.counts.delivered_by_workers != self._last_delivered_by_workers:
            self._last_delivered_by_workers = self.counts.delivered_by_workers
            self._last_progress_at = self._clock.now()
        self.counts.unseen = unseen
        return not unseen or self._clock.now() > self._last_progress_at + _WAIT_FOR_UNSEEN

    def _start_thread(self, work: Callable[[], None]) -> None:
        """When any thread ends, for whatever reason, the drain stops."""

        def run() -> None:
            try:
                work()
            except BaseException as error:
                self._errors.append(error)
            self.stop.set()

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        self._threads.append(thread)

    def _stop_threads(self) -> None:
        self.stop.set()
        with self._changed:
            self._changed.notify_all()
        while thread := next((each for each in self._threads if each.is_alive()), None):
            for sender in list(self._senders.values()):
                sender.wake()
            thread.join(_TICK)
            self._in_flight.keep_hidden()

    def _receive_until_stopped(self) -> None:
        while True:
            with self._changed:
                while not (self.stop.is_set() or self._has_room_to_receive()):
                    self._changed.wait(0.25)
                if self.stop.is_set():
                    return
                self._receives_under_way += 1
            messages = self._in_flight.receive()
            self._distribute(messages or ())
            with self._changed:
                self._receives_under_way -= 1
                self._last_receive_was_empty = messages is None

    def _has_room_to_receive(self) -> bool:
        if self._last_receive_was_empty and self._receives_under_way:
            return False  # One thread is enough to poll an empty queue.
        expected = self._receives_under_way * BATCH
        return (
            self.counts.taken + expected < self._limit
            and self._pending_letters + self._in_flight.deleting + expected < _MAX_PENDING_LETTERS
            and self._pending_bytes + expected * self._largest_letter < _MAX_PENDING_BYTES
        )

    def _distribute(self, messages: Sequence[Message]) -> None:
        """Pass each message to its target's sender, set it aside, or leave it in the queue."""
        if not messages:
            return
        now, counts = self._clock.now(), self.counts
        decisions = [self._plan.decide(message, now) for message in messages]
        to_set_aside: list[tuple[Message, str]] = []
        with self._changed:
            counts.received += len(messages)
            counts.unseen = 0
            self._last_progress_at = now
            for message, decision in zip(messages, decisions, strict=True):
                target = decision.letter.target
                if message.sent_at and decision.letter.sent > self.began + _CLOCK_SKEW:
                    # Or letters that fail again and come back would be sent round for ever.
                    self._leave(message.id, counts.left, target, "it arrived after the drain began")
                elif not decision.selected and self._set_aside:
                    to_set_aside.append((message, target))
                elif not decision.selected:
                    self._leave(message.id, counts.left, target, decision.reason)
                elif counts.taken >= self._limit:
                    self._in_flight.leave(message.id)
                elif decision.reason:
                    self._leave(message.id, counts.failed, target, decision.reason)
                else:
                    self._take(decision)
        if self._set_aside and to_set_aside:
            self._move_to(self._set_aside, to_set_aside)

    def _take(self, decision: DrainDecision) -> None:
        letter = decision.letter
        self.counts.taken += 1
        self._pending_letters += 1
        self._pending_bytes += letter.size
        self._largest_letter = max(self._largest_letter, letter.size)
        self._sender_for(self._plan.to or letter.target).add(LoadedLetter(letter, decision.parsed))

    def _move_to(self, set_aside: SetAside, messages_and_targets: Sequence[tuple[Message, str]]) -> None:
        stored = {message.id for message in set_aside.store([message for message, _ in messages_and_targets])}
        self._in_flight.delete(list(stored))
        with self._changed:
            self.counts.set_aside += len(stored)
            for message, target in messages_and_targets:
                if message.id not in stored:
                    self._leave(message.id, self.counts.failed, target, "it could not be parked")

    def _leave(self, message_id: str, counter: ByTargetAndReason, target: str, reason: str) -> None:
        counter[target, reason] += 1
        self._in_flight.leave(message_id)

    def _sender_for(self, target: str) -> TargetSender:
        if target not in self._senders:
            sender = self._senders[target] = TargetSender(
                target,
                self._plan,
                self._clock,
                self.stop,
                give_up_after=self._give_up_after,
                full_speed_only=self._full_speed_only,
                known_healthy=target in self.healthy_targets,
            )
            self._start_thread(lambda: sender.run(self._target_clients(target), self._may_send, self._record))
        return self._senders[target]

    def _may_send(self) -> bool:
        return not (self.stop.is_set() or self._in_flight.error)

    def _record(self, no_longer_pending: Iterable[Letter]) -> None:
        """Delete the messages of the letters that were delivered, and leave the others in the queue."""
        delivered, handed_over = [], 0
        with self._changed:
            for letter in no_longer_pending:
                assert letter.content
                self._pending_letters -= 1
                self._pending_bytes -= letter.size
                if letter.state is State.DELIVERED:
                    delivered.append(letter.content.message.id)
                    if letter.handed_over_as:
                        handed_over += 1
                else:
                    self._leave(letter.content.message.id, self.counts.failed, letter.target, letter.reason)
            self.counts.delivered += len(delivered) - handed_over
            self.counts.handed_over += handed_over
            self._changed.notify(len(delivered) // BATCH + 1)
        self._in_flight.delete(delivered)
