"""Sends each alert that is due, once. `core/incidents/alert_state.py` decides which are."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from redrive.core.incidents.alert_state import AlertCondition, AlertState, AlertType, DueAlert, condition_of
from redrive.core.incidents.incident import Incident
from redrive.core.letters.enums import State
from redrive.flows.ports import Services
from redrive.flows.queries.overview import Overview

Publish = Callable[[Sequence[DueAlert]], None]  # Several alerts go as one digest.

_CLAIM = 50.0  # Under a minute, so that the next sweep takes over from one that died.
_STORM_WINDOW = 300.0
_STORM_LANES, _STORM_ALERTS = 8, 20
_LARGEST_DIGEST = 100
_INDEX_SETTLING = 60.0
_AGE_CHECKS = 20


class _Pending(NamedTuple):
    """An alert that is due, with the record to update once it is sent."""

    alert: DueAlert
    state: AlertState


def send_due(services: Services, overview: Overview, channels: Mapping[str, Publish], *, early: bool) -> None:
    """`early` is a run that a nudge started. In a storm it leaves the alerts to the next sweep's digest."""
    now, errors = services.clock.now(), []
    found = services.parallel_map(lambda each: _condition(services, overview, each, now), overview.incidents)
    conditions = dict(zip((incident.id for incident in overview.incidents), found, strict=True))
    for channel, publish in channels.items():
        pending, lately_alerted = _pending(services, overview, channel, conditions, now)
        in_storm = _is_storm([each.alert.incident for each in pending] + lately_alerted)
        if in_storm and early:
            continue
        per_message = _LARGEST_DIGEST if in_storm else 1
        for start in range(0, len(pending), per_message):
            try:
                _claim_and_send(services, publish, pending[start : start + per_message])
            except Exception as error:
                # The claims run out and the next sweep sends it. Other alerts need not wait for that.
                errors.append(error)
    if errors:
        raise errors[0]


def _is_storm(incidents: Sequence[Incident]) -> bool:
    return len({each.lane for each in incidents}) > _STORM_LANES or len(incidents) > _STORM_ALERTS


def _pending(
    services: Services, overview: Overview, channel: str, conditions: Mapping[str, AlertCondition], now: float
) -> tuple[list[_Pending], list[Incident]]:
    """The alerts that are due, and the incidents that have lately had one."""
    pending, lately_alerted = [], []
    for incident in overview.incidents:
        state, activity = overview.alert_state(incident, channel), overview.activity(incident)
        condition, is_claimed = conditions[incident.id], state.claimed_until > now
        alert_type = None if is_claimed else state.next_alert(incident, activity, condition, now)
        if alert_type is None:
            if max(state.sent_at, state.claimed_until) > now - _STORM_WINDOW:
                lately_alerted.append(incident)
        elif not overview.muted_until(incident, now):
            released = activity.released_at > incident.last_at
            alert = DueAlert(alert_type, incident, condition, activity.open_since(incident), released)
            pending.append(_Pending(alert, state))
        elif alert_type is AlertType.RESOLVED:
            # Other alerts wait for the mute to end. By then this one would be of no use.
            state.record_sent(alert_type, incident, condition, now)
            services.ledger.write(state)
    return pending, lately_alerted


def _claim_and_send(services: Services, publish: Publish, pending: Sequence[_Pending]) -> None:
    # Claim, send, then record: two sweeps do not both send it, and a crash can repeat it but not lose it.
    for each in pending:
        each.state.claimed_until = services.clock.now() + _CLAIM
    if not (claimed := [each for each in pending if services.ledger.write(each.state)]):
        return
    publish([each.alert for each in claimed])
    for alert, state in claimed:
        state.record_sent(alert.type, alert.incident, alert.condition, services.clock.now())
        services.ledger.write(state)
        services.log("alerted", incident=alert.incident.id, news=alert.type, severity=alert.severity)


def _condition(services: Services, overview: Overview, incident: Incident, now: float) -> AlertCondition:
    max_age = services.config.for_target(incident.target).max_age or overview.lane(incident.lane).own_max_age
    stalled, oldest_age = False, 0.0
    if incident.state is State.WAITING:
        stalled = _is_stalled(overview, incident, services.config.alerts.alert_after, now)
        oldest_age = _oldest_age(services, overview, incident, max_age, now)
    return condition_of(incident, stalled=stalled, oldest_age=oldest_age, max_age=max_age)


def _is_stalled(overview: Overview, incident: Incident, alert_after: float, now: float) -> bool:
    # A pause is known to whoever made it, and a stopped lane has an alert of its own.
    if overview.pause(incident.target) or overview.stopping_incident(incident.lane):
        return False
    activity, lane = overview.activity(incident), overview.lane(incident.lane)
    last_progress = max(activity.open_since(incident), lane.auto_delivered_at, activity.last_finished_at)
    return now - last_progress >= alert_after


def _oldest_age(
    services: Services, overview: Overview, incident: Incident, max_age: float, now: float
) -> float:
    """The age of the oldest waiting letter, or zero if this is not a minute in which to look."""
    # Reading the index is the dearest part of a sweep, and twenty looks in a letter's life are enough.
    minutes_between_looks = max(1, max_age // 60 // _AGE_CHECKS)
    is_new = now - overview.activity(incident).open_since(incident) < _INDEX_SETTLING
    if is_new or now // 60 % minutes_between_looks:
        return 0
    oldest = next(services.ledger.entries(incident.id, State.WAITING), None)
    return now - oldest.since if oldest else 0
