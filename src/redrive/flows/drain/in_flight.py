"""Keeps hidden the messages that have been received from a DLQ and not yet deleted."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

from redrive.core.errors import RedriveError
from redrive.core.letters.message import Message
from redrive.flows.drain.threads import Threads
from redrive.flows.ports import Clock

T = TypeVar("T")

BATCH = 10
VISIBILITY = 30  # Short, so that after a kill the next run soon sees them again.
# Long enough for SQS's counts to catch up, and for what a killed run was hiding to come back.
WAIT_FOR_UNSEEN = 70
MOST_IN_FLIGHT = 120_000  # SQS hides about this many of a queue's messages, and then gives out no more.

_THREADS = 16
_DELETES_TOGETHER = 25
_LONGEST_WHILE_SENDING = 60
_LONGEST_WHILE_LEFT = 900
_EXTEND_WITHIN = 12  # Seconds before a message would become visible.
_EXTENSION_TRIES = 5  # A second apart, and so all made while it is still hidden.
_DELETED_IDS_KEPT = 10_000


class QueueCounts(NamedTuple):
    """How many messages SQS says that a queue has."""

    visible: int
    hidden: int

    @property
    def total(self) -> int:
        return self.visible + self.hidden


class QueueTime(NamedTuple):
    """What is known of the queue's clock, which stamps its messages."""

    ahead: float  # Of ours, in seconds, at the least. It is negative if ours is ahead.
    opened_at: float  # When the queue was opened, by its own clock.

    @classmethod
    def from_reply(cls, date: float | None, now: float) -> "QueueTime":
        """`date` is a reply's Date header, which is rounded down to a second."""
        if date is None:
            return cls(0, now)
        return cls(date - now, now if date <= now < date + 1 else date + 1)


class DlqClient(Protocol):
    """The calls that peek and drain make on their queue."""

    arn: str
    time: QueueTime

    def counts(self) -> QueueCounts:
        """Approximate, and up to a minute behind."""

    def receive(self, visibility: int) -> list[tuple[Message, str]]:
        """Up to ten messages, each with its receipt handle. It waits a moment for the first."""

    def receive_together(self, visibility: int, calls: int) -> list[tuple[Message, str]]:
        """The messages of several calls. None waits or is tried again, so an empty result proves nothing."""

    def delete(self, handles: Sequence[str]) -> None:
        """Raises unless every one is deleted."""

    def delete_together(self, batches: Sequence[Sequence[str]]) -> set[str]:
        """One attempt at each batch. Returns the handles that are known to be deleted."""

    def change_visibility(self, handles: Sequence[str], seconds: int) -> dict[str, str]:
        """Returns the error code of each handle that could not be changed."""


@dataclass(slots=True)
class _HiddenMessage:
    """The receipt handle and visibility timeout of one message in flight."""

    id: str
    handle: str
    received_at: float
    extend_at: float
    is_left: bool = False  # It will not be sent.
    failed_extensions: int = 0  # In a row.

    def next_timeout(self, now: float) -> int:
        """Over twice its time in flight, so that a hundred thousand that are left cost few calls."""
        seconds = 2 * VISIBILITY
        while seconds <= 2 * (now - self.received_at):
            seconds *= 2
        return min(seconds, _LONGEST_WHILE_LEFT if self.is_left else _LONGEST_WHILE_SENDING)


