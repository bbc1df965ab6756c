"""Finds the reasons why an incident needs a person now."""

from typing import NamedTuple

from redrive.core.incidents.alert_state import AlertCondition, Obstacles
from redrive.core.incidents.incident import Incident
from redrive.core.letters.enums import State
from redrive.core.policy import age_limit
from redrive.flows.ports import Services
from redrive.flows.queries.overview import Overview

_NEAR_AGE_LIMIT = 0.8
_CLEAR_OF_AGE_LIMIT = 0.5  # Well below, or each letter that aged in its turn would be news.
_INDEX_SETTLING = 60.0
_AGE_CHECKS = 20
_CANARY_OVERDUE = 180.0


class Conditions(NamedTuple):
    """An incident's conditions at one time."""

    present: set[AlertCondition]
    lasting: set[AlertCondition]  # Those, and any that are not known to have ended.


def conditions_of(services: Services, overview: Overview, incident: Incident, *, early: bool) -> Conditions:
    now = services.clock.now()
    present = {each for each in (AlertCondition.HELD, AlertCondition.PARKED) if incident.counts[each.state]}
    if not incident.counts[State.WAITING]:
        return Conditions(present, present)
    if _is_stalled(overview, incident, services.config.alerts.alert_after, now):
        present.add(AlertCondition.STALLED)

    own_max_age = overview.lane(incident.lane).own_max_age
    max_age = age_limit.resolve(services.config, incident.target, own_max_age=own_max_age)
    age = None if early else _oldest_age(services, overview, incident, max_age, now)
    if age is not None and age >= _NEAR_AGE_LIMIT * max_age:
        present.add(AlertCondition.EXPIRING)
    is_clear = age is not None and age < _CLEAR_OF_AGE_LIMIT * max_age
    return Conditions(present, present if is_clear else present | {AlertCondition.EXPIRING})


def obstacles_of(overview: Overview, incident: Incident, now: float) -> Obstacles:
    pace = overview.lane(incident.lane).pace
    return Obstacles(
        paused=bool(overview.pause(incident.target)),
        holds=tuple(overview.holds_in_effect(incident)),
        stuck_behind_it=overview.stuck_behind(incident),
        probing=pace.backoff_step > 0 and now < pace.next_at + _CANARY_OVERDUE,
    )


def _is_stalled(overview: Overview, incident: Incident, alert_after: float, now: float) -> bool:
    if overview.pause(incident.target):
        return False  # Someone wants them to wait, and is told when they near their age limit.
    began = overview.activity(incident).waiting_from(incident, now, stopped=overview.is_stopped(incident))
    if holds := overview.holds_in_effect(incident):
        # The hold's own alert goes first. It cannot count the letters that come after it.
        last_progress = min(overview.activity(hold.by).open_since(hold.by) for hold in holds)
    else:
        finished_at = map(incident.last_entered, (State.DELIVERED, State.DISCARDED))
        last_progress = max(overview.lane(incident.lane).auto_delivered_at, *finished_at)
    return now - max(began, last_progress) >= alert_after


def _oldest_age(
    services: Services, overview: Overview, incident: Incident, max_age: float, now: float
) -> float | None:
    """The age of the oldest waiting letter, if it is known. One near the limit has just been confirmed."""
    activity = overview.activity(incident)
    # Reading the index is the dearest part of a sweep, and twenty looks in a letter's life are enough.
    is_minute_to_look = now // 60 % max(1, max_age // 60 // _AGE_CHECKS) == 0
    if activity.oldest_since:
        should_look = is_minute_to_look or now - activity.oldest_since >= _NEAR_AGE_LIMIT * max_age
    else:
        should_look = now - (activity.waiting_since or now) >= _INDEX_SETTLING
    if should_look:
        oldest = next(services.ledger.entries(incident.id, State.WAITING), None)
        if (since := oldest.since if oldest else 0) != activity.oldest_since:
            activity.oldest_since = since
            services.ledger.write(activity)
    return now - activity.oldest_since if activity.oldest_since else None
