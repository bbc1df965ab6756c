"""Which letters a command is about."""

import json
import math
from dataclasses import dataclass

from redrive.core.errors import InputError, Option
from redrive.core.letters.enums import Cause, State
from redrive.core.letters.letter import Letter
from redrive.core.util import exact_json
from redrive.core.util.globs import matches_arn


@dataclass(frozen=True)
class Selectors:
    """A letter must satisfy every selector given, and any one of a selector's values."""

    incidents: tuple[str, ...] = ()  # Ids, or prefixes of them.
    states: tuple[State, ...] = ()
    causes: tuple[Cause, ...] = ()
    targets: tuple[str, ...] = ()
    since: float = -math.inf
    until: float = math.inf
    contains: str | None = None
    where: str | None = None
    limit: int | None = None

    def __post_init__(self) -> None:
        if self.since > self.until:
            raise InputError(
                Option("since"), " is later than ", Option("until"), ", so nothing could match. Swap them."
            )

    @property
    def reads_payloads(self) -> bool:
        return self.contains is not None or self.where is not None

    def admits_incident(self, incident_id: str, cause: Cause, target: str) -> bool:
        return (
            (not self.incidents or incident_id.startswith(self.incidents))
            and (not self.causes or cause in self.causes)
            and (not self.targets or matches_arn(self.targets, target))
        )

    def admits(self, letter: Letter) -> bool:
        return (
            self.admits_incident(letter.incident, letter.cause, letter.target)
            and (not self.states or letter.state in self.states)
            and self.since <= letter.since <= self.until
            and (not self.reads_payloads or self._admits_payload(letter))
        )

    def _admits_payload(self, letter: Letter) -> bool:
        if (content := letter.content) is None:
            return False
        if self.contains is not None:
            # A producer may have written "Zürich" as "Z\u00fcrich".
            spellings = {self.contains, json.dumps(self.contains)[1:-1]}
            texts = (content.message.body, content.patched or "")
            if not any(spelling in text for spelling in spellings for text in texts):
                return False
        return self.where is None or exact_json.satisfies(self.where, content.parse().document)
