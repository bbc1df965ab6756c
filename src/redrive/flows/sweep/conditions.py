"""Finds the reasons why an incident needs a person now."""

from typing import NamedTuple

from redrive.core.config.schema import Config
from redrive.core.incidents.alert_state import AlertCondition, Obstacles
from redrive.core.incidents.incident import Incident
from redrive.core.letters.enums import State
from redrive.flows.ports import Services
from redrive.flows.queries.overview import Overview
from redrive.flows.sweep.ages import NEAR_AGE_LIMIT, max_age_of

_CLEAR_OF_AGE_LIMIT = 0.5  # Well below, or each letter that aged in its turn would be news.
_CANARY_OVERDUE = 180.0


class Conditions(NamedTuple):
    """An incident's conditions at one time."""

    present: set[AlertCondition]
    lasting: set[AlertCondition]  # Those, and any that are not known to have ended.


def conditions_of(
    services: Services, overview: Overview, incident: Incident, age: float | None
) -> Conditions:
    """`age` is that of its oldest waiting letter, if that is known."""
    now = services.clock.now()
    present = {each for each in (AlertCondition.HELD, AlertCondition.PARKED) if incident.counts[each.state]}
    if not incident.counts[State.WAITING]:
        return Conditions(present, present)
    if _is_stalled(overview, incident, _alert_after(services.config, incident), now):
        present.add(AlertCondition.STALLED)

    max_age = max_age_of(services, overview, incident)
    if age is not None and age >= NEAR_AGE_LIMIT * max_age:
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


def _alert_after(config: Config, incident: Incident) -> float:
    sections = (config.teams.get(team) for team in incident.teams)
    return min((each and each.alert_after) or config.alerts.alert_after for each in sections)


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
