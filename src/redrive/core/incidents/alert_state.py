"""Decides whether an incident needs an alert now, and of which type."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from redrive.core.incidents.activity import IncidentActivity
from redrive.core.incidents.incident import Incident
from redrive.core.letters.enums import State
from redrive.core.record import Record
from redrive.core.util.open_enum import OpenEnum

_REMIND_AFTER = 86400
_GROWTH = 10
_QUIET_AFTER_ALERT = 120  # The first burst is still arriving when the opening alert goes.
_NEAR_AGE_LIMIT = 0.8
_MAX_TIMELINE = 30


class AlertCondition(IntEnum):
    """Why an incident needs a person, from the least urgent to the most."""

    NONE = 0
    OUTAGE = 1
    EXPIRING = 2
    PARKED = 3
    HELD = 4


class AlertType(OpenEnum):
    """What an alert reports. The first four are also the phases of an incident."""

    OPEN = "open"
    ESCALATING = "escalating"
    REGRESSED = "regressed"
    RESOLVED = "resolved"
    REMINDER = "reminder"
    MENDED = "looks mended"


class DueAlert(NamedTuple):
    """An alert that has been decided on, and has yet to be worded and sent."""

    type: AlertType
    incident: Incident
    condition: AlertCondition
    since: float
    released: bool = False  # auto_release has started a job for the incident.

    @property
    def severity(self) -> str:
        if self.type in (AlertType.RESOLVED, AlertType.MENDED) or self.incident.is_drill:
            return "info"
        return "critical" if self.condition is AlertCondition.HELD else "warning"


class SentAlert(NamedTuple):
    """One entry of an incident's timeline."""

    at: float
    type: str
    unfinished: int


@dataclass
class AlertState(Record):
    """What one channel has been told about one incident."""

    phase: AlertType | None = None  # That of the last alert that was not a reminder or "looks mended".
    condition: int = AlertCondition.NONE  # This and the next two are as that alert gave them.
    unfinished: int = 0
    received: int = 0
    sent_at: float = 0  # Of the last alert of any type.
    mended_sent_at: float = 0
    timeline: list[SentAlert] = field(default_factory=list)
    claimed_until: float = 0  # A sweep is sending an alert, and others leave it alone until then.

    @staticmethod
    def id_of(channel: str, incident: str) -> str:
        return f"{channel}#{incident}"

    @property
    def incident(self) -> str:
        return self.id.rpartition("#")[2]

    def next_alert(
        self, incident: Incident, activity: IncidentActivity, condition: AlertCondition, now: float
    ) -> AlertType | None:
        if incident.is_drill:
            # One alert for each drill, however soon after the last, and no more.
            return AlertType.OPEN if condition and incident.received > self.received else None
        if self.phase is None:
            return AlertType.OPEN if condition else None
        if self.phase is AlertType.RESOLVED:
            return AlertType.REGRESSED if condition else None
        if not incident.unfinished:
            return AlertType.RESOLVED
        return self._next_while_open(incident, activity, condition, now) if condition else None

    def record_sent(
        self, alert_type: AlertType, incident: Incident, condition: AlertCondition, now: float
    ) -> None:
        if alert_type is AlertType.MENDED:
            self.mended_sent_at = now
        elif alert_type is not AlertType.REMINDER:
            self.phase, self.condition = alert_type, condition
            self.unfinished, self.received = incident.unfinished, incident.received
        self.sent_at, self.claimed_until = now, 0
        self.timeline = [*self.timeline, SentAlert(now, alert_type, incident.unfinished)][-_MAX_TIMELINE:]

    def _next_while_open(
        self, incident: Incident, activity: IncidentActivity, condition: AlertCondition, now: float
    ) -> AlertType | None:
        quiet_is_over = now >= self.sent_at + _QUIET_AFTER_ALERT
        arrived_since_alert = incident.received - self.received
        if incident.unfinished <= arrived_since_alert:
            # All that people were told of is dealt with, and it has come back between two sweeps.
            return AlertType.REGRESSED if quiet_is_over else None

        is_more_urgent = condition > self.condition
        has_grown = incident.unfinished >= _GROWTH * self.unfinished
        if is_more_urgent or (has_grown and quiet_is_over):
            return AlertType.ESCALATING

        if activity.looks_mended(incident) and self.mended_sent_at < incident.last_at:
            return AlertType.MENDED

        untouched_since = max(self.sent_at, activity.last_finished_at)
        return AlertType.REMINDER if now >= untouched_since + _REMIND_AFTER else None


def condition_of(incident: Incident, *, stalled: bool, oldest_age: float, max_age: float) -> AlertCondition:
    if incident.counts[State.HELD]:
        return AlertCondition.HELD
    if incident.counts[State.PARKED]:
        return AlertCondition.PARKED
    if not incident.counts[State.WAITING]:
        return AlertCondition.NONE
    if oldest_age >= _NEAR_AGE_LIMIT * max_age:
        return AlertCondition.EXPIRING
    return AlertCondition.OUTAGE if stalled else AlertCondition.NONE
