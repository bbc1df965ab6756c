"""Keeps track of each incident's oldest waiting letter. Reading the index is the dearest part of a sweep."""

from enum import IntEnum

from redrive.core.incidents.alert_state import AlertCondition
from redrive.core.incidents.incident import Incident
from redrive.core.letters.enums import State
from redrive.core.policy import age_limit
from redrive.flows.ports import Services
from redrive.flows.queries.overview import Overview
from redrive.flows.sweep.schedule import is_turn_of

NEAR_AGE_LIMIT = 0.8

_INDEX_SETTLING = 60.0
_LOOKS_IN_A_LIFETIME = 20
_MOST_LOOKS = 150  # In one sweep. Each is a query of every shard.


class _Need(IntEnum):
    """Why an incident's oldest letter should be looked at, the most pressing first."""

    TO_ALERT = 0
    NEVER_SEEN = 1
    ROUTINE = 2


def max_age_of(services: Services, overview: Overview, incident: Incident) -> float:
    own_max_age = overview.lane(incident.lane).own_max_age
    return age_limit.resolve(services.config, incident.target, own_max_age=own_max_age)


def oldest_ages(services: Services, overview: Overview) -> dict[str, float]:
    """By incident id, where it is known. An age near the limit is given only if just confirmed."""
    now = services.clock.now()
    waiting = [each for each in overview.incidents if each.counts[State.WAITING]]
    needs = {each.id: _need(services, overview, each, now) for each in waiting}
    in_need = [each for each in waiting if needs[each.id] is not None]
    if len(in_need) > _MOST_LOOKS:
        in_need.sort(key=lambda each: (needs[each.id], services.random.random()))
    _look_at(services, overview, in_need[:_MOST_LOOKS])
    put_off = {each.id for each in in_need[_MOST_LOOKS:]}
    oldest_since = {
        each.id: overview.activity(each).oldest_since for each in waiting if each.id not in put_off
    }
    return {incident_id: now - since for incident_id, since in oldest_since.items() if since}


def _need(services: Services, overview: Overview, incident: Incident, now: float) -> _Need | None:
    activity, max_age = overview.activity(incident), max_age_of(services, overview, incident)
    if not activity.oldest_since:
        return _Need.NEVER_SEEN if now - (activity.waiting_since or now) >= _INDEX_SETTLING else None
    if now - activity.oldest_since >= NEAR_AGE_LIMIT * max_age:
        told = overview.last_alerted(incident).told or ()
        return (
            _Need.ROUTINE
            if any(each.condition == AlertCondition.EXPIRING for each in told)
            else _Need.TO_ALERT
        )
    return _Need.ROUTINE if is_turn_of(incident.id, now, max_age / 60 / _LOOKS_IN_A_LIFETIME) else None


def _look_at(services: Services, overview: Overview, incidents: list[Incident]) -> None:
    def oldest_since(incident: Incident) -> float:
        oldest = next(services.ledger.entries(incident.id, State.WAITING), None)
        return oldest.since if oldest else 0

    changed = []
    for incident, since in zip(incidents, services.parallel_map(oldest_since, incidents), strict=True):
        if since != (activity := overview.activity(incident)).oldest_since:
            activity.oldest_since = since
            changed.append(activity)
    services.ledger.write_each(changed)
