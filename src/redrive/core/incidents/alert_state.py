"""Decides whether an incident needs an alert now, and of which type."""

from collections.abc import Collection
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from redrive.core.incidents.activity import IncidentActivity
from redrive.core.incidents.incident import Incident
from redrive.core.letters.enums import Severity, State
from redrive.core.record import Record
from redrive.core.util.open_enum import OpenEnum

_REMIND_AFTER = 86400
_GROWTH = 10
_QUIET_AFTER_ALERT = 120  # The first burst is still arriving when the opening alert goes.
_FIRST_UPDATE_AFTER = 3600  # For letters that came after an alert. It doubles while they keep coming.
_MOST_DOUBLINGS = 5
_MAX_TIMELINE = 30
_MOST_SENDERS = 10


class AlertCondition(IntEnum):
    """One reason why an incident needs a person. It may have several, and each is told for itself.

    The numbers are stored. Of the conditions in one alert, the highest comes first.
    """

    STALLED = 1
    EXPIRING = 2
    PARKED = 3
    HELD = 4

    @property
    def state(self) -> State:
        """The state of the letters that have this condition."""
        return {AlertCondition.HELD: State.HELD, AlertCondition.PARKED: State.PARKED}.get(self, State.WAITING)


class AlertType(OpenEnum):
    """What an alert reports. The first four are also the phases of an incident."""

    OPEN = "open"
    ESCALATING = "escalating"
    REGRESSED = "regressed"
    RESOLVED = "resolved"
    REMINDER = "reminder"
    MENDED = "looks mended"


class News(NamedTuple):
    """The type of an alert, and the conditions that it tells of."""

    type: AlertType
    conditions: Collection[AlertCondition] = ()


class Hold(NamedTuple):
    """An incident that keeps waiting letters from being sent until it is retried, and their number."""

    by: Incident
    stuck: int


class Obstacles(NamedTuple):
    """What an alert says of the lane: why an incident's letters are not moving, and whose it holds up."""

    paused: bool = False
    holds: tuple[Hold, ...] = ()  # On its own waiting letters.
    stuck_behind_it: int = 0  # Waiting letters, of any incident.
    probing: bool = False  # The breaker is open, and canaries are going.


class DueAlert(NamedTuple):
    """An alert that has been decided on, and has yet to be worded and sent."""

    type: AlertType
    incident: Incident
    conditions: tuple[AlertCondition, ...]  # The most urgent first.
    since: float
    released: bool = False  # auto_release has started a job for the incident.
    obstacles: Obstacles = Obstacles()
    teams: tuple[str, ...] = ("",)  # Whose letters it is about. An empty name is for those of no team.
    incident_severity: Severity = Severity.WARNING
    earlier_severities: tuple[Severity, ...] = ()  # Of this channel's alerts since the incident opened.
    earlier_senders: tuple[str, ...] = ()  # Those that the same alerts named.

    @property
    def named_teams(self) -> str:
        return ", ".join(filter(None, self.teams))

    @property
    def senders(self) -> set[str]:
        """The rules or other senders whose subscribers get this alert."""
        return {self.incident.sender, *(self.earlier_senders if self.type is AlertType.RESOLVED else ())}

    @property
    def severity(self) -> Severity:
        if self.type in (AlertType.RESOLVED, AlertType.MENDED) or self.incident.is_drill:
            return Severity.INFO
        return self.incident_severity

    @property
    def audience(self) -> set[Severity]:
        """The severities whose subscribers get it. Whoever was told of an incident hears of its end."""
        return {self.severity, *(self.earlier_severities if self.type is AlertType.RESOLVED else ())}


class SentAlert(NamedTuple):
    """One entry of an incident's timeline."""

    at: float
    type: str
    unfinished: int


