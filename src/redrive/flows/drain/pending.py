"""Bounds the letters that a drain has in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

from redrive.flows.drain.in_flight import BATCH

_CROWDED = 0.75
_SHARE = 0.25  # Twice this, for stuck letters and for recalled ones, must not be crowded.
_SMALLEST_SHARE = 2  # A FIFO head, and the letter that could show it to be poison.


@dataclass
class Pending:
    """A letter is pending from when it is passed to a sender until it is delivered, given up or deferred."""

    max_letters: int = 2300
    max_bytes: int = 48 << 20
    letters: int = 0
    bytes: int = 0
    largest: int = 1

    def add(self, sizes: Sequence[int]) -> None:
        self.letters += len(sizes)
        self.bytes += sum(sizes)
        self.largest = max([self.largest, *sizes])

    def remove(self, sizes: Sequence[int]) -> None:
        self.letters -= len(sizes)
        self.bytes -= sum(sizes)

    def room(self, undeleted: int) -> float:
        """How many more letters fit. Undeleted ones count, since they are those that a kill would repeat."""
        by_count = self.max_letters - self.letters - undeleted - (BATCH - 1)  # Room for one starts a receive.
        return min(by_count, (self.max_bytes - self.bytes) / self.largest)

    def has_room_to_recall(self, undeleted: int) -> bool:
        """Senders keep room in memory for recalled letters, but not for those that wait to be deleted."""
        return not undeleted or self.letters + undeleted < _CROWDED * self.max_letters

    @property
    def is_crowded(self) -> bool:
        return self.letters >= _CROWDED * self.max_letters or self.bytes >= _CROWDED * self.max_bytes

    def share(self, targets: int) -> int:
        """How many stuck letters each target may keep in memory."""
        most = min(self.max_letters, self.max_bytes // self.largest)
        return max(_SMALLEST_SHARE, int(_SHARE * most / targets))
