"""Pauses and mutes. Unlike jobs, they take effect by being written."""

from collections.abc import Mapping
from dataclasses import dataclass

from redrive.core.record import Record

EVERYTHING = "*"


@dataclass
class Pause(Record):
    """Nothing is sent to the target that is its id, or with EVERYTHING to any."""

    caller: str = ""
    reason: str = ""
    at: float = 0


@dataclass
class Mute(Record):
    """No alert is sent about the incident that is its id."""

    until: float = 0
    caller: str = ""
    reason: str = ""


def pause_of(pauses: Mapping[str, Pause], target: str) -> Pause | None:
    return pauses.get(EVERYTHING) or pauses.get(target)