class ToldCondition(NamedTuple):
    """A condition that has not ended, as the last alert about it found the incident."""

    condition: int
    at: float
    letters: int  # In the condition's state.
    last_entered_at: float  # When a letter had last come into that state.
    received: int
    updates: int = 0  # Alerts in a row that told of further letters.

    def has_new_letters(self, incident: Incident) -> bool:
        state = AlertCondition(self.condition).state
        # One change of many letters is several transactions with one time, and an alert may go between two.
        joined_late = incident.received > self.received and incident.last_at <= self.last_entered_at
        has_grown = incident.counts[state] > self.letters
        return has_grown or joined_late or incident.last_entered(state) > self.last_entered_at

    def as_of(self, incident: Incident) -> "ToldCondition":
        """A rise in the count may be the only sign of new letters, and a discard would undo it."""
        state = AlertCondition(self.condition).state
        is_only_sign = (
            incident.counts[state] > self.letters and incident.last_entered(state) <= self.last_entered_at
        )
        return self._replace(last_entered_at=0) if is_only_sign else self

    def next_alert(self, incident: Incident, now: float) -> AlertType | None:
        condition, elapsed = AlertCondition(self.condition), now - self.at
        letters = incident.counts[condition.state]
        # The number of waiting letters says nothing of how many are near their age limit.
        if condition is not AlertCondition.EXPIRING and self.has_new_letters(incident):
            is_urgent = letters >= _GROWTH * self.letters or self._may_all_be_new(incident, letters)
            wait = _QUIET_AFTER_ALERT if is_urgent else _FIRST_UPDATE_AFTER * 2**self.updates
            if elapsed >= min(wait, _REMIND_AFTER):
                return AlertType.ESCALATING if letters > self.letters else AlertType.OPEN
        return AlertType.REMINDER if elapsed >= _REMIND_AFTER else None

    def _may_all_be_new(self, incident: Incident, letters: int) -> bool:
        """Whoever dealt with the letters of the last alert may think that none is left.

        The counters cannot tell whether there was a moment with none, so this is never called a regression.
        """
        # Letters that arrive as waiting are received too, and most of them need nobody.
        none_came_as_waiting = incident.last_entered(State.WAITING) <= self.at
        return none_came_as_waiting and letters <= incident.received - self.received


