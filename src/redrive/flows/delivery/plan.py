"""Chooses the letters of one round, and holds, parks or discards those that must not be sent."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from redrive.core.delivery.pacing import MAX_ROUND, Pacer
from redrive.core.delivery.request import Refused, Request, Unsendable
from redrive.core.letters.change import Change, DedupeRecord
from redrive.core.letters.enums import State
from redrive.core.letters.letter import Letter
from redrive.core.letters.reasons import Reason, Undeliverable
from redrive.core.origins import ParsedLetter
from redrive.core.policy import duplicates
from redrive.core.policy.redelivery import CRASHES_BEFORE_ALONE, RedeliveryPolicy
from redrive.core.util.values import immutable
from redrive.flows.delivery import candidates
from redrive.flows.delivery.source import FEWEST_LOADED, MOST_PROBES, LetterSource, LoadedLetter
from redrive.flows.ports import TargetClient

DedupeLookup = Callable[[Sequence[str]], Mapping[str, DedupeRecord]]

_LOADS_PER_PLAN = 4  # A longer search goes on in the next plan, so that the lease is renewed between.
_CANARY_STEPS_PER_REPEAT = 8
_FAILURES_FOR_EACH_PROBE = 10  # Of a FIFO head in an outage, before one more letter behind it is tried.
_FAILURES_BEFORE_PROBE_IN_A_JOB = 5  # A job gives up sooner than `max_attempts` would come.
_RECENT_SUCCESS = 600.0


@immutable
class PlannedLetter:
    """A letter that may be sent, with its request."""

    letter: Letter
    parsed: ParsedLetter
    request: Request
    dedupe_keys: dict[str, float]  # Each with its window, in seconds.

    @property
    def keys_to_record(self) -> tuple[str, ...]:
        """Once it is delivered. An event that may not have been handled is no reason to discard another."""
        return () if self.request.outcome_unknown else tuple(self.dedupe_keys)

    @property
    def dedupe_records(self) -> dict[str, DedupeRecord]:
        return dict.fromkeys(self.keys_to_record, DedupeRecord(self.letter.id, self.letter.since))


@dataclass
class RoundPlan:
    """The letters to send now, those decided without sending and, if neither, when to look again."""

    pacer: Pacer
    to: str  # Where they go, if not to their own target: a redirect, or the fallback.
    to_send: list[PlannedLetter] = field(default_factory=list)
    decided: list[Change] = field(default_factory=list)
    failing_head: str = ""  # The id of a FIFO head. If it fails again, the letters after it are tried.
    again_at: float = math.inf
    note: str = ""  # Why nothing is sent.
    own_max_age: float = 0  # The target's, if its route was looked up.

    @property
    def is_empty(self) -> bool:
        return not (self.to_send or self.decided)

    @property
    def is_probing(self) -> bool:
        return self.failing_head == self.to_send[0].letter.id


@dataclass(frozen=True)
class Planner:
    """Fills in one RoundPlan."""

    plan: RoundPlan
    source: LetterSource
    policy: RedeliveryPolicy
    target_client: TargetClient
    dedupe_lookup: DedupeLookup | None  # None where nothing records what has been delivered.
    now: float
    _prepared: dict[str, PlannedLetter | None] = field(default_factory=dict)  # By letter id.
    _group_of: dict[str, str] = field(default_factory=dict)  # By letter id.

    def choose(self, room: int) -> None:
        """Plan up to `room` letters; at 0, only hold or park. Raises Refused if a route cannot be checked."""
        self._check_oldest(room)
        if len(self.plan.decided) >= FEWEST_LOADED:
            self.source.load_more(MAX_ROUND)  # The rest are likely to go the same way, so take larger steps.
        if room:
            self._fill(room)
        self._drop_duplicates()

    def _check_oldest(self, room: int) -> None:
        """The oldest letters reach their age limit first, whether or not it is their turn to be sent."""
        if len(self.source.loaded) < FEWEST_LOADED:
            self.source.load_more(MAX_ROUND if room > FEWEST_LOADED else FEWEST_LOADED)
        for loaded in self.source:
            if self._prepare(loaded) and room:
                return

    def _fill(self, room: int) -> None:
        """Letters that are likely to fail again are a last resort, since they could pass for an outage."""
        plan = self.plan
        for _ in range(_LOADS_PER_PLAN):
            found = self._candidates(room)
            repeats = self._repeats(found)
            due = [each for each in repeats if each.letter.due <= self.now]
            # If one of these fails again, the fault is known to be its own.
            failed_before_a_success = [
                each for each in due if each.letter.tried_at < plan.pacer.pace.succeeded_at
            ]
            self._take(
                due if plan.pacer.breaker_open else failed_before_a_success, self._room_for_repeats(room)
            )
            self._take(found.untried, room)
            self._take(failed_before_a_success, room)
            if not plan.is_empty or (due and not self._is_worth_searching()):
                break
            if not self.source.load_more(MAX_ROUND):
                break
        else:
            plan.again_at = self.now
            return
        if not plan.to_send:
            self._take(due, room)
        backing_off = [each.letter.due for each in repeats if each.letter.due > self.now]
        plan.again_at = min([plan.again_at, *backing_off])
        if len(plan.to_send) == 1 and plan.to == self.source.to:
            self._add_probes(found.groups)

    def _candidates(self, room: int) -> candidates.Candidates:
        source, pacer, random = self.source, self.plan.pacer, self.policy.random
        if source.has_groups:
            return candidates.in_groups(source, pacer, room, random, self._learn_group)
        return candidates.without_groups(source, pacer, room, random)

    def _repeats(self, found: candidates.Candidates) -> Sequence[LoadedLetter]:
        """The letters that have failed and may be tried again, the best first.

        If failing FIFO heads took turns as the canary, none would reach its probe for hours. So one head gets
        every turn at first, and every other turn once the failures have lasted as long as an outage.
        """
        step = self.plan.pacer.pace.backoff_step
        heads = [group[0] for group in found.groups if len(group) > 1 and group[0].blocks_its_group]
        if not (step and heads):
            return found.repeats
        nearest = min(heads, key=lambda head: self._failures_before_probe(head.letter))
        if self._has_recent_success or step <= self.policy.target_config.retry.max_attempts or step % 2:
            return [nearest]
        return found.repeats

    @property
    def _has_recent_success(self) -> bool:
        return self.now - self.plan.pacer.pace.succeeded_at < _RECENT_SUCCESS

    def _failures_before_probe(self, head: Letter) -> int:
        """Zero if the letters after it are tried should it fail once more."""
        failures, limit = head.failed_sends + 1, self.policy.target_config.retry.max_attempts
        if self.source.gives_up_early:
            return max(0, min(limit, _FAILURES_BEFORE_PROBE_IN_A_JOB) - failures)
        return limit - failures if failures <= limit else -failures % self.source.failures_between_probes

    def _learn_group(self, loaded: LoadedLetter) -> bool:
        if loaded.group is None or loaded.letter.id in self._prepared:
            return self._prepare(loaded) is not None
        return True

    def _room_for_repeats(self, room: int) -> int:
        """A quarter of the round, so that they neither wait for the whole backlog nor keep it out."""
        pacer = self.plan.pacer
        if pacer.breaker_open:
            return int(pacer.pace.backoff_step % _CANARY_STEPS_PER_REPEAT == 0)
        return 0 if pacer.pace.pattern.run else int(room / 4 + self.policy.random.random())

    def _is_worth_searching(self) -> bool:
        """Finding another FIFO group means reading the backlog, so an outage does it ever less often."""
        step = self.plan.pacer.pace.backoff_step
        return not step or (self.source.has_groups and step.bit_count() == 1)

    def _take(self, letters: Iterable[LoadedLetter], room: int) -> None:
        """Add those that may be sent, until the round has `room` letters."""
        to_send = self.plan.to_send
        taken = {planned.letter.id for planned in to_send}
        blocked_groups: set[str | None] = set()
        for loaded in letters:
            if len(to_send) >= room or (to_send and _must_go_alone(to_send[0].letter)):
                return
            if loaded.letter.id in taken or (loaded.group and loaded.group in blocked_groups):
                continue
            had_groups = self.source.has_groups
            if not (planned := self._prepare(loaded)):
                continue
            if self.source.has_groups and not had_groups and self.plan.pacer.sees_failures:
                # It came in a sample, so earlier letters of its group may not be loaded.
                self.source.unload_sample()
                self.plan.again_at = self.now
                return
            if to_send and _must_go_alone(planned.letter):
                blocked_groups.add(loaded.group)
            else:
                to_send.append(planned)

    def _add_probes(self, groups: Sequence[Sequence[LoadedLetter]]) -> None:
        """With no other group to compare it with, only the next letter can show that a head is poison."""
        plan, head = self.plan, self.plan.to_send[0].letter
        group = next((each for each in groups if each[0].letter.id == head.id), ())
        if self._failures_before_probe(head):
            # It may have passed its turn in a round with other letters, and has backed off since.
            is_overdue = head.failed_sends >= self.policy.target_config.retry.max_attempts
            if is_overdue and head.attempts > 1 and self._has_recent_success:
                self._take(group, 2)
                plan.failing_head = head.id
            return
        # The next may be poison too. But in an outage each probe is a call to a sick target.
        so_far = max(1, (head.failed_sends + 1) // _FAILURES_FOR_EACH_PROBE)
        probes = MOST_PROBES if self._has_recent_success else min(MOST_PROBES, so_far)
        self._take(group, 1 + probes)
        plan.failing_head = head.id

    def _prepare(self, loaded: LoadedLetter) -> PlannedLetter | None:
        """The letter with its request; None if it is not to be sent in this round."""
        letter_id = loaded.letter.id
        if letter_id not in self._prepared:
            self._prepared[letter_id] = self._check_and_build(loaded)
        # Each time, since it may have been unloaded and loaded again while this plan was made.
        loaded.group = self._group_of.get(letter_id, loaded.group)
        return self._prepared[letter_id]

    def _check_and_build(self, loaded: LoadedLetter) -> PlannedLetter | None:
        letter, parsed, source, policy, now = loaded.letter, loaded.parsed, self.source, self.policy, self.now
        try:
            if parsed is None or loaded.problem:
                raise Unsendable(loaded.problem or Undeliverable.UNREADABLE_PAYLOAD)
            request = self._build_request(letter, parsed)
        except Unsendable as reason:
            self._decide(letter, letter.moved(State.PARKED, str(reason), now))
            return None
        except Refused as refusal:
            if refusal.failure.cause.is_temporary:
                raise
            self._decide(letter, policy.hold(letter, refusal.failure, now))
            return None

        self.plan.own_max_age, self._group_of[letter.id] = request.own_max_age, request.group
        source.has_groups |= bool(request.group)
        withheld = None if source.by_operator else policy.before_automatic_send(letter, parsed, request, now)
        if withheld is None and (seen := source.refusal_for(letter)):
            withheld = policy.hold(letter, seen.failure, now)._replace(hold_scope=seen.scope)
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
        if parsed.undeliverable and not (self.source.to and parsed.is_whole):
            raise Unsendable(parsed.undeliverable)
        self._check_residency(letter, self.source.to or letter.target)
        request = self.target_client.build_request(
            letter.token + self.source.token_suffix, parsed, self.source.to
        )
        if request.target == letter.queue:
            raise Unsendable("its route leads back into the DLQ that it came from")
        if request.target != letter.target:
            self._check_residency(letter, request.target)  # A subscriber may be in another region.
        return request

    def _fallback_request(self, letter: Letter, parsed: ParsedLetter) -> Request | None:
        """None if the fallback cannot take this letter, which then waits for its own target."""
        if self.policy.config.residency_refusal(letter.target, self.plan.to):
            return None
        try:
            request = self.target_client.build_request(letter.token, parsed, self.plan.to)
        except Unsendable:
            return None
        return None if request.outcome_unknown else request

    def _check_residency(self, letter: Letter, destination: str) -> None:
        if refusal := self.policy.config.residency_refusal(letter.target, destination):
            raise Refused(refusal)

    def _decide(self, before: Letter, after: Letter) -> None:
        self.plan.decided.append(Change(before, after))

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


def _must_go_alone(letter: Letter) -> bool:
    """If it is what kills dispatch, it should take no other letter with it."""
    return letter.crashes >= CRASHES_BEFORE_ALONE


def _original_of(planned: PlannedLetter, delivered: Mapping[str, DedupeRecord]) -> str | None:
    """The id of the letter that has delivered the same event, if one has."""
    for key, window in planned.dedupe_keys.items():
        if (record := delivered.get(key)) and abs(record.since - planned.letter.since) <= window:
            return record.letter
    return None
