"""Sends each alert that is due, once. `core/incidents/alert_state.py` decides which are."""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

from redrive.core.incidents.alert_state import AlertState, AlertType, DueAlert, News
from redrive.core.incidents.incident import Incident
from redrive.flows.ports import Services
from redrive.flows.queries.overview import Overview
from redrive.flows.sweep.ages import oldest_ages
from redrive.flows.sweep.conditions import Conditions, conditions_of, obstacles_of

Publish = Callable[[Sequence[DueAlert]], None]  # Several alerts go as one digest.

_CLAIM = 50.0  # Under a minute, so that the next sweep takes over from one that died.
_STORM_WINDOW = 300.0
_STORM_LANES, _STORM_ALERTS = 8, 20
_LARGEST_DIGEST = 100


class _Pending(NamedTuple):
    """An alert that is due, with the record to update once it is sent."""

    alert: DueAlert
    state: AlertState


def send_due(services: Services, overview: Overview, channels: Mapping[str, Publish], *, early: bool) -> None:
    """`early` is a run that a nudge started. In a storm it leaves the alerts to the next sweep's digest."""
    now, errors = services.clock.now(), []
    ages = {} if early else oldest_ages(services, overview)
    conditions = {
        each.id: conditions_of(services, overview, each, ages.get(each.id)) for each in overview.incidents
    }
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
    services: Services, overview: Overview, channel: str, conditions: Mapping[str, Conditions], now: float
) -> tuple[list[_Pending], list[Incident]]:
    """The alerts that are due, and the incidents that have lately had one."""
    pending, lately_alerted, changed = [], [], []
    for incident in overview.incidents:
        state, (present, lasting) = overview.alert_state(incident, channel), conditions[incident.id]
        if state.claimed_until > now:
            lately_alerted.append(incident)
            continue
        has_changed = state.forget_ended(incident, lasting)
        news = state.next_alert(incident, overview.activity(incident), present, now)
        if news is None:
            if max(state.sent_at, state.claimed_until) > now - _STORM_WINDOW:
                lately_alerted.append(incident)
        elif not overview.muted_until(incident, now):
            pending.append(_Pending(_due_alert(overview, incident, news, now), state))
        elif news.type is AlertType.RESOLVED:
            # Other alerts wait for the mute to end. By then this one would be of no use.
            state.phase, state.claimed_until, has_changed = AlertType.RESOLVED, 0, True
        if has_changed:
            changed.append(state)
    services.ledger.write_each(changed)
    return pending, lately_alerted


def _due_alert(overview: Overview, incident: Incident, news: News, now: float) -> DueAlert:
    activity = overview.activity(incident)
    return DueAlert(
        news.type,
        incident,
        tuple(sorted(news.conditions, reverse=True)),
        activity.open_since(incident),
        released=activity.released_at > incident.last_at,
        obstacles=obstacles_of(overview, incident, now),
    )


def _claim_and_send(services: Services, publish: Publish, pending: Sequence[_Pending]) -> None:
    # Claim, send, then record: two sweeps do not both send it, and a crash can repeat it but not lose it.
    for each in pending:
        each.state.claimed_until = services.clock.now() + _CLAIM
    were_written = services.ledger.write_each([each.state for each in pending])
    if not (claimed := list(compress(pending, were_written))):
        return
    publish([each.alert for each in claimed])
    for alert, state in claimed:
        state.record_sent(alert, services.clock.now())
    services.ledger.write_each([each.state for each in claimed])
    for alert, _ in claimed:
        services.log("alerted", incident=alert.incident.id, news=alert.type, severity=alert.severity)
