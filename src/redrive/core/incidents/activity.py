"""What the sweep has seen of an incident over time. Alerts and charts are made from it."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from redrive.core.incidents.incident import Incident
from redrive.core.letters.enums import State
from redrive.core.record import Record

_HOUR, _DAY = 3600, 86400


class Sample(NamedTuple):
    """An incident's running totals in one minute."""

    minute: int  # Since 1970.
    received: int = 0
    delivered: int = 0
    discarded: int = 0

    @classmethod
    def of(cls, incident: Incident, now: float) -> "Sample":
        counts = incident.counts
        return cls(int(now // 60), incident.received, counts[State.DELIVERED], counts[State.DISCARDED])

    @property
    def finished(self) -> int:
        return self.delivered + self.discarded

    def has_totals_of(self, other: "Sample") -> bool:
        return self == other._replace(minute=self.minute)


@dataclass
class IncidentActivity(Record):
    """An incident's samples and dates. Its id is the incident's."""

    opened_at: float = 0  # Zero while it has no unfinished letters.
    last_finished_at: float = 0  # When one of its letters was last delivered or discarded.
    samples: list[Sample] = field(default_factory=list)
    # Since when it has had waiting letters, or since they were last let go. None if 0.1.0 wrote the record.
    waiting_since: float | None = 0
    was_stopped: bool = False  # A pause or a hold kept its waiting letters back.
    oldest_since: float = 0  # When the age of its oldest waiting letter began, at the last look.
    mended_at: float = 0  # When those metrics last showed that deliveries work again.
    released_at: float = 0  # When auto_release last started a job for it.
    kept_until: float = 0  # It still had letters when it was due to be closed, and is left open until then.

    def take_sample(self, incident: Incident, now: float) -> bool:
        """Returns whether anything has changed, and so whether this record needs writing."""
        sample = Sample.of(incident, now)
        previous = self.samples[-1] if self.samples else Sample(0)
        was_open, is_open = bool(self.opened_at), bool(incident.unfinished)
        if sample.has_totals_of(previous) and was_open == is_open:
            return False
        if sample.finished > previous.finished:
            self.last_finished_at = now
        self.opened_at = self.open_since(incident) if is_open else 0
        self.samples = _thinned([*self.samples, sample], now)
        return True

    def note_waiting(self, incident: Incident, now: float, *, stopped: bool) -> bool:
        """Returns whether anything has changed, as `take_sample` does."""
        before = self.waiting_since or 0, self.was_stopped, self.oldest_since
        if not incident.counts[State.WAITING]:
            self.waiting_since, self.was_stopped, self.oldest_since = 0, False, 0
        else:
            self.waiting_since, self.was_stopped = self.waiting_from(incident, now, stopped=stopped), stopped
        return before != (self.waiting_since, self.was_stopped, self.oldest_since)

    def waiting_from(self, incident: Incident, now: float, *, stopped: bool) -> float:
        """When its letters began to wait. Time behind a pause or a hold that is over is left out."""
        if self.was_stopped and not stopped:
            return now
        if self.waiting_since is None and self.opened_at and not incident.held_or_parked:
            return self.opened_at
        return self.waiting_since or incident.last_entered(State.WAITING)

    def open_since(self, incident: Incident) -> float:
        """When the incident last went from no unfinished letters to some."""
        if self.opened_at:
            return self.opened_at
        was_seen_before = bool(self.samples)
        return incident.last_at if was_seen_before else incident.first_at

    def looks_mended(self, incident: Incident) -> bool:
        return self.mended_at > incident.last_at and incident.counts[State.HELD] > 0

    def trend(self, incident: Incident, now: float, step: float, steps: int) -> list[tuple[int, int]]:
        """Letters that arrived and that were delivered, in each of the last periods.

        The first is negative where more have moved to another incident, so that sums count a letter once.
        """
        edges = [self._sample_at(now - step * periods_ago) for periods_ago in range(steps, 0, -1)]
        edges.append(Sample.of(incident, now))
        return [
            (end.received - start.received, max(0, end.delivered - start.delivered))
            for start, end in pairwise(edges)
        ]

    def _sample_at(self, moment: float) -> Sample:
        return next((each for each in reversed(self.samples) if each.minute * 60 <= moment), Sample(0))


def _thinned(samples: list[Sample], now: float) -> list[Sample]:
    """The last sample of each minute for an hour, of each hour for two days, and one before that."""
    last_in_period: dict[tuple[str, int], Sample] = {}
    for sample in samples:
        age = now - 60 * sample.minute
        if age < _HOUR:
            period = "minute", sample.minute
        elif age < 2 * _DAY:
            period = "hour", sample.minute // 60
        else:
            period = "earlier", 0
        last_in_period[period] = sample
    return list(last_in_period.values())
