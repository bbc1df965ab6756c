"""How much an incident matters to a channel's teams."""

from collections.abc import Collection

from redrive.core.config.schema import Config
from redrive.core.incidents.alert_state import AlertCondition
from redrive.core.incidents.incident import Incident
from redrive.core.letters.enums import Severity, State


def severity_of(
    config: Config, incident: Incident, teams: Collection[str], present: Collection[AlertCondition]
) -> Severity:
    """The highest that it has for any of the teams that share a channel."""
    return min((_for_team(config, incident, team, present) for team in teams), key=list(Severity).index)


def _for_team(config: Config, incident: Incident, team: str, present: Collection[AlertCondition]) -> Severity:
    """A target's own setting comes before its team's."""
    target, section = config.for_target(incident.target), config.teams.get(team)
    if fixed := target.severity or (section and section.severity):
        return fixed
    page_at = target.page_at or (section and section.page_at) or config.alerts.page_at
    is_urgent = AlertCondition.HELD in present or AlertCondition.EXPIRING in present
    return Severity.CRITICAL if is_urgent or incident.counts[State.PARKED] >= page_at else Severity.WARNING
