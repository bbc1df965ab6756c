"""Send a DLQ's letters to their own targets with nothing deployed. Here the queue itself is the ledger:
a message is deleted only after its target has accepted it, or after it is safely set aside."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

from redrive.core.letters.enums import State
from redrive.core.letters.letter import Letter
from redrive.core.letters.message import Message
from redrive.flows.delivery.source import LoadedLetter
from redrive.flows.drain.counts import ByTargetAndReason, DrainCounts
from redrive.flows.drain.in_flight import WAIT_FOR_UNSEEN, InFlightMessages
from redrive.flows.drain.pending import Pending
from redrive.flows.drain.plan import DrainDecision, DrainPlan
from redrive.flows.drain.received_letters import Deferred
from redrive.flows.drain.receives import RECEIVER_THREADS, Receives
from redrive.flows.drain.target_sender import TargetSender
from redrive.flows.ports import TargetClient

ARRIVED_LATER = "it arrived after the drain began"

_TICK = 0.05
_MOST_EXAMPLES = 50


class SetAside(Protocol):
    """A place outside the DLQ for the messages that a drain does not deliver."""

    def store(self, messages: Sequence[Message]) -> Sequence[Message]:
        """Returns those that are now safe to delete."""


class _Undelivered(NamedTuple):
    """A letter that this drain will not send, or not again."""

    message: Message
    target: str
    reason: str
    selected: bool


class Drain:
    """The drain of one DLQ. Receiver threads pass letters to a TargetSender for each target."""

    def __init__(
        self,
        in_flight: InFlightMessages,
        plan: DrainPlan,
        target_clients: Callable[[str], TargetClient],
        *,
        set_aside: SetAside | None = None,
        give_up_after: float = 600,
        pending: Pending | None = None,
    ) -> None:
        self.in_flight, self.plan = in_flight, plan
        self.give_up_after = give_up_after
        self._target_clients = target_clients
        self._set_aside = set_aside
        self._clock = in_flight.clock
        self._limit = plan.selectors.limit or math.inf

        self.stop = in_flight.threads.event()
        self._began = in_flight.dlq.time.opened_at

        self._changed = in_flight.threads.condition()  # Guards all below.
        self.counts = DrainCounts()
        self._oldest: dict[str, tuple[float, Message]] = {}  # By incident, until one has been delivered.
        self._senders: dict[str, TargetSender] = {}
        self._threads: list[threading.Thread] = []
        self._errors: list[BaseException] = []
        self._pending = pending or Pending()
        self._unfinished = 0  # Letters that are taken, and neither delivered nor given up.
        self._recalled: set[str] = set()
        self._distributed = 0
        self._receives = Receives()
        self._last_progress_at = self._clock.now()
        in_flight.on_deleted = self._wake_a_receiver

    @property
    def examples(self) -> list[Message]:
        """If it has delivered nothing, the oldest message of each of the first incidents."""
        return [message for _, message in self._oldest.values()]

    def run(self, already_received: Sequence[Message], on_progress: Callable[[DrainCounts], None]) -> None:
        """`on_progress` is called many times a second."""
        if self.in_flight.error:
            raise self.in_flight.error  # What was received may no longer be ours alone.
        # A letter that comes back must be stamped later than `_began`, however soon it does.
        self._clock.sleep(min(1, max(0, self._began - self._clock.now())))
        try:
            self._distribute(already_received, calls=1)
            for _ in range(RECEIVER_THREADS):
                self._start_thread(self._receive_until_stopped)
            self._wait_until_done(on_progress)
        finally:
            self._stop_threads()
        if self._errors:
            raise self._errors[0]
        if self.in_flight.error:
            raise self.in_flight.error

    # What its senders ask of it. `SenderOwner` explains each.

    @property
    def may_send(self) -> bool:
        return not (self.stop.is_set() or self.in_flight.error)

    @property
    def sets_aside(self) -> bool:
        return self._set_aside is not None

    @property
    def has_received_all(self) -> bool:
        return self._receives.find_nothing_new or self.counts.taken >= self._limit

    @property
    def is_crowded(self) -> bool:
        return self._pending.is_crowded

    @property
    def has_room_to_recall(self) -> bool:
        return self._pending.has_room_to_recall(len(self.in_flight.undeleted))

    @cached_property
    def queue_size(self) -> int:
        return self.in_flight.dlq.counts().total

    @property
    def target_count(self) -> int:
        return len(self._senders)

    @property
    def share(self) -> int:
        return self._pending.share(self.target_count)

    def record(self, letters: Sequence[Letter]) -> None:
        delivered = [letter for letter in letters if letter.state is State.DELIVERED]
        self.record_accepted(delivered, handed_over=sum(bool(letter.handed_over_as) for letter in delivered))
        others = [letter for letter in letters if letter.state is not State.DELIVERED]
        self._set_aside_or_leave(
            [_Undelivered(_message_of(each), each.target, each.reason, selected=True) for each in others]
        )
        self._finish(others)

    def record_accepted(self, letters: Sequence[Letter], handed_over: int = 0) -> None:
        if not letters:
            return
        message_ids = [_message_of(letter).id for letter in letters]
        if self.plan.copy_id:
            for message_id in message_ids:
                self.in_flight.leave(message_id)  # While it is in flight, it is never taken for a new one.
        else:
            self.in_flight.delete(message_ids)
        with self._changed:
            self.counts.delivered += len(letters) - handed_over
            self.counts.handed_over += handed_over
        self._finish(letters)

    def defer(self, letter: Letter) -> None:
        with self._changed:
            self._pending.remove([letter.size])

    def recall(self, letters: Sequence[Deferred]) -> None:
        message_ids = [each.message_id for each in letters]
        with self._changed:
            self._recalled.update(message_ids)
        self.in_flight.release(message_ids)

    def forget(self, letter: Deferred) -> bool:
        with self._changed:
            if letter.message_id not in self._recalled:
                return False
            self._recalled.remove(letter.message_id)
            self._unfinished -= 1
            self.counts.taken -= 1
            self.counts.received -= 1
            return True

    def leave_deferred(self, letters: Sequence[Deferred]) -> None:
        with self._changed:
            self._unfinished -= len(letters)
            for each in letters:
                self._leave(each.message_id, self.counts.failed, each.letter.target, each.letter.reason)

    def _finish(self, letters: Sequence[Letter]) -> None:
        if not letters:
            return
        with self._changed:
            self._unfinished -= len(letters)
            self._last_progress_at = self._clock.now()
            self._pending.remove([letter.size for letter in letters])
            self._changed.notify()

    def _wait_until_done(self, on_progress: Callable[[DrainCounts], None]) -> None:
        checked_at = 0.0
        while not (self.in_flight.error or self.stop.wait(_TICK)):
            self.in_flight.keep_hidden()
            self.counts.target_problems = {
                target: sender.problem for target, sender in list(self._senders.items()) if sender.problem
            }
            on_progress(self.counts)
            with self._changed:
                if self._receives_to_start():
                    self._changed.notify()
            if self._unfinished or not self.has_received_all:
                continue
            if self.counts.taken >= self._limit:
                return
            if self._clock.now() > checked_at + 1:
                checked_at = self._clock.now()
                if self._queue_is_empty():
                    return

    def _queue_is_empty(self) -> bool:
        # Near its limit of messages in flight, SQS answers as if it were empty. Its counts do not.
        counted = self.in_flight.dlq.counts().total
        with self._changed:
            if self._unfinished or self.in_flight.received > self._distributed:
                return False
            self.counts.unseen = max(0, counted - len(self.in_flight))
        return not self.counts.unseen or self._clock.now() > self._last_progress_at + WAIT_FOR_UNSEEN

    def _start_thread(self, work: Callable[[], None]) -> None:
        """When any thread ends, for whatever reason, the drain stops."""

        def run() -> None:
            try:
                work()
            except BaseException as error:
                self._errors.append(error)
            self.stop.set()

        self._threads.append(self.in_flight.threads.start(run))

    def _stop_threads(self) -> None:
        self.stop.set()
        with self._changed:
            self._changed.notify_all()
        while thread := next((each for each in self._threads if each.is_alive()), None):
            for sender in list(self._senders.values()):
                sender.wake()
            thread.join(_TICK)
            self.in_flight.keep_hidden()

    def _receive_until_stopped(self) -> None:
        while True:
            with self._changed:
                while not (self.stop.is_set() or (calls := self._receives_to_start())):
                    self._changed.wait()
                if self.stop.is_set():
                    return
                self._receives.under_way += calls
                if self._receives_to_start():
                    self._changed.notify()
            self._distribute(self.in_flight.receive(calls) or (), calls)
            with self._changed:
                self._receives.under_way -= calls

    def _wake_a_receiver(self) -> None:
        with self._changed:
            self._changed.notify()

    def _receives_to_start(self) -> int:
        room = min(self._limit - self.counts.taken, self._pending.room(len(self.in_flight.undeleted)))
        return self._receives.to_start(room, len(self._recalled))

    def _distribute(self, messages: Sequence[Message], calls: int) -> None:
        """Pass each message to its target's sender, set it aside, or leave it in the queue."""
        now, counts = self._clock.now(), self.counts
        decisions = [self.plan.decide(message, now) for message in messages]
        undelivered: list[_Undelivered] = []
        to_send: list[DrainDecision] = []
        new = 0
        with self._changed:
            for message, decision in zip(messages, decisions, strict=True):
                target = decision.letter.target
                if message.id in self._recalled:
                    self._recalled.remove(message.id)
                    to_send.append(decision)
                    continue
                counts.received += 1
                if message.sent_at and message.sent_at > self._began:
                    # Or letters that fail again and come back would be sent round for ever.
                    self._leave(message.id, counts.left, target, ARRIVED_LATER)
                    continue
                new += 1
                if not counts.delivered:
                    self._keep_if_oldest(decision.letter, message)
                if decision.selected and counts.taken >= self._limit:
                    self.in_flight.leave(message.id)
                elif decision.reason:
                    undelivered.append(_Undelivered(message, target, decision.reason, decision.selected))
                else:
                    counts.taken += 1
                    self._unfinished += 1
                    to_send.append(decision)
            self._pass_to_senders(to_send)
            if new:
                counts.unseen, self._last_progress_at = 0, now
            self._receives.note_replies(calls, new, sum(message.size for message in messages))
        self._set_aside_or_leave(undelivered)
        with self._changed:
            self._distributed += len(messages)

    def _keep_if_oldest(self, letter: Letter, message: Message) -> None:
        kept = self._oldest.get(letter.incident)
        if letter.since < kept[0] if kept else len(self._oldest) < _MOST_EXAMPLES:
            self._oldest[letter.incident] = letter.since, message

    def _pass_to_senders(self, decisions: Sequence[DrainDecision]) -> None:
        self._pending.add([each.letter.size for each in decisions])
        by_target: dict[str, list[LoadedLetter]] = defaultdict(list)
        for each in decisions:
            by_target[self.plan.to or each.letter.target].append(LoadedLetter(each.letter, each.parsed))
        for target, letters in by_target.items():
            self._sender_for(target).add(letters)

    def _sender_for(self, target: str) -> TargetSender:
        if target not in self._senders:
            sender = self._senders[target] = TargetSender(target, self, self._clock, self.in_flight.threads)
            self._start_thread(lambda: sender.run(self._target_clients(target)))
        return self._senders[target]

    def _set_aside_or_leave(self, letters: Sequence[_Undelivered]) -> None:
        if not letters:
            return
        counts = self.counts
        stored = self._set_aside.store([each.message for each in letters]) if self._set_aside else ()
        stored_ids = {message.id for message in stored}
        self.in_flight.delete([message.id for message in stored])
        with self._changed:
            counts.set_aside += len(stored_ids)
            for message, target, reason, selected in letters:
                if message.id in stored_ids:
                    if selected:
                        counts.failed_and_set_aside[target, reason] += 1
                elif self._set_aside:
                    self._leave(message.id, counts.failed, target, "it could not be parked")
                else:
                    self._leave(message.id, counts.failed if selected else counts.left, target, reason)

    def _leave(self, message_id: str, counter: ByTargetAndReason, target: str, reason: str) -> None:
        counter[target, reason] += 1
        self.in_flight.leave(message_id)


def _message_of(letter: Letter) -> Message:
    assert letter.content
    return letter.content.message
