"""The teams that a stack has named for its own sources, with `protect(team=...)` or `redrive connect`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from redrive.core.letters.enums import Origin
from redrive.core.letters.letter import Letter


@dataclass(frozen=True)
class Claims:
    """The teams that own the sources of one DLQ."""

    of_queue: str = ""  # The team of every source that has no other.
    sources: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Each team's ARNs.

    def team_of(self, letter: Letter) -> str:
        """A handler's failure names only its function, so a source may be a sender or a target."""
        # A rule or a schedule may share its target with those of other teams.
        target = "" if letter.origin in (Origin.RULE, Origin.SCHEDULER) else letter.target
        for arn in filter(None, (letter.sender, target)):
            for team, claimed in self.sources.items():
                # A function's failure also names the version or alias.
                if any(arn == each or arn.startswith(f"{each}:") for each in claimed):
                    return team
        return self.of_queue
