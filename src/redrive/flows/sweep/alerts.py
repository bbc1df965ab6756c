"""Sends each alert that is due, once. `core/incidents/alert_state.py` decides which are."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

from redrive.core.incidents.alert_state import AlertState, AlertType, DueAlert, News
from redrive.core.incidents.channels import Channel, ChannelError, FailingChannel, shares_its_pages
from redrive.core.incidents.incident import Incident
from redrive.core.incidents.severity import severity_of
from redrive.core.letters.enums import Severity
from redrive.flows.ports import Services
from redrive.flows.queries.overview import Overview
from redrive.flows.sweep import channel_health
from redrive.flows.sweep.ages import oldest_ages
from redrive.flows.sweep.conditions import Conditions, conditions_of, obstacles_of

# Several alerts go as one digest. It raises ChannelError if the channel does not take them.
Publish = Callable[[Sequence[DueAlert] | FailingChannel], None]

_Owned = Mapping[str, Sequence[str]]  # By incident id, the teams whose letters one channel is told of.

_CLAIM = 50.0  # Under a minute, so that the next sweep takes over from one that died.
_STORM_WINDOW = 300.0
_STORM_LANES, _STORM_ALERTS = 8, 20
_LARGEST_DIGEST = 100
_MOST_PAGES = 100  # In one sweep. PagerDuty takes 120 events a minute for one routing key.
_SENDING_TIME = 35.0  # For one channel, of the sweep's minute.
_REPORTING_TIME = 45.0  # By then, the failures of channels have been reported too.


class _Pending(NamedTuple):
    """An alert that is due, with the record to update once it is sent."""

    alert: DueAlert
    state: AlertState


def send_due(
    services: Services, overview: Overview, channels: Mapping[Channel, Publish], *, early: bool
) -> None:
    """`early` is a run that a nudge started. In a storm it leaves the alerts to the next sweep's digest."""
    started = services.clock.now()
    ages = {} if early else oldest_ages(services, overview)
    conditions = {
        each.id: conditions_of(services, overview, each, ages.get(each.id)) for each in overview.incidents
    }
    owned = _by_team(overview, channel_health.reachable_teams(overview, channels))

    def send_to(channel: Channel) -> Exception | None:
        sender = _ChannelSender(services, overview, channel, channels[channel], conditions)
        try:
            sender.send(owned[channel.team], early=early)
        except Exception as error:
            return error
        return None

    # Side by side, so that a channel that hangs delays no other.
    errors = dict(zip(channels, services.parallel_map(send_to, channels), strict=True))
    if not early:
        channel_health.report(services, overview, channels, until=started + _REPORTING_TIME)
    for channel, error in errors.items():
        # The channels of [alerts] hear of a team's failure. Of their own, only an alarm can tell.
        if error and not (channel.team and isinstance(error, ChannelError)):
            raise error


def _by_team(overview: Overview, reachable: set[str]) -> dict[str, dict[str, list[str]]]:
    """For the channels of each team, the incidents that they are told of, and whose letters that is for."""
    owned: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for incident in overview.incidents:
        for team in incident.teams:
            for listener in (team,) if team in reachable else (team, ""):
                owned[listener].setdefault(incident.id, []).append(team)
    return owned


