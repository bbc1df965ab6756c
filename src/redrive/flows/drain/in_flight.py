"""Keeps hidden the messages that have been received from a DLQ and not yet deleted."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

from redrive.core.errors import RedriveError
from redrive.core.letters.message import Message
from redrive.flows.ports import Clock

T = TypeVar("T")

BATCH = 10
VISIBILITY = 30  # Short, so that after a kill the next run soon sees them again.
LONGEST_WHILE_SENDING = 60

_LONGEST_WHILE_LEFT = 900
_EXTEND_WITHIN = 12  # Seconds before a message would become visible.
_EXTENSION_TRIES = 3  # A second apart, and so all made while it is still hidden.
_DELETED_IDS_KEPT = 10_000


class QueueCounts(NamedTuple):
    """How many messages SQS says that a queue has."""

    visible: int
    hidden: int

    @property
    def total(self) -> int:
        return self.visible + self.hidden


class DlqClient(Protocol):
    """The calls that peek and drain make on their queue."""

    arn: str
    clock_ahead: float  # By how many seconds its clock, which stamps the messages, is ahead of ours.

    def counts(self) -> QueueCounts:
        """Approximate, and up to a minute behind."""

    def receive(self, visibility: int) -> list[tuple[Message, str]]:
        """Up to ten messages, each with its receipt handle. It waits a moment for the first."""

    def delete(self, handles: Sequence[str]) -> None:
        """Raises unless every one is deleted."""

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
        return min(seconds, _LONGEST_WHILE_LEFT if self.is_left else LONGEST_WHILE_SENDING)


class InFlightMessages:
    """Receives messages, extends their visibility timeouts, and then deletes them or makes them visible.

    Deletes and extensions run in the background. If one fails, `error` is set, and sending must stop:
    each further letter could be sent a second time.
    """

    def __init__(self, dlq: DlqClient, clock: Clock) -> None:
        self.dlq = dlq
        self._now = clock.now
        self._lock = threading.Lock()
        self._hidden: dict[str, _HiddenMessage] = {}
        self._deleted_ids: OrderedDict[str, None] = OrderedDict()
        self._handles_to_delete: list[str] = []
        self._pool = ThreadPoolExecutor(32, thread_name_prefix="in-flight")
        self._calls_under_way: set[Future[None]] = set()
        self._scanned_at = 0.0
        self._has_tried_a_delete = False
        self.received = 0
        self.deleting = 0  # Messages that are done with, and not yet known to be deleted.
        self.error: BaseException | None = None

    def __len__(self) -> int:
        return len(self._hidden)

    def receive(self) -> list[Message] | None:
        """The messages that are new to us; None if the queue gave nothing."""
        asked_at = self._now()
        if not (received := self.dlq.receive(VISIBILITY)):
            return None
        extend_at = asked_at + VISIBILITY - _EXTEND_WITHIN
        new = []
        with self._lock:
            # SQS may hand a message out twice, and then only the later handle deletes it.
            for message, handle in received:
                if message.id in self._deleted_ids:
                    self._handles_to_delete.append(handle)
                    self.deleting += 1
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

    def delete(self, message_ids: Sequence[str]) -> None:
        with self._lock:
            self.deleting += len(message_ids)
            for message_id in message_ids:
                self._handles_to_delete.append(self._hidden.pop(message_id).handle)
                self._deleted_ids[message_id] = None
            while len(self._deleted_ids) > _DELETED_IDS_KEPT:
                self._deleted_ids.popitem(last=False)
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
                self._track(self._pool.submit(self._extend, batch, seconds))

    def close(self) -> int:
        """Finish the deletes, and make all else visible. Returns how many stay hidden for a while."""
        self._start_deletes(full_batches_only=False)
        self._wait_for_calls()  # A late extension would hide a message again.
        batches = _batches([hidden.handle for hidden in self._hidden.values()])
        with self._pool:
            return sum(self._pool.map(self._make_visible, batches))

    def _make_visible(self, handles: Sequence[str]) -> int:
        """Returns how many stay hidden."""
        try:
            return len(self.dlq.change_visibility(handles, 0))
        except Exception:
            return len(handles)

    def _extend(self, messages: Sequence[_HiddenMessage], seconds: int) -> None:
        by_handle = {hidden.handle: hidden for hidden in messages}
        try:
            error_codes = self.dlq.change_visibility(list(by_handle), seconds)
        except Exception as error:
            self.error = self.error or error
            return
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
            count = len(self._handles_to_delete)
            if full_batches_only:
                count -= count % BATCH
            handles = self._handles_to_delete[:count]
            del self._handles_to_delete[:count]
        for batch in _batches(handles):
            self._track(self._pool.submit(self._delete, batch))

    def _delete(self, handles: Sequence[str]) -> None:
        try:
            self.dlq.delete(handles)
        except Exception as error:
            self.error = self.error or error
            return
        with self._lock:
            self.deleting -= len(handles)

    def _track(self, call: Future[None]) -> None:
        self._calls_under_way.add(call)
        call.add_done_callback(self._calls_under_way.discard)

    def _wait_for_calls(self) -> None:
        wait(list(self._calls_under_way))


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))