@dataclass
class AlertState(Record):
    """What one channel has been told about one incident."""

    phase: AlertType | None = None  # That of the last alert that was not a reminder or "looks mended".
    condition: int = 0  # The most urgent. This and the next two are as that alert gave them.
    unfinished: int = 0
    received: int = 0
    sent_at: float = 0  # Of the last alert of any type.
    mended_sent_at: float = 0
    timeline: list[SentAlert] = field(default_factory=list)
    claimed_until: float = 0  # A sweep is sending an alert, and others leave it alone until then.
    told: list[ToldCondition] | None = None  # None until a release after 0.1.0 has had a condition to note.
    severities: list[Severity] = field(default_factory=list)  # Of the alerts since the incident opened.
    was_critical: bool = False  # One of those is known to have been sent as critical.
    teams: list[str] = field(default_factory=list)  # That the same alerts named, as with the next.
    senders: list[str] = field(default_factory=list)

    @staticmethod
    def id_of(channel: str, incident: str) -> str:
        return f"{channel}#{incident}"

    @property
    def incident(self) -> str:
        return self.id.rpartition("#")[2]

    @property
    def is_open(self) -> bool:
        """The channel has been told of the incident, or may have been, and not yet of its end."""
        return self.phase not in (None, AlertType.RESOLVED) or bool(self.claimed_until)

    @property
    def told_severities(self) -> tuple[Severity, ...]:
        if self.severities or not self.is_open:
            return tuple(self.severities)
        # Release 0.1.0 stored none. It called held letters critical, and all else a warning.
        return (Severity.CRITICAL if self.condition == AlertCondition.HELD else Severity.WARNING,)

    @property
    def has_left_early(self) -> bool:
        """The channel was told of a resolution while another team still had unfinished letters."""
        return self.phase is AlertType.RESOLVED and self.unfinished > 0

    def claim(self, alert: DueAlert, until: float) -> None:
        """Who gets it is noted now, since the alert may be sent and never recorded."""
        self.was_critical = self._was_sent_as_critical and self.is_open
        earlier = self.told_severities if self.phase not in (None, AlertType.RESOLVED) else self.severities
        self.severities, self.claimed_until = sorted({*earlier, alert.severity}), until
        self.teams = sorted({*self.teams, *alert.teams})
        self.senders = [*dict.fromkeys((*self.senders, alert.incident.sender))][:_MOST_SENDERS]

    def forget_ended(self, incident: Incident, lasting: Collection[AlertCondition]) -> bool:
        """Forget every other condition, so that it is told again if it returns. True if anything changed."""
        told = self._told(incident)
        kept = [each.as_of(incident) for condition, each in told.items() if condition in lasting]
        if kept == list(told.values()):
            return False
        self.told = kept
        return True

    def next_alert(
        self,
        incident: Incident,
        activity: IncidentActivity,
        present: Collection[AlertCondition],
        now: float,
        severity: Severity = Severity.WARNING,
    ) -> News | None:
        """While the channel has letters in the incident. Once it has none, the news is its resolution."""
        if incident.is_drill:
            # One alert for each drill, however soon after the last, and no more.
            return News(AlertType.OPEN, present) if present and incident.received > self.received else None
        if self.phase is None:
            return News(AlertType.OPEN, present) if present else None
        if self.phase is AlertType.RESOLVED:
            return News(AlertType.REGRESSED, present) if present else None
        if present and severity is Severity.CRITICAL and not self._was_sent_as_critical:
            return News(AlertType.ESCALATING, present)
        return self._next_while_open(incident, activity, present, now)

    @property
    def _was_sent_as_critical(self) -> bool:
        return self.was_critical or (not self.severities and self.condition == AlertCondition.HELD)

    def record_sent(self, alert: DueAlert, now: float) -> None:
        incident, told = alert.incident, self._told(alert.incident)
        for condition in alert.conditions:
            before, state = told.get(condition), condition.state
            updates = before.updates + 1 if before and before.has_new_letters(incident) else 0
            if before and incident.counts[state] >= _GROWTH * before.letters:
                updates = 0  # It is a far larger incident now, so the next update is not put off.
            told[condition] = ToldCondition(
                condition,
                now,
                incident.counts[state],
                incident.last_entered(state),
                incident.received,
                min(updates, _MOST_DOUBLINGS),
            )
        self.told = list(told.values())
        if alert.type is AlertType.MENDED:
            self.mended_sent_at = now
        elif alert.type is not AlertType.REMINDER:
            self.phase, self.condition = alert.type, max(alert.conditions, default=0)
            self.unfinished, self.received = incident.unfinished, incident.received
        self.was_critical |= alert.severity is Severity.CRITICAL
        if alert.type is AlertType.RESOLVED or incident.is_drill:
            self.severities, self.teams, self.senders, self.was_critical = [], [], [], False
        self.sent_at, self.claimed_until = now, 0
        self.timeline = [*self.timeline, SentAlert(now, alert.type, incident.unfinished)][-_MAX_TIMELINE:]

    def _next_while_open(
        self, incident: Incident, activity: IncidentActivity, present: Collection[AlertCondition], now: float
    ) -> News | None:
        told = self._told(incident)
        untold = AlertType.ESCALATING if told else AlertType.OPEN
        due = {each: told[each].next_alert(incident, now) if each in told else untold for each in present}
        if changed := [each for each in present if due[each] in (AlertType.ESCALATING, AlertType.OPEN)]:
            is_worse = AlertType.ESCALATING in due.values()
            return News(AlertType.ESCALATING if is_worse else AlertType.OPEN, changed)
        if activity.looks_mended(incident) and self.mended_sent_at < incident.last_at:
            return News(AlertType.MENDED)
        return News(AlertType.REMINDER, present) if AlertType.REMINDER in due.values() else None

    def _told(self, incident: Incident) -> dict[AlertCondition, ToldCondition]:
        told = self._told_by_first_release(incident) if self.told is None else self.told
        return {AlertCondition(each.condition): each for each in told}

    def _told_by_first_release(self, incident: Incident) -> list[ToldCondition]:
        """Release 0.1.0 stored only the most urgent condition. Its alert counted the other letters too."""
        conditions = [self.condition] if self.condition else []
        if self.condition == AlertCondition.EXPIRING:
            conditions.append(AlertCondition.STALLED)
        if self.condition == AlertCondition.HELD and incident.last_entered(State.PARKED) <= self.sent_at:
            conditions.append(AlertCondition.PARKED)
        letters = self.timeline[-1].unfinished if self.timeline else self.unfinished
        return [
            ToldCondition(each, self.sent_at, letters, self.sent_at, self.received) for each in conditions
        ]
