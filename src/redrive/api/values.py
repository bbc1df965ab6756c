"""What a `Client` gives back when it reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Self

from redrive.core.incidents import incident as incidents
from redrive.core.letters import letter as stored
from redrive.core.letters.enums import Cause, State


@dataclass(frozen=True)
class Letter:
    """One failed delivery. Text that it lacks is empty."""

    id: str
    state: State
    cause: Cause
    signature: str
    reason: str  # Why it is in its state.
    incident: str
    target: str
    sender: str
    team: str
    time: datetime  # The event's.
    # These hold the user's data, which should not reach a log by way of repr().
    payload: str | None = field(repr=False)  # None once it is erased.
    error: str = field(repr=False)
    attributes: Mapping[str, str] = field(repr=False)

    @classmethod
    def of(cls, letter: stored.Letter) -> Self:
        content = letter.content
        parsed = content.parse() if content else None
        return cls(
            letter.id,
            letter.state,
            letter.cause,
            letter.signature,
            letter.reason,
            letter.incident,
            letter.target,
            letter.sender,
            letter.team,
            datetime.fromtimestamp(letter.since, UTC),
            parsed.payload if parsed else None,
            (content.error or parsed.failure.text) if content and parsed else "",
            {name: each.value for name, each in content.message.attributes.items()} if content else {},
        )


@dataclass(frozen=True)
class Incident:
    """The letters of one DLQ and target that failed in the same way."""

    id: str
    target: str
    cause: Cause
    signature: str
    state: State  # The most urgent that any of its letters is in.
    count: int  # Of its letters that are waiting, held or parked.
    teams: tuple[str, ...]

    @classmethod
    def of(cls, each: incidents.Incident) -> Self:
        return cls(
            each.id, each.target, each.cause, each.signature, each.state, each.unfinished, tuple(each.owners)
        )


@dataclass(frozen=True)
class Status:
    """A deployment's totals, and its open incidents with the most urgent first."""

    received: int
    waiting: int
    held: int
    parked: int
    delivered: int
    discarded: int
    incidents: tuple[Incident, ...]
