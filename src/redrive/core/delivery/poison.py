"""Tells poison from an outage: how many letters may fail in a row before the target is to blame.

In a backlog that is nine tenths poison, a healthy target fails nine letters for each that it accepts. So
the run of failures that is allowed follows what the target has lately shown, and is zero until then.
"""

from dataclasses import dataclass, field
from typing import Any

_LARGEST_GAP = 40.0
_GAPS_TOLERATED = 6  # One run in 400 is longer by chance.
_MOST_TOLERATED = 150  # What an outage can cost beyond its first round.
_GAP_FADES_BY = 0.9  # With each letter that is accepted.
_NOTICEABLE_GAP = 0.2
_FORGOTTEN_GAP = 0.001  # What one failure has faded to after some 65 successes.
_REPEATS_FADE_BY = 0.99  # With each repeat, so that the last hundred or so count.


@dataclass
class FailurePattern:
    """How failures and successes have lately alternated. Throttles are left out: no letter causes one."""

    run: int = 0  # Letters that have failed on their first try since the last success.
    usual_gap: float = 0  # Such failures for each success.
    repeats: float = 0  # Further tries of letters that had failed while others succeeded.
    repeats_accepted: float = 0
    unknown_fields: dict[str, Any] = field(default_factory=dict, repr=False)  # Stored by a later release.

    @property
    def has_failures(self) -> bool:
        return self.run > 0 or self.usual_gap >= _NOTICEABLE_GAP

    @property
    def has_had_failures(self) -> bool:
        """Not long before the last success."""
        return self.usual_gap >= _FORGOTTEN_GAP

    @property
    def is_chance(self) -> bool:
        """Letters that have failed do about as well as any others, so the fault is the target's."""
        accepted_on_first_try = 1 / (1 + self.usual_gap)
        return self.repeats_accepted > max(0.5, self.repeats * accepted_on_first_try / 2)

    @property
    def tolerance(self) -> int:
        """The length of a run that poison would explain."""
        return 0 if self.is_chance else int(min(_MOST_TOLERATED, _GAPS_TOLERATED * self.usual_gap))

    def count_first_tries(self, failed: int, accepted: int) -> None:
        self.run += failed
        if accepted:
            faded = self.usual_gap * _GAP_FADES_BY**accepted
            self.usual_gap = max(faded, min(_LARGEST_GAP, self.run / accepted))
            self.run = 0

    def count_repeats(self, failed: int, accepted: int) -> None:
        fade = _REPEATS_FADE_BY ** (failed + accepted)
        self.repeats = self.repeats * fade + failed + accepted
        self.repeats_accepted = self.repeats_accepted * fade + accepted
