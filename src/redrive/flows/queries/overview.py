"""Everything that is known of a deployment, short of its letters. Its cost does not grow with them."""

import math
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from redrive.core.delivery import holds
from redrive.core.delivery.lane import Lane
from redrive.core.incidents.activity import IncidentActivity
from redrive.core.incidents.alert_state import AlertState, AlertType, Hold
from redrive.core.incidents.channels import Channel, ChannelFailure
from redrive.core.incidents.incident import Incident, by_urgency
from redrive.core.jobs.controls import Limit, Mute, Pause, limit_of, pause_of
from redrive.core.jobs.records import LaneJob
from redrive.core.letters.enums import State
from redrive.core.letters.ids import sender_key
from redrive.core.util import units
from redrive.flows.ports import Ledger


class LaneStatus(StrEnum):
    """What a lane is doing."""

    PAUSED = "paused"
    STOPPED = "stopped"  # By a refusal, until an operator retries.
    IDLE = "idle"
    PROBING = "probing"  # The breaker is open.
    SENDING = "sending"


class LaneHealth(NamedTuple):
    """A lane's status, and what holds it back if anything does."""

    status: LaneStatus
    detail: str = ""
    detail_follows_status: bool = False  # As "until it is retried" follows "stopped".

    @property
    def text(self) -> str:
        return f"{self.status} {self.detail}" if self.detail_follows_status else self.detail


@dataclass(frozen=True)
class Overview:
    """A deployment's incidents and records, read at one time."""

    incidents: list[Incident]  # The most urgent first.
    lanes: dict[str, Lane]
    activities: dict[str, IncidentActivity]
    alert_states: dict[str, AlertState]
    mutes: dict[str, Mute]
    pauses: dict[str, Pause]
    limits: dict[str, Limit]
    channel_failures: dict[str, ChannelFailure]

    @classmethod
    def read(cls, ledger: Ledger) -> "Overview":
        # Alert states first, so that the counters are never older than what an alert said of them.
        alert_states = {each.id: each for each in ledger.read(AlertState)}
        return cls(
            by_urgency(ledger.incidents()),
            {each.id: each for each in ledger.read(Lane)},
            {each.id: each for each in ledger.read(IncidentActivity)},
            alert_states,
            {each.id: each for each in ledger.read(Mute)},
            {each.id: each for each in ledger.read(Pause)},
            {each.id: each for each in ledger.read(Limit)},
            {each.id: each for each in ledger.read(ChannelFailure)},
        )

    def listed(self, *, resolved_too: bool) -> list[Incident]:
        """The incidents to show."""
        return [each for each in self.incidents if each.unfinished or (resolved_too and each.received)]

    def lane(self, lane_id: str) -> Lane:
        return self.lanes.setdefault(lane_id, Lane(lane_id))

    def incidents_in(self, lane_id: str) -> list[Incident]:
        return self._by_lane.get(lane_id, [])

    def activity(self, incident: Incident) -> IncidentActivity:
        return self.activities.setdefault(incident.id, IncidentActivity(incident.id))

    @property
    def channel_problems(self) -> dict[str, ChannelFailure]:
        """The failures that are not over, by channel id."""
        return {id: each for id, each in self.channel_failures.items() if not each.is_over}

    def alert_state(self, incident: Incident, channel: Channel) -> AlertState:
        key = AlertState.id_of(channel.id, incident.id)
        return self.alert_states.get(key) or AlertState(key)

    def last_alerted(self, incident: Incident) -> AlertState:
        """The alert state of the channel that was last told of this incident."""
        return self._last_alerted.get(incident.id) or AlertState("")

    def muted_until(self, incident: Incident, now: float) -> float | None:
        mute = self.mutes.get(incident.id)
        return mute.until if mute and mute.until > now else None

    def phase(self, incident: Incident) -> str:
        last_alerted = self.last_alerted(incident).phase
        if not incident.unfinished:
            return AlertType.RESOLVED
        return AlertType.REGRESSED if last_alerted == AlertType.RESOLVED else last_alerted or AlertType.OPEN

    def holds_on(self, incident: Incident) -> list[Hold]:
        """Each incident that holds up this one's waiting letters, and how many of them.

        An incident with no waiting letters gets the holds that they would meet, with counts of zero.
        """
        senders = holds.waiting_by_sender(incident) or [sender_key(incident.sender)]
        return [
            Hold(holder, holds.stuck_behind(holder, incident))
            for holder in self._by_lane[incident.lane]
            if holder.holds_others and any(holds.holds_back(holder, key) for key in senders)
        ]

    def holds_in_effect(self, incident: Incident) -> list[Hold]:
        """The holds that keep back at least one of this incident's letters now."""
        return [hold for hold in self.holds_on(incident) if hold.stuck]

    def stuck_behind(self, holder: Incident) -> int:
        """The waiting letters, of any incident, that this one holds up."""
        if not holder.holds_others:
            return 0
        return sum(holds.stuck_behind(holder, each) for each in self._by_lane[holder.lane])

    def is_stopped(self, incident: Incident) -> bool:
        """Whether a pause or a hold keeps back any of an incident's waiting letters."""
        return bool(self.pause(incident.target) or self.holds_in_effect(incident))

    def lane_health(self, incident: Incident, now: float) -> LaneHealth:
        """The health of an incident's lane, as it bears on that incident's letters."""
        lane = self.lane(incident.lane)
        if pause := self.pause(incident.target):
            return LaneHealth(LaneStatus.PAUSED, f"by {pause.caller}", detail_follows_status=True)
        if incident.has_refused_letters and incident.signature_parts.forbidden_region:
            return LaneHealth(LaneStatus.STOPPED, "paused by the residency policy")
        if lane.refusal and incident.unfinished:
            return LaneHealth(LaneStatus.STOPPED, "until a retry is accepted", detail_follows_status=True)
        if hold := next(iter(self.holds_on(incident)), None):
            return LaneHealth(
                LaneStatus.STOPPED, f"until {hold.by.id} is retried", detail_follows_status=True
            )
        if not incident.counts[State.WAITING]:
            return LaneHealth(LaneStatus.IDLE)
        if lane.pace.backoff_step:
            wait = units.span(max(0, lane.pace.next_at - now))
            return LaneHealth(
                LaneStatus.PROBING, f"{lane.note or 'the target is failing'}; next test letter in {wait}"
            )
        if (rate := limit_of(self.limits, incident.target, now)) < math.inf and not lane.note:
            return LaneHealth(LaneStatus.SENDING, f"limited to {rate:g} a second")
        if not lane.note and lane.pace.rate < (lane.rate_limit or math.inf):
            return LaneHealth(LaneStatus.SENDING, f"ramping up, at {lane.pace.rate:,.0f} a second")
        return LaneHealth(LaneStatus.SENDING, lane.note)

    def pause(self, target: str) -> Pause | None:
        return pause_of(self.pauses, target)

    @cached_property
    def _last_alerted(self) -> dict[str, AlertState]:
        states = sorted(self.alert_states.values(), key=lambda each: (not each.has_left_early, each.sent_at))
        return {each.incident: each for each in states}

    @cached_property
    def _by_lane(self) -> dict[str, list[Incident]]:
        by_lane: dict[str, list[Incident]] = {}
        for incident in self.incidents:
            by_lane.setdefault(incident.lane, []).append(incident)
        return by_lane


def running_jobs(ledger: Ledger) -> list[str]:
    """The ids of the jobs that have work left in any lane."""
    return sorted({lane_job.job for lane_job in ledger.read(LaneJob)})
