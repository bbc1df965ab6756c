"""Previews that wait for a yes. The browser holds only an id, so a job is over exactly what was shown."""

import secrets
from dataclasses import dataclass

from redrive.api.jobs import Job, Plan
from redrive.console.drafts import Draft
from redrive.console.recent import Recent
from redrive.console.rows import Row
from redrive.flows.jobs.previews import Preview
from redrive.flows.jobs.proposal import Proposal

LIFE = 15 * 60  # After that its warnings may no longer be true.
_KEPT = 16  # Each may list a million letters.


@dataclass
class PendingProposal:
    """A proposal that has been previewed in the browser."""

    plan: Plan
    selecting: dict[str, list[str]]  # The fields that selected it.
    preview: Preview
    caller: str
    made_at: float
    draft: Draft  # Of the form that it came from.
    back: str  # The URL of that form or, if nothing was typed, of what was selected.
    examples: list[Row]
    problem: str = ""  # Why it could not be started.

    @property
    def proposal(self) -> Proposal:
        return self.plan.proposal

    @property
    def started(self) -> Job | None:
        return self.plan.started


class PendingProposals:
    """The latest few pending proposals, each under a key that cannot be guessed."""

    def __init__(self) -> None:
        self._kept = Recent[PendingProposal](_KEPT)

    def keep(self, pending: PendingProposal) -> str:
        key = secrets.token_hex(16)
        self._kept.put(key, pending)
        return key

    def find(self, key: str, now: float) -> PendingProposal | None:
        """None once it has expired."""
        found = self._kept.get(key)
        return found if found and (found.started or now <= found.made_at + LIFE) else None

    def draft_of(self, key: str) -> Draft | None:
        """Also of one that has expired."""
        return found.draft if (found := self._kept.get(key)) else None
