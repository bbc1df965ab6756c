"""Chooses the letters of one round, and holds, parks or discards those that must not be sent."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from redrive.core.delivery.pacing import MAX_ROUND, Pacer
from redrive.core.delivery.request import Refused, Request, Unsendable
from redrive.core.letters.change import Change, DedupeRecord
from redrive.core.letters.enums import State
from redrive.core.letters.letter import Letter
from redrive.core.letters.reasons import Reason
from redrive.core.origins import ParsedLetter
from redrive.core.policy import duplicates
from redrive.core.policy.redelivery import CRASHES_BEFORE_ALONE, RedeliveryPolicy
from redrive.flows.delivery.source import LetterSource, LoadedLetter
from redrive.flows.ports import TargetClient

DedupeLookup = Callable[[Sequence[str]], Mapping[str, DedupeRecord]]

_FEWEST_LOADED = 20


class PlannedLetter(NamedTuple):
    """A letter that may be sent, with its request."""

    letter: Letter
    parsed: ParsedLetter
    request: Request
    dedupe_keys: dict[str, float]  # Each with its window, in seconds.


@dataclass
class RoundPlan:
    """The letters to send now, those decided without sending and, if neither, when to look again."""

    pacer: Pacer
    to: str  # Where they go, if not to their own target: a redirect, or the fallback.
    to_send: list[PlannedLetter] = field(default_factory=list)
    decided: list[Change] = field(default_factory=list)
    again_at: float = math.inf
    note: str = ""  # Why nothing is sent.
    own_max_age: float = 0  # The target's, if its route was looked up.

    @property
    def is_empty(self) -> bool:
        return not (self.to_send or self.decided)


@dataclass(frozen=True)
class Planner:
    """Fills in one RoundPlan."""

    plan: RoundPlan
    source: LetterSource
    policy: RedeliveryPolicy
    target_client: TargetClient
    dedupe_lookup: DedupeLookup | None  # None where nothing records what has been delivered.
    now: float

    def choose(self, room: int) -> None:
        """Plan up to `room` letters; at 0, only hold or park. Raises Refused if a route cannot be checked."""
        plan, source = self.plan, self.source
        is_canary = plan.pacer.breaker_open and room > 0
        wanted = max(room, _FEWEST_LOADED)
        self._load_untried(wanted)
        # A canary is chosen from among several candidates.
        candidates = wanted if is_canary else room
        self._pick(candidates, is_canary=is_canary)
        # Loaded letters that are backing off must not keep out those behind them.
        while room and plan.is_empty and source.load_more(MAX_ROUND):
            self._pick(candidates, is_canary=is_canary)
        if len(plan.decided) >= _FEWEST_LOADED:
            source.load_more(MAX_ROUND)  # The rest are likely to go the same way, so take larger steps.
        if is_canary and plan.to_send:
            plan.to_send = [self._canary()]
        self._drop_duplicates()

    def _load_untried(self, wanted: int) -> None:
        untried = sum(not each.letter.tried_at for each in self.source)
        if untried < wanted and len(self.source.loaded) < 4 * wanted:
            self.source.load_more(MAX_ROUND if wanted > _FEWEST_LOADED else wanted)

    def _pick(self, room: int, *, is_canary: bool) -> None:
        """Go through the loaded letters, oldest first, until the round is full."""
        plan = self.plan
        room_for_repeats = room - self._room_kept_for_untried(room)
        further_repeats: list[PlannedLetter] = []
        blocked_groups: set[str] = set()
        for loaded in self.source:
            if room and len(plan.to_send) >= room:
                return
            planned = self._prepare(loaded)
            if planned is None or not room or planned.request.group in blocked_groups:
                continue
            letter, group = planned.letter, planned.request.group
            is_backing_off = letter.due > self.now
            # Nothing may overtake the head of a FIFO group, so only heads can be canaries.
            if group and (is_canary or is_backing_off):
                blocked_groups.add(group)

            if is_backing_off:
                plan.again_at = min(plan.again_at, letter.due)
            elif letter.crashes >= CRASHES_BEFORE_ALONE and not is_canary:
                # If it is what kills dispatch, it should take no other letter with it.
                plan.to_send = plan.to_send or [planned]
                return
            elif group or not letter.tried_at:
                plan.to_send.append(planned)
            elif room_for_repeats > 0:
                plan.to_send.append(planned)
                room_for_repeats -= 1
            else:
                further_repeats.append(planned)
        plan.to_send += further_repeats[: room - len(plan.to_send)]

    def _room_kept_for_untried(self, room: int) -> int:
        """Without it, a round could hold only letters that always fail, and pass for an outage."""
        if room > 1:
            return max(1, room // 4)
        return 1 if self.plan.pacer.pace.immediate_retries_used else 0

    def _prepare(self, loaded: LoadedLetter) -> PlannedLetter | None:
        """The letter with its request; None if it is not to be sent in this round."""
        letter, parsed, source, policy, now = loaded.letter, loaded.parsed, self.source, self.policy, self.now
        try:
            if parsed is None:
                raise Unsendable("its payload cannot be read from S3")
            request = self._build_request(letter, parsed)
        except Unsendable as reason:
            self._decide(letter, letter.moved(State.PARKED, str(reason), now))
            return None
        except Refused as refusal:
            if refusal.failure.cause.is_temporary:
                raise
            self._decide(letter, policy.hold(letter, refusal.failure, now))
            return None

        self.plan.own_max_age = request.own_max_age
        withheld = None if source.by_operator else policy.before_automatic_send(letter, parsed, request, now)
        if withheld is None and source.refusal:
            withheld = policy.hold(letter, source.refusal, now)
        if withheld:
            self._decide(letter, withheld)
            return None

        keys = duplicates.keys(letter, parsed, request, policy.target_config) if self.dedupe_lookup else {}
        if self.plan.to != source.to:
            if (for_fallback := self._fallback_request(letter, parsed)) is None:
                return None
            request = for_fallback
        if request.rate:
            self.plan.pacer.ceiling = min(self.plan.pacer.ceiling, request.rate)
        return PlannedLetter(letter, parsed, request, keys)

    def _build_request(self, letter: Letter, parsed: ParsedLetter) -> Request:
        if parsed.undeliverable:
            raise Unsendable(parsed.undeliverable)
        self._check_residency(letter, self.source.to or letter.target)
        request = self.target_client.build_request(letter.id, parsed, self.source.to)
        if request.target != letter.target:
            self._check_residency(letter, request.target)  # A subscriber may be in another region.
        return request

    def _fallback_request(self, letter: Letter, parsed: ParsedLetter) -> Request | None:
        """None if the fallback cannot take this letter, which then waits for its own target."""
        if self.policy.config.residency_refusal(letter.target, self.plan.to):
            return None
        try:
            request = self.target_client.build_request(letter.id, parsed, self.plan.to)
        except Unsendable:
            return None
        return None if request.outcome_unknown else request

    def _check_residency(self, letter: Letter, destination: str) -> None:
        if refusal := self.policy.config.residency_refusal(letter.target, destination):
            raise Refused(refusal)

    def _decide(self, before: Letter, after: Letter) -> None:
        self.plan.decided.append(Change(before, after))

    def _canary(self) -> PlannedLetter:
        """Of the candidates, the one that has gone longest without a try."""
        candidates = self.plan.to_send
        if not candidates[0].request.group and not self.plan.decided:
            loaded = self.source.canary_from_elsewhere(self.plan.pacer.pace.backoff_step)
            other = self._prepare(loaded) if loaded else None
            if other and not other.request.group and other.letter.due <= self.now:
                candidates = [other, *candidates]
        return min(candidates, key=lambda planned: planned.letter.tried_at)

    def _drop_duplicates(self) -> None:
        """Discard letters whose event has been delivered, and send only one of any that share an event."""
        plan = self.plan
        keys = [key for planned in plan.to_send for key in planned.dedupe_keys]
        if not (keys and self.dedupe_lookup):
            return
        delivered = self.dedupe_lookup(keys)
        candidates, plan.to_send = plan.to_send, []
        keys_in_round: set[str] = set()
        blocked_groups: set[str] = set()
        for planned in candidates:
            letter, group = planned.letter, planned.request.group
            # A letter that is already marked as a duplicate has been restored by someone who wants both.
            if not letter.duplicate_of and (original := _original_of(planned, delivered)):
                note = Reason.DUPLICATE.text(letter=original)
                self._decide(letter, letter.moved(State.DISCARDED, note, self.now, duplicate_of=original))
            elif group not in blocked_groups and keys_in_round.isdisjoint(planned.dedupe_keys):
                keys_in_round.update(planned.dedupe_keys)
                plan.to_send.append(planned)
            elif group:
                # It waits to see whether the other is delivered, and so must the rest of its group.
                blocked_groups.add(group)


def _original_of(planned: PlannedLetter, delivered: Mapping[str, DedupeRecord]) -> str | None:
    """The id of the letter that has delivered the same event, if one has."""
    for key, window in planned.dedupe_keys.items():
        if (record := delivered.get(key)) and abs(record.since - planned.letter.since) <= window:
            return record.letter
    return None
