"""Sends a source's letters to their target, a round at a time. Dispatch, jobs and drain all use this."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from redrive.core.delivery.pacing import MAX_ROUND, Pacer, RoundResults
from redrive.core.delivery.request import Accepted, Refused, SendResult
from redrive.core.letters.change import Change
from redrive.core.letters.enums import Cause, State
from redrive.core.letters.failure import Failure
from redrive.core.letters.letter import Letter
from redrive.core.letters.reasons import Reason
from redrive.core.policy.redelivery import RedeliveryPolicy
from redrive.core.util import units
from redrive.flows.delivery.plan import DedupeLookup, PlannedLetter, Planner, RoundPlan
from redrive.flows.delivery.source import LetterSource
from redrive.flows.ports import Clock, Log, TargetClient

_QUEUE_DEPTH_POLL = 10.0


@dataclass
class RoundRunner:
    """Plans and sends rounds to one target at its pacer's rate. Its caller records the changes."""

    target: str
    policy: RedeliveryPolicy
    target_client: TargetClient
    pacer: Pacer
    clock: Clock
    log: Log
    dedupe_lookup: DedupeLookup | None = None
    fallback_pacer: Pacer | None = None
    fallback_paused: bool = False
    last_failure: str = ""  # Its signature.

    def ready_at(self, source: LetterSource) -> float:
        return self._empty_plan(source, self.clock.now()).pacer.ready_at

    def plan(self, source: LetterSource, *, stopped: bool = False, most: int = MAX_ROUND) -> RoundPlan:
        """Choose the next round. In a stopped lane letters are still held or parked, but none is sent."""
        now = self.clock.now()
        plan = self._empty_plan(source, now)
        if (ready_at := plan.pacer.ready_at) > now and not stopped:
            plan.again_at = ready_at
            return plan
        try:
            room = 0 if stopped else min(most, self._room(plan, now))
            Planner(plan, source, self.policy, self.target_client, self.dedupe_lookup, now).choose(room)
        except Refused as refusal:
            # The route could not be checked, and an unchecked route is not taken.
            plan.pacer.observe(RoundResults(failures=[refusal.failure]), now, self.clock.now())
            plan.to_send, plan.again_at = [], self.ready_at(source)
            self.last_failure = refusal.failure.signature
            plan.note = f"cannot check the route: {refusal.failure.signature}"
            self.log("route unchecked", target=self.target, signature=refusal.failure.signature)
        if plan.pacer is self.fallback_pacer:
            plan.again_at = min(plan.again_at, self.pacer.ready_at)
        if plan.decided and plan.pacer.breaker_open:
            plan.to_send = []  # Decide on everything first: after the canary comes a long wait.
        return plan

    def send(
        self, plan: RoundPlan, source: LetterSource, while_waiting: Callable[[], None] | None = None
    ) -> list[Change]:
        if not plan.to_send:
            return []
        started = self.clock.now()
        if plan.is_probing:
            results = self._send_until_one_is_answered(plan.to_send, while_waiting)
        else:
            results = self.target_client.send([planned.request for planned in plan.to_send], while_waiting)
        return self.conclude(plan, results, source, started)

    def conclude(
        self, plan: RoundPlan, results: Sequence[SendResult], source: LetterSource, started: float
    ) -> list[Change]:
        """Tell the pacer how a round went, and work out what becomes of each letter that was sent."""
        now = self.clock.now()
        delivered, failed = [], []
        for planned, result in zip(plan.to_send, results, strict=False):
            if isinstance(result, Accepted):
                delivered.append(self._delivered(plan, planned, result, now))
            elif isinstance(result, Failure):
                failed.append((planned, result))
        if plan.is_probing and delivered:
            failures = [self._overtaken(planned.letter, failure, now) for planned, failure in failed]
        else:
            failures = [
                self._failed(plan, planned, failure, now, others_in_round_succeeded=bool(delivered))
                for planned, failure in failed
            ]
        by_change = [(change, failure) for change, (_, failure) in zip(failures, failed, strict=True)]
        plan.pacer.observe(
            _round_results([each.after for each in delivered], by_change, plan.pacer), started, now
        )
        refusals = [change.after for change in failures if change.after.is_refused]
        if refusals and plan.pacer.is_refused and plan.pacer is not self.fallback_pacer:
            source.note_refusal(Failure(refusals[-1].cause, refusals[-1].signature))
        self._log_failures(failed, plan.to or self.target)
        return delivered + failures

    def conclude_without_history(self, plan: RoundPlan, started: float) -> None:
        """For a round that was accepted whole, and a caller that stores no revision of a delivered letter."""
        delivered = [planned.letter for planned in plan.to_send]
        plan.pacer.observe(_round_results(delivered, [], plan.pacer), started, self.clock.now())

    def _send_until_one_is_answered(
        self, letters: list[PlannedLetter], while_waiting: Callable[[], None] | None
    ) -> list[SendResult]:
        """Each goes straight after the last has failed, so that an outage is unlikely to end between them."""
        last_start = self.clock.now() + self.policy.target_config.retry.attempt_timeout
        results: list[SendResult] = []
        for planned in letters:
            (result,) = self.target_client.send([planned.request], while_waiting)
            results.append(result)
            may_be_poison = isinstance(result, Failure) and result.cause is Cause.TRANSIENT
            if not may_be_poison or self.clock.now() > last_start:
                break
        return results

    def _overtaken(self, letter: Letter, failure: Failure, now: float) -> Change:
        """To send it again would put it out of order, which only an operator may choose."""
        return Change(
            letter, letter.refused(State.PARKED, failure, Reason.OVERTAKEN.text(), now, tried_at=now)
        )

    def _delivered(self, plan: RoundPlan, planned: PlannedLetter, accepted: Accepted, now: float) -> Change:
        letter, request = planned.letter, planned.request
        elsewhere = plan.to if plan.to != letter.target else ""
        if request.outcome_unknown:
            note = Reason.HANDED_OVER.text(function=request.target, request_id=accepted.request_id)
        elif plan.pacer is self.fallback_pacer:
            note = f"delivered to the fallback {plan.to} {accepted.note}"
        else:
            note = f"delivered to {plan.to} {accepted.note}" if plan.to else f"delivered {accepted.note}"
        handed_over_as = accepted.request_id if request.outcome_unknown else ""
        after = letter.moved(
            State.DELIVERED, note.strip(), now, delivered_to=elsewhere, handed_over_as=handed_over_as
        )
        return Change(letter, after, planned.keys_to_record)

    def _failed(
        self,
        plan: RoundPlan,
        planned: PlannedLetter,
        failure: Failure,
        now: float,
        *,
        others_in_round_succeeded: bool,
    ) -> Change:
        letter, self.last_failure = planned.letter, failure.signature
        if plan.pacer is self.fallback_pacer:
            # What the fallback thinks of a letter says nothing about its own target.
            note = Reason.FALLBACK_FAILED.text(error=failure.signature)
            return Change(letter, letter.moved(letter.state, note, now, tried_at=now), stays_loaded=True)
        last_success = self.pacer.pace.succeeded_at
        succeeded_since_its_last_try = bool(letter.tried_at) and last_success > letter.tried_at
        others_succeeded = others_in_round_succeeded or last_success == now or succeeded_since_its_last_try
        change = self.policy.after_failure(
            letter,
            planned.parsed,
            failure,
            now,
            others_succeeded=others_succeeded,
            in_group=bool(planned.request.group),
        )

        tokens_spent = letter.tokens_spent + failure.token_is_spent
        return change._replace(after=change.after._replace(tokens_spent=tokens_spent))

    def _log_failures(self, failed: list[tuple[PlannedLetter, Failure]], target: str) -> None:
        alike: dict[tuple[str, Cause, str], list[str]] = defaultdict(list)
        for planned, failure in failed:
            alike[planned.letter.incident, failure.cause, failure.signature].append(planned.letter.id)
        for (incident, cause, signature), ids in alike.items():
            event = "throttled" if cause is Cause.THROTTLED else "redelivery failed"
            self.log(
                event,
                target=target,
                incident=incident,
                cause=cause,
                signature=signature,
                count=len(ids),
                letters=ids,
            )

    def _empty_plan(self, source: LetterSource, now: float) -> RoundPlan:
        """A plan for the fallback if that can take a round sooner, and otherwise for the target."""
        config, failing_since = self.policy.target_config, self.pacer.pace.failing_since
        if self.fallback_pacer and config.fallback and failing_since and not self.fallback_paused:
            # The target keeps its turn for canaries, or it would never be seen to recover.
            fallback_at = max(now, self.fallback_pacer.ready_at, failing_since + config.fallback_after)
            if fallback_at < self.pacer.ready_at:
                self.fallback_pacer.pace.next_at = max(self.fallback_pacer.pace.next_at, fallback_at)
                return RoundPlan(self.fallback_pacer, config.fallback)
        return RoundPlan(self.pacer, source.to)

    def _room(self, plan: RoundPlan, now: float) -> int:
        """How many letters the round may hold, by the pacer and by `max_backlog`."""
        destination = plan.to or self.target
        is_fallback = plan.pacer is self.fallback_pacer
        most = None if is_fallback else self.policy.config.for_target(destination).max_backlog
        depth = self.target_client.depth(destination) if most else None
        if most is None or depth is None:
            return plan.pacer.round_size
        if depth > most:
            plan.again_at = now + _QUEUE_DEPTH_POLL
            plan.note = f"the queue holds {units.count(depth, 'message')}, over max_backlog ({most:,})"
            return 0
        return min(plan.pacer.round_size, max(1, most - depth))


def _round_results(
    delivered: list[Letter], failed: list[tuple[Change, Failure]], pacer: Pacer
) -> RoundResults:
    """Sorts a round's failures into those that are the letters' own, and those that may be the target's."""
    rejected = poison = first_tries_failed = refused = 0
    target_failures = []
    for change, failure in failed:
        assert change.before
        was_tried, cost_an_attempt = change.before.has_failed, change.after.attempts > change.before.attempts
        first_tries_failed += not was_tried and failure.cause is not Cause.THROTTLED
        if not (change.stays_loaded or failure.cause.is_temporary):
            rejected += 1
            refused += failure.cause.is_refusal
        elif was_tried and cost_an_attempt and not pacer.breaker_open:
            poison += 1
        else:
            target_failures.append(failure)
    repeats_accepted = sum(letter.attempts > 0 for letter in delivered)
    return RoundResults(
        len(delivered), target_failures, rejected, poison, first_tries_failed, repeats_accepted, refused
    )
