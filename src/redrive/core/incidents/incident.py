"""An incident's counters: how many of its letters are in each state, and how changes add to them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from redrive.core.deployment import drills
from redrive.core.letters.change import Change
from redrive.core.letters.enums import Cause, HoldScope, Origin, State
from redrive.core.letters.ids import incident_id, lane_id
from redrive.core.letters.letter import Letter
from redrive.core.letters.signatures import Signature

MAX_PER_LANE = 20
MAX_SENDERS = 300  # By default a bus can have this many rules.
CLOSED = "incidents of long ago"
OVERFLOW = "other errors (too many kinds to list)"


@dataclass(slots=True)
class Incident:
    """An incident's totals, or one transaction's addition to them."""

    queue: str
    target: str
    cause: Cause
    signature: str
    origin: Origin
    sender: str  # That of the latest letter.
    first_at: float = 0
    last_at: float = 0  # When a letter last joined it.
    received: int = 0
    counts: Counter[State] = field(default_factory=Counter)
    reasons: dict[State, tuple[float, str]] = field(default_factory=dict)  # The latest for each state.
    # The unfinished letters, by the region of their payloads.
    letters_in: Counter[str] = field(default_factory=Counter)
    bytes_in: Counter[str] = field(default_factory=Counter)
    # These three leave out the letters that 0.1.0 stored. The first two are by sender key.
    waiting_by_sender: Counter[str] = field(default_factory=Counter)
    holding_by_sender: Counter[str] = field(default_factory=Counter)
    holding_nothing: int = 0
    unfinished_by_team: Counter[str] = field(default_factory=Counter)  # Of the letters that have one.
    moved_to: Counter[str] = field(
        default_factory=Counter
    )  # Letters that then failed otherwise, by incident.

    @property
    def id(self) -> str:
        return incident_id(self.queue, self.target, self.cause, self.signature)

    @property
    def lane(self) -> str:
        return lane_id(self.queue, self.target)

    @property
    def is_drill(self) -> bool:
        return drills.is_drill(self.queue)

    @property
    def signature_parts(self) -> Signature:
        return Signature.read(self.signature)

    @property
    def is_closed_totals(self) -> bool:
        """Whether this is the sum of a DLQ's closed incidents, and not an incident itself."""
        return self.signature == CLOSED

    @property
    def unfinished(self) -> int:
        return self.counts[State.WAITING] + self.held_or_parked

    @property
    def held_or_parked(self) -> int:
        return self.counts[State.HELD] + self.counts[State.PARKED]

    @property
    def teams(self) -> list[str]:
        """The owners of its unfinished letters, with an empty name for those that have none."""
        teams = sorted(+self.unfinished_by_team) if self.unfinished else []
        return [*teams, ""] if self.unfinished > self.unfinished_by_team.total() else teams

    @property
    def owners(self) -> list[str]:
        """The teams to show for it: those with unfinished letters or, once it is over, all that had any."""
        return sorted(+self.unfinished_by_team if self.unfinished else self.unfinished_by_team)

    @property
    def has_refused_letters(self) -> bool:
        return self.cause.is_refusal and self.held_or_parked > 0

    @property
    def holds_whole_lane(self) -> bool:
        """Some of its refused letters were stored by 0.1.0, and so are not counted by sender."""
        counted = self.holding_by_sender.total() + self.holding_nothing
        is_uncounted = self.has_refused_letters and self.held_or_parked > counted
        return is_uncounted and not self.signature_parts.is_met_by_redrive_too

    @property
    def holds_others(self) -> bool:
        return self.holds_whole_lane or self.holding_by_sender.total() > 0

    @property
    def states(self) -> list[State]:
        """The states that its letters are in, the most urgent first."""
        return [state for state in URGENCY if self.counts[state] > 0]

    @property
    def state(self) -> State:
        """The most urgent state that any of its letters is in."""
        return next(iter(self.states), State.DELIVERED)

    @property
    def reason(self) -> str:
        return self.reason_for(self.state)

    @property
    def breakdown(self) -> str:
        return (
            ", ".join(f"{self.counts[state]:,} {state}" for state in URGENCY if self.counts[state]) or "none"
        )

    def reason_for(self, state: State) -> str:
        """Why the last letter that came into a state did so."""
        return self.reasons.get(state, (0, ""))[1]

    def last_entered(self, state: State) -> float:
        """When a letter last came into a state; zero if none has."""
        return self.reasons.get(state, (0, ""))[0]

    def count(self, letter: Letter, sign: int) -> None:
        self.counts[letter.state] += sign
        if not letter.state.finished and (region := letter.region) is not None:
            self.letters_in[region] += sign
            self.bytes_in[region] += sign * letter.size
        if letter.team and not letter.state.finished:
            self.unfinished_by_team[letter.team] += sign
        if letter.hold_scope is HoldScope.LANE:
            return
        if letter.state is State.WAITING:
            self.waiting_by_sender[letter.sender_key] += sign
        elif letter.holds is HoldScope.SENDER:
            self.holding_by_sender[letter.sender_key] += sign
        elif letter.is_refused:
            self.holding_nothing += sign

    def add(self, other: "Incident") -> None:
        if other.last_at > self.last_at:
            self.last_at, self.sender, self.origin = other.last_at, other.sender, other.origin
        self.first_at = min(filter(None, (self.first_at, other.first_at)), default=0)
        self.received += other.received
        self.counts.update(other.counts)
        self.letters_in.update(other.letters_in)
        self.bytes_in.update(other.bytes_in)
        self.waiting_by_sender.update(other.waiting_by_sender)
        self.holding_by_sender.update(other.holding_by_sender)
        self.holding_nothing += other.holding_nothing
        self.unfinished_by_team.update(other.unfinished_by_team)
        self.moved_to.update(other.moved_to)
        for state, reason in other.reasons.items():
            self.reasons[state] = max(reason, self.reasons.get(state, reason))


