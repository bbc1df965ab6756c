"""Pauses, limits and mutes. Unlike jobs, they take effect by being written."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from redrive.core.letters.ids import digest
from redrive.core.record import Record
from redrive.core.util.open_enum import OpenEnum

EVERYTHING = "*"


@dataclass
class Pause(Record):
    """Nothing is sent to the target that is its id, or with EVERYTHING to any."""

    caller: str = ""
    reason: str = ""
    at: float = 0


@dataclass
class Limit(Record):
    """At most so many letters a second are sent to the target that is its id."""

    rate: float = 0
    until: float = 0  # Zero if it lasts until it is lifted.
    caller: str = ""
    reason: str = ""
    at: float = 0

    def is_in_force(self, now: float) -> bool:
        return self.rate > 0 and not 0 < self.until <= now


@dataclass
class Mute(Record):
    """No alert is sent about the incident that is its id."""

    until: float = 0
    caller: str = ""
    reason: str = ""


class ControlVerb(OpenEnum):
    """What was done to a pause, a limit or a mute."""

    PAUSE = "pause"
    RESUME = "resume"
    LIMIT = "limit"
    UNLIMIT = "unlimit"
    MUTE = "mute"
    UNMUTE = "unmute"


@dataclass
class Control(Record):
    """The audit trail's entry for one pause, limit or mute, or for its lifting."""

    verb: ControlVerb = ControlVerb.PAUSE
    subject: str = ""  # A target, EVERYTHING or an incident.
    caller: str = ""
    reason: str = ""
    at: float = 0
    until: float = 0  # When a mute or a limit ends.
    rate: float = 0  # Of a limit.

    @classmethod
    def of(
        cls, verb: ControlVerb, subject: str, caller: str, reason: str, at: float, until: float = 0
    ) -> "Control":
        # Made of what a Pause or a Mute holds, so that the sweep can tell whether one has its entry.
        control_id = "c-" + digest(verb, subject, caller, reason, repr(float(until or at)))[:12]
        return cls(control_id, verb, subject, caller, reason, at, until)

    @classmethod
    def of_pause(cls, pause: Pause) -> "Control":
        return cls.of(ControlVerb.PAUSE, pause.id, pause.caller, pause.reason, pause.at)

    @classmethod
    def of_limit(cls, limit: Limit) -> "Control":
        # The rate is part of the id, so that a limit cannot be rewritten without a new entry.
        subject = f"{limit.id} {limit.rate!r} {limit.at!r}"
        control = cls.of(ControlVerb.LIMIT, subject, limit.caller, limit.reason, limit.at, limit.until)
        return replace(control, subject=limit.id, rate=limit.rate)

    @classmethod
    def of_mute(cls, mute: Mute, now: float) -> "Control":
        if mute.until <= now:
            return cls.of(ControlVerb.UNMUTE, mute.id, mute.caller, mute.reason, now)
        return cls.of(ControlVerb.MUTE, mute.id, mute.caller, mute.reason, now, mute.until)


@dataclass
class AcceptedControl(Record):
    """A Control as the sweep first read it, kept where no operator can write."""

    control: Control = field(default_factory=lambda: Control(""))


def pause_of(pauses: Mapping[str, Pause], target: str) -> Pause | None:
    return pauses.get(EVERYTHING) or pauses.get(target)


def limit_of(limits: Mapping[str, Limit], target: str, now: float) -> float:
    """Letters a second. Infinite if no limit is in force."""
    limit = limits.get(target)
    return limit.rate if limit and limit.is_in_force(now) else math.inf