class InFlightMessages:
    """Receives messages, extends their visibility timeouts, and then deletes them or makes them visible.

    Deletes and extensions run in the background. If one fails, `error` is set, and sending must stop:
    each further letter could be sent a second time.
    """

    def __init__(self, dlq: DlqClient, clock: Clock, threads: Threads) -> None:
        self.dlq, self.threads = dlq, threads
        self.clock = Clock(lambda: clock.now() + dlq.time.ahead, clock.sleep)  # The queue's.
        self._now = clock.now
        self._lock = threads.condition()
        self._hidden: dict[str, _HiddenMessage] = {}
        self._deleted_lately: set[str] = set()
        self._deleted_earlier: set[str] = set()
        self._to_delete: list[tuple[str, str]] = []  # Ids and handles.
        self._pool = threads.pool(_THREADS)
        self._calls_under_way = 0
        self._scanned_at = 0.0
        self._has_tried_a_delete = False
        self.received = 0
        self.undeleted: set[str] = set()  # The ids of those that are done with, until SQS has deleted them.
        self.on_deleted: Callable[[], None] = lambda: None
        self.error: BaseException | None = None

    def __len__(self) -> int:
        return len(self._hidden)

    def receive(self, calls: int = 1) -> list[Message] | None:
        """The messages that are new to us; None if the queue gave nothing."""
        asked_at = self._now()
        if calls == 1:
            received = self.dlq.receive(VISIBILITY)
        else:
            received = self.dlq.receive_together(VISIBILITY, calls)
        if not received:
            return None
        extend_at = asked_at + VISIBILITY - _EXTEND_WITHIN
        new = []
        with self._lock:
            # SQS may hand a message out twice, and then only the later handle deletes it.
            for message, handle in received:
                if self._is_done_with(message.id):
                    self._to_delete.append((message.id, handle))
                    self.undeleted.add(message.id)
                elif hidden := self._hidden.get(message.id):
                    hidden.handle = handle
                    hidden.extend_at = extend_at
                else:
                    self._hidden[message.id] = _HiddenMessage(message.id, handle, asked_at, extend_at)
                    new.append(message)
            self.received += len(new)
        return new

    def leave(self, message_id: str) -> None:
        """It stays hidden to the end, or it would be received again and again."""
        self._hidden[message_id].is_left = True

    def release(self, message_ids: Sequence[str]) -> None:
        """Make them visible, so that they are received again as new. Failing that, their timeouts end."""
        with self._lock:
            handles = [self._hidden.pop(message_id).handle for message_id in message_ids]
        for batch in _batches(handles):
            self._in_background(partial(self._make_visible, batch))

    def delete(self, message_ids: Sequence[str]) -> None:
        with self._lock:
            self.undeleted.update(message_ids)
            self._to_delete += [
                (message_id, self._hidden.pop(message_id).handle) for message_id in message_ids
            ]
            if len(self._deleted_lately) > _DELETED_IDS_KEPT:
                self._deleted_earlier, self._deleted_lately = self._deleted_lately, set()
            self._deleted_lately.update(message_ids)
        self._start_deletes(full_batches_only=self._has_tried_a_delete)
        if message_ids and not self._has_tried_a_delete:
            # An operator who may send but not delete should learn it from one letter, not thousands.
            self._has_tried_a_delete = True
            self._wait_for_calls()

    def keep_hidden(self) -> None:
        """Extend the timeouts that are about to end, and start any deletes. Call it at least each second."""
        self._start_deletes(full_batches_only=False)
        now = self._now()
        if now < self._scanned_at + 1:
            return
        self._scanned_at = now
        by_timeout: dict[int, list[_HiddenMessage]] = defaultdict(list)
        with self._lock:
            for hidden in self._hidden.values():
                if hidden.extend_at < now:
                    seconds = hidden.next_timeout(now)
                    hidden.extend_at = now + seconds - _EXTEND_WITHIN
                    by_timeout[seconds].append(hidden)
        for seconds, messages in by_timeout.items():
            for batch in _batches(messages):
                self._in_background(partial(self._extend, batch, seconds))

    def close(self) -> int:
        """Finish the deletes, and make all else visible. Returns how many stay hidden for a while."""
        self._start_deletes(full_batches_only=False)
        self._wait_for_calls()  # A late extension would hide a message again.
        batches = _batches([hidden.handle for hidden in self._hidden.values()])
        with self._pool:
            return sum(self._pool.map(self._make_visible, batches))

    def _is_done_with(self, message_id: str) -> bool:
        return (
            message_id in self._deleted_lately
            or message_id in self._deleted_earlier
            or message_id in self.undeleted
        )

    def _make_visible(self, handles: Sequence[str]) -> int:
        """Returns how many stay hidden."""
        try:
            return len(self.dlq.change_visibility(handles, 0))
        except Exception:
            return len(handles)

    def _extend(self, messages: Sequence[_HiddenMessage], seconds: int) -> None:
        by_handle = {hidden.handle: hidden for hidden in messages}
        error_codes = self.dlq.change_visibility(list(by_handle), seconds)
        with self._lock:
            for handle, hidden in by_handle.items():
                # One that has since been deleted, received again or left cannot be sent twice.
                matters = hidden.id in self._hidden and hidden.handle == handle and not hidden.is_left
                if matters and handle in error_codes:
                    self._extension_failed(hidden, error_codes[handle])
                else:
                    hidden.failed_extensions = 0

    def _extension_failed(self, hidden: _HiddenMessage, code: str) -> None:
        hidden.failed_extensions += 1
        if hidden.failed_extensions < _EXTENSION_TRIES:
            hidden.extend_at = 0
        elif not self.error:
            self.error = RedriveError(
                f"SQS would not keep a message hidden ({code}), so it could have been sent twice. "
                "Stop any other reader of the queue, and run the command again."
            )

    def _start_deletes(self, *, full_batches_only: bool) -> None:
        with self._lock:
            count = len(self._to_delete)
            if full_batches_only:
                count -= count % BATCH
            messages = self._to_delete[:count]
            del self._to_delete[:count]
        if messages:
            self._in_background(partial(self._delete_all, messages))

    def _delete_all(self, messages: Sequence[tuple[str, str]]) -> None:
        for some in _batches(messages, _DELETES_TOGETHER * BATCH):
            deleted = self.dlq.delete_together(list(_batches([handle for _, handle in some])))
            done = [message_id for message_id, handle in some if handle in deleted]
            failed = [(message_id, handle) for message_id, handle in some if handle not in deleted]
            with self._lock:
                self.undeleted.difference_update(done)
            self.on_deleted()
            for batch in _batches(failed):
                self._in_background(partial(self._delete_with_retries, batch))

    def _delete_with_retries(self, messages: Sequence[tuple[str, str]]) -> None:
        self.dlq.delete([handle for _, handle in messages])
        with self._lock:
            self.undeleted.difference_update(message_id for message_id, _ in messages)

    def _in_background(self, call: Callable[[], object]) -> None:
        def run() -> None:
            try:
                call()
            except Exception as error:
                self.error = self.error or error
            finally:
                with self._lock:
                    self._calls_under_way -= 1
                    self._lock.notify_all()

        with self._lock:
            self._calls_under_way += 1
        self._pool.submit(run)

    def _wait_for_calls(self) -> None:
        with self._lock:
            while self._calls_under_way:
                self._lock.wait()


def _batches(items: Sequence[T], size: int = BATCH) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
