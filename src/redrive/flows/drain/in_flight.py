"""Messages that have been received from a DLQ and not yet deleted: kept hidden, and at the end let go."""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from redrive.core.letters.message import Message
from redrive.flows.ports import Clock

BATCH = 10
VISIBILITY = 30  # Short, so that after a kill the next run soon sees them again.
LONGEST_WHILE_SENDING = 60

_LONGEST_WHILE_LEFT = 900
_MARGIN = 12
_REMEMBERED = 10_000


class Counts(NamedTuple):
    visible: int
    hidden: int


class Dlq(Protocol):
    arn: str
    clock_ahead: float  # By how many seconds its clock, which stamps the messages, is ahead of ours.

    def counts(self) -> Counts:
        """Approximate, and up to a minute behind."""

    def receive(self, visibility: int) -> list[tuple[Message, str]]:
        """Up to ten messages, each with its receipt handle. It waits a moment for the first."""

    def delete(self, handles: Sequence[str]) -> None:
        """Raises unless every one is deleted."""

    def hide(self, handles: Sequence[str], seconds: int) -> int:
        """Returns how many could not be changed."""


@dataclass(slots=True)
class _Hold:
    handle: str
    since: float
    until: float
    longest: int = LONGEST_WHILE_SENDING


class InFlightMessages:
    def __init__(self, dlq: Dlq, clock: Clock) -> None:
        self.dlq, self._now = dlq, clock.now
        self._lock = threading.Lock()
        self._held: dict[str, _Hold] = {}
        self._done: OrderedDict[str, None] = OrderedDict()
        self._to_delete: list[str] = []
        self._calls = ThreadPoolExecutor(32, thread_name_prefix="holding")
        self._under_way: set[Future[object]] = set()
        self._scanned_at, self._proven = 0.0, False
        self.received = 0
        self.deleting = 0  # Messages that are done with, and not yet known to be deleted.
        self.error: BaseException | None = None

    def __len__(self) -> int:
        return len(self._held)

    def receive(self) -> list[Message] | None:
        """The messages that are new to us; None if the queue gave nothing."""
        asked_at, new = self._now(), []
        if not (received := self.dlq.receive(VISIBILITY)):
            return None
        with self._lock:
            # SQS may hand a message out twice, and then only the later handle deletes it.
            for message, handle in received:
                if message.id in self._done:
                    self._to_delete.append(handle)
                    self.deleting += 1
                elif hold := self._held.get(message.id):
                    hold.handle, hold.until = handle, asked_at + VISIBILITY
                else:
                    self._held[message.id] = _Hold(handle, asked_at, asked_at + VISIBILITY)
                    new.append(message)
            self.received += len(new)
        return new

    def leave(self, message_id: str) -> None:
        """It stays hidden to the end, or it would be received again and again."""
        self._held[message_id].longest = _LONGEST_WHILE_LEFT

    def delete(self, message_ids: Sequence[str]) -> None:
        with self._lock:
            self.deleting += len(message_ids)
            for message_id in message_ids:
                self._to_delete.append(self._held.pop(message_id).handle)
                self._done[message_id] = None
            while len(self._done) > _REMEMBERED:
                self._done.popitem(last=False)
        self._send_deletes(whole_batches=self._proven)
        if not self._proven and message_ids:
            # An operator who may send but not delete should learn it from one letter, not thousands.
            self._proven = True
            self._wait()

    def tend(self) -> None:
        """Call this every second or sooner."""
        self._send_deletes(whole_batches=False)
        now, due = self._now(), dict[int, list[str]]()
        if now < self._scanned_at + 1:
            return
        self._scanned_at = now
        with self._lock:
            for hold in self._held.values():
                if hold.until < now + _MARGIN:
                    # Ever longer, so that a hundred thousand that are left cost few calls.
                    seconds = min(
                        hold.longest, 2 * VISIBILITY << int((now - hold.since) // VISIBILITY).bit_length()
                    )
                    hold.until = now + seconds
                    due.setdefault(seconds, []).append(hold.handle)
        for seconds, handles in due.items():
            for batch in _batches(handles):
                self._track(self._calls.submit(self.dlq.hide, batch, seconds))

    def close(self) -> int:
        """Finish the deletes, and make all else visible. Returns how many stay hidden for a while."""
        self._send_deletes(whole_batches=False)
        self._wait()  # A late extension would undo the release.
        batches = list(_batches([hold.handle for hold in self._held.values()]))
        calls = [self._calls.submit(self.dlq.hide, batch, 0) for batch in batches]
        self._calls.shutdown()
        return sum(
            len(batch) if call.exception() else call.result()
            for batch, call in zip(batches, calls, strict=True)
        )

    def _wait(self) -> None:
        for call in list(self._under_way):
            call.exception()

    def _send_deletes(self, *, whole_batches: bool) -> None:
        with self._lock:
            count = len(self._to_delete) - (len(self._to_delete) % BATCH if whole_batches else 0)
            handles, self._to_delete = self._to_delete[:count], self._to_delete[count:]
        for batch in _batches(handles):
            self._track(self._calls.submit(self._delete, batch))

    def _delete(self, handles: Sequence[str]) -> None:
        try:
            self.dlq.delete(handles)
        except Exception as error:
            self.error = self.error or error
            return
        with self._lock:
            self.deleting -= len(handles)

    def _track(self, call: Future[Any]) -> None:
        self._under_way.add(call)
        call.add_done_callback(self._under_way.discard)


def _batches(handles: Sequence[str]) -> Iterable[Sequence[str]]:
    return (handles[start : start + BATCH] for start in range(0, len(handles), BATCH))
