"""What a drain has done so far."""

from collections import Counter
from dataclasses import dataclass, field

ByTargetAndReason = Counter[tuple[str, str]]


@dataclass
class DrainCounts:
    """The numbers behind a drain's progress bar and its report."""

    received: int = 0
    taken: int = 0  # Passed to a sender. This is what a limit applies to.
    delivered: int = 0
    handed_over: int = 0  # To a function that cannot be waited for, so with an unknown outcome.
    set_aside: int = 0
    left: ByTargetAndReason = field(default_factory=Counter)  # Not selected.
    failed: ByTargetAndReason = field(default_factory=Counter)  # Selected, and still in the queue.
    failed_and_set_aside: ByTargetAndReason = field(default_factory=Counter)  # Also counted in `set_aside`.
    unseen: int = 0  # Counted by SQS, and never handed to us.
    target_problems: dict[str, str] = field(default_factory=dict)  # What holds each target up, if anything.

    @property
    def moved_nothing(self) -> bool:
        return not (self.delivered or self.handed_over or self.set_aside)

    @property
    def is_complete(self) -> bool:
        """Whether every selected letter is known to have been delivered."""
        return not (self.failed or self.failed_and_set_aside or self.unseen)