URGENCY = (State.HELD, State.PARKED, State.WAITING, State.DELIVERED, State.DISCARDED)


def by_urgency(incidents: Iterable[Incident]) -> list[Incident]:
    return sorted(incidents, key=lambda each: (URGENCY.index(each.state), -each.unfinished, each.id))


def totals(incidents: Iterable[Incident]) -> dict[str, int]:
    sums = dict.fromkeys(("received", *State), 0)
    for incident in incidents:
        sums["received"] += incident.received
        for state, number in incident.counts.items():
            sums[state] += number
    return sums


def closed(queue: str, incidents: Iterable[Incident]) -> Incident:
    """The one counter of a DLQ that keeps the totals of its incidents once their letters are gone."""
    sums = Incident(queue, "", Cause.UNKNOWN, CLOSED, Origin.UNKNOWN, "")
    for incident in incidents:
        sums.add(incident)
    sums.origin, sums.sender, sums.reasons = Origin.UNKNOWN, "", {}
    sums.unfinished_by_team.clear()
    sums.moved_to.clear()
    return sums


def counter_additions(changes: Iterable[Change]) -> list[Incident]:
    """What these changes add to each incident's counters."""
    additions: dict[str, Incident] = {}

    def addition(letter: Letter) -> Incident:
        if (key := letter.incident) not in additions:
            additions[key] = Incident(
                letter.queue, letter.target, letter.cause, letter.signature, letter.origin, letter.sender
            )
        return additions[key]

    for before, after, *_ in changes:
        joins_incident = before is None or before.incident != after.incident
        if before is not None:
            if not joins_incident and _counted_by(before) == _counted_by(after):
                continue
            old = addition(before)
            old.count(before, -1)
            if joins_incident:
                old.received -= 1
                old.moved_to[after.incident] += 1
        new = addition(after)
        new.count(after, 1)
        new.reasons[after.state] = (after.changed_at, after.reason)
        if joins_incident:
            new.received += 1
            new.first_at = new.first_at or after.changed_at
            new.last_at, new.sender = after.changed_at, after.sender
    return list(additions.values())


def _counted_by(letter: Letter) -> tuple[State, str | None, HoldScope, bool]:
    return letter.state, letter.region, letter.hold_scope, letter.has_short_key


def retained(changes: Iterable[Change]) -> Counter[tuple[str, int, str]]:
    """What these changes add to the finished letters of each lane, day and region. They expire by the day."""
    sums: Counter[tuple[str, int, str]] = Counter()
    for change in changes:
        for letter, sign in ((change.before, -1), (change.after, 1)):
            if letter and letter.state.finished and (region := letter.region) is not None:
                sums[letter.lane, int(letter.changed_at // 86400), region] += sign
    return sums


class IncidentLimit:
    """Keeps a lane's counters small, however varied its letters are.

    Past MAX_PER_LANE open incidents, further errors are filed under one signature. Past MAX_SENDERS in one
    incident, further senders are counted by their short keys.
    """

    def __init__(self, known: Iterable[Incident]) -> None:
        self._open: set[str] = set()
        self._sender_keys: dict[str, set[str]] = defaultdict(set)  # By incident.
        for incident in known:
            if incident.unfinished:
                self._open.add(incident.id)
            # A key whose count is back at zero still takes room in the item.
            self._sender_keys[incident.id].update(incident.waiting_by_sender, incident.holding_by_sender)

    def admit(self, change: Change) -> Change:
        return self._admit_sender(self._admit_signature(change))

    def _admit_signature(self, change: Change) -> Change:
        before, letter = change.before, change.after
        if letter.incident in self._open or (before and before.incident == letter.incident):
            return change
        if len(self._open) >= MAX_PER_LANE:
            return change._replace(after=letter._replace(signature=OVERFLOW))
        if not letter.state.finished:
            self._open.add(letter.incident)
        return change

    def _admit_sender(self, change: Change) -> Change:
        letter = change.after
        if letter.state is not State.WAITING and letter.holds is not HoldScope.SENDER:
            return change  # It is not counted by sender.
        keys = self._sender_keys[letter.incident]
        if letter.sender_key not in keys and len(keys) >= MAX_SENDERS:
            return change._replace(after=letter._replace(has_short_key=True))
        keys.add(letter.sender_key)
        return change