@dataclass(frozen=True)
class _ChannelSender:
    """Sends what is due to one channel."""

    services: Services
    overview: Overview
    channel: Channel
    publish: Publish
    conditions: Mapping[str, Conditions]  # By incident id.

    def send(self, owned: _Owned, *, early: bool) -> None:
        now = self.services.clock.now()
        if channel_health.is_resting(self.overview, self.channel, now):
            return
        pending, lately_alerted = self._pending(owned, now)
        in_storm = _is_storm([each.alert.incident for each in pending] + lately_alerted)
        if not pending or (in_storm and early):
            return
        first_error: ChannelError | None = None
        for message in self._messages(pending, in_storm=in_storm):
            if self.services.clock.now() > now + _SENDING_TIME:
                break
            try:
                self._claim_and_send(message)
            except ChannelError as error:
                # The claims run out, and the next sweep sends it.
                first_error = first_error or error
                if not error.only_this_alert:
                    break
        channel_health.note(self.services, self.overview, self.channel, first_error)
        if first_error:
            raise first_error

    def _messages(self, pending: Sequence[_Pending], *, in_storm: bool) -> Iterator[Sequence[_Pending]]:
        if self.channel.is_pager:
            pending = pending[:_MOST_PAGES]
        size = _LARGEST_DIGEST if in_storm and not self.channel.is_pager else 1
        return (pending[start : start + size] for start in range(0, len(pending), size))

    def _pending(self, owned: _Owned, now: float) -> tuple[list[_Pending], list[Incident]]:
        """The alerts that are due, and the incidents that have lately had one."""
        overview, pending, lately_alerted, changed = self.overview, [], [], []
        for incident in overview.incidents:
            state = overview.alert_state(incident, self.channel)
            if state.claimed_until > now:
                lately_alerted.append(incident)
                continue
            alert, has_changed = None, False
            # An open state of 0.1.0 names no team, and nor do its letters.
            told_teams = state.teams or [self.channel.team]
            if teams := [self.channel.team] if incident.is_drill else owned.get(incident.id):
                # A team that joins the incident on a shared channel has heard nothing yet.
                lasting = self.conditions[incident.id].lasting if {*teams} <= {*told_teams} else ()
                has_changed = state.forget_ended(incident, lasting)
                alert = self._next_alert(incident, state, teams, now)
            elif state.is_open and self._is_over_for(told_teams, incident):
                state.forget_ended(incident, ())
                alert = self._due(News(AlertType.RESOLVED), incident, state, told_teams, Severity.INFO, now)
            if alert is None:
                if max(state.sent_at, state.claimed_until) > now - _STORM_WINDOW:
                    lately_alerted.append(incident)
            # A mute keeps back all but a resolution, which may have a page to close.
            elif alert.type is AlertType.RESOLVED or not overview.muted_until(incident, now):
                pending.append(_Pending(alert, state))
                continue
            if has_changed:
                changed.append(state)
        self.services.ledger.write_each(changed)
        return pending, lately_alerted

    def _is_over_for(self, teams: Sequence[str], incident: Incident) -> bool:
        """A channel that was told of some teams' letters hears of their end, whoever owns the rest."""
        if incident.unfinished and shares_its_pages(self.services.config, self.channel):
            return False
        return not {*teams} & {*incident.teams}

    def _next_alert(
        self, incident: Incident, state: AlertState, teams: Sequence[str], now: float
    ) -> DueAlert | None:
        activity, present = self.overview.activity(incident), self.conditions[incident.id].present
        severity = severity_of(self.services.config, incident, teams, present)
        news = state.next_alert(incident, activity, present, now, severity)
        return None if news is None else self._due(news, incident, state, teams, severity, now)

    def _due(
        self,
        news: News,
        incident: Incident,
        state: AlertState,
        teams: Sequence[str],
        severity: Severity,
        now: float,
    ) -> DueAlert:
        activity = self.overview.activity(incident)
        return DueAlert(
            news.type,
            incident,
            tuple(sorted(news.conditions, reverse=True)),
            activity.open_since(incident),
            released=activity.released_at > incident.last_at,
            obstacles=obstacles_of(self.overview, incident, now),
            teams=tuple(teams),
            incident_severity=severity,
            earlier_severities=state.told_severities,
            earlier_senders=tuple(state.senders),
        )

    def _claim_and_send(self, pending: Sequence[_Pending]) -> None:
        """Claim, send, then record: two sweeps do not both send it, and a crash cannot lose it."""
        services = self.services
        for alert, state in pending:
            state.claim(alert, services.clock.now() + _CLAIM)
        were_written = services.ledger.write_each([each.state for each in pending])
        if not (claimed := list(compress(pending, were_written))):
            return
        self.publish([each.alert for each in claimed])
        for alert, state in claimed:
            state.record_sent(alert, services.clock.now())
        services.ledger.write_each([each.state for each in claimed])
        for alert, _ in claimed:
            services.log(
                "alerted",
                incident=alert.incident.id,
                news=alert.type,
                severity=alert.severity,
                channel=self.channel.id,
            )


def _is_storm(incidents: Sequence[Incident]) -> bool:
    return len({each.lane for each in incidents}) > _STORM_LANES or len(incidents) > _STORM_ALERTS
