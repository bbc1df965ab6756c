"""How many calls a drain's receiver threads make to the DLQ, and when it has nothing new."""

import math
from dataclasses import dataclass

from redrive.flows.drain.in_flight import BATCH

RECEIVER_THREADS = 16

_MOST_TOGETHER = 16
_MOST_RECEIVES = 48  # Each needs a connection, whose handshake costs as much CPU as dozens of calls.
_MOST_BYTES_TOGETHER = 1 << 20  # The replies are read one after another, which would slow large ones.
_EMPTY_REPLIES = 3  # In a row, before the queue may have nothing new. One can be empty while messages remain.


@dataclass
class Receives:
    """Each thread makes one long poll at a time. While replies are full, a few make many calls together."""

    under_way: int = 0
    _together: int = 1
    _empty_replies: int = 0

    @property
    def find_nothing_new(self) -> bool:
        return self._empty_replies >= _EMPTY_REPLIES

    def to_start(self, room: float, recalled: int) -> int:
        """The calls that a thread should make now, given the room for new messages."""
        if self.under_way * BATCH < recalled:
            return 1  # Their senders have kept room for them.
        if self.find_nothing_new and self.under_way:
            return 0  # One thread is enough to poll an empty queue.
        if self.under_way + self._together > _MOST_RECEIVES:
            return 0
        return max(0, min(self._together, math.ceil(room / BATCH) - self.under_way))

    def note_replies(self, calls: int, new_messages: int, size: int) -> None:
        """`size` is the bytes of all their messages."""
        if new_messages:
            self._empty_replies = 0
        elif calls == 1:
            self._empty_replies += 1  # Only a long poll shows that.
        if new_messages <= calls * BATCH / 2:
            self._together = 1
        else:
            small_enough = max(1, _MOST_BYTES_TOGETHER * calls // max(1, size))
            self._together = min(max(self._together, 2 * calls), _MOST_TOGETHER, small_enough)
