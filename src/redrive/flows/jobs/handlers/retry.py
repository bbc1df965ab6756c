"""The handler of `retry`: sends the selected letters, canary first, and stops if failures mount."""

import math
from dataclasses import replace
from typing import ClassVar

from redrive.core.delivery.handover import CANARY_WAIT
from redrive.core.delivery.holds import holds_back
from redrive.core.delivery.request import Unsendable
from redrive.core.jobs.outcomes import Outcome, OutcomeType, SkipReason
from redrive.core.jobs.records import Job, LaneJob
from redrive.core.jobs.repairs import Repair, with_edit_in_history
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.change import Change
from redrive.core.letters.enums import State
from redrive.core.letters.ids import sender_key
from redrive.core.letters.letter import Letter
from redrive.flows.delivery.plan import RoundPlan
from redrive.flows.delivery.source import LoadedLetter
from redrive.flows.dispatch import returns
from redrive.flows.dispatch.leased_lane import AT_ONCE, LeasedLane
from redrive.flows.jobs.handlers.base import JobHandler, StepResult
from redrive.flows.jobs.orders import AttachedRepair

_FAILED_CANARIES = 3
_FAILURES_TOLERATED, _SHARE_TOLERATED = 10, 0.2
# Steps of the target's backoff: some ten seconds, and some fifteen.
_GIVE_UP_ON_LETTERS, _GIVE_UP_ON_JOB = 5, 6


class RetryHandler(JobHandler):
    """Sends one round in each step, to the letters' own target or to the one that the job names."""

    success_outcome = OutcomeType.DELIVERED
    needs_payloads = True
    watches_handovers: ClassVar[bool] = True

    def __init__(self, job: Job, lane_job: LaneJob, lane: LeasedLane) -> None:
        super().__init__(job, lane_job, lane)
        # The operator believes it is mended, so a job does not wait out the backlog's backoff.
        self.pacer = pacer = lane.pacer_for(self.destination, self.progress.record.pace)
        pacer.own_limit = (job.rate or math.inf) * job.share_of_rate(lane.record.id)
        if self.sends_to_own_target:
            pacer.lane_pace = lane.record.pace
            if not self.progress.record.revision:
                pacer.pace.rate, pacer.pace.gain = lane.record.pace.rate, lane.record.pace.gain
        self._runner = replace(lane.runner, pacer=pacer, fallback_pacer=None)
        self._repair = AttachedRepair(self.ledger, job, lane_job) if job.repaired else None

    def ready_at(self) -> float:
        return self._runner.ready_at(self.source)

    def prepare(self, letter: Letter) -> LoadedLetter:
        loaded = prepared(letter, self.job, self._repair.of(letter.id) if self._repair else None)
        if self.source.was_loaded_by_last_run(letter.id) and letter.tried_at > self.job.created_at:
            # Or a job with long waits, and so many runs, would never come to give up on a letter.
            loaded.letter = loaded.letter.with_failures_of(letter)
        return loaded

    def step(self) -> StepResult:
        if self.job.is_automatic and self._refused_since_start():
            return StepResult(stop_reason="the target has refused a letter again")
        if pause := self.lane.pause_of(self.destination):
            self.progress.record.note = f"paused by {pause.caller}"
            return StepResult(paused=True)
        if self.progress.record.canary_until:
            if returns.count_for(self.lane, self.job.id):
                return StepResult(
                    stop_reason="a letter that was handed over came back, so the rest were not sent"
                )
            if self.now() < self.progress.record.canary_until:
                self.progress.record.note = "one letter is handed over; the rest go unless it comes back"
                return StepResult(self.progress.record.canary_until)
        plan = self._runner.plan(self.source)
        self.progress.record.note = plan.note
        if self.watches_handovers and not self.progress.record.canary_until:
            _keep_to_first_handover(plan)
        if reason := self._too_many_failures():  # After a round that kills dispatch, nothing else looks.
            return StepResult(stop_reason=reason)
        self.save_cursor()
        extra_send_by = self.job.id if self.job.verb.is_extra_send else ""
        self._commit_results(self.lane.send(self._runner, plan, self.source, extra_send_by))
        if self._backoff_step >= _GIVE_UP_ON_LETTERS and all(each.letter.tried_at for each in self.source):
            self._give_up_on_loaded_letters()
        return StepResult(plan.again_at if plan.is_empty else AT_ONCE, stop_reason=self._reason_to_stop())

    @classmethod
    def outcome_of(cls, letter: Letter) -> Outcome:
        if letter.handed_over_as:
            return Outcome(OutcomeType.HANDED_OVER)  # If it comes back, `returns` corrects the count.
        if letter.state is State.DELIVERED:
            return Outcome(OutcomeType.DELIVERED)
        if letter.last_step_was_a_failed_send:
            return Outcome(OutcomeType.FAILED, letter.reason)
        if letter.state.finished:
            return Outcome(OutcomeType.SKIPPED, SkipReason.DUPLICATE)
        return Outcome(OutcomeType.NOT_SENT, letter.reason)

    @property
    def _backoff_step(self) -> int:
        return self._runner.pacer.pace.backoff_step

    def _refused_since_start(self) -> bool:
        key = sender_key(self.job.auto_release_rule)
        return any(
            each.last_at > self.job.created_at and holds_back(each, key) for each in self.lane.incidents
        )

    def _commit_results(self, results: list[Change]) -> None:
        """`results` are the changes that a round would make if these were the lane's waiting letters."""
        changes = [change._replace(after=self._revision_to_store(change)) for change in results]
        self._update_holds(changes)
        if handed_over := [change.after for change in changes if _is_handover(change)]:
            self.lane.keep_trying(lambda: returns.watch_for(self.lane, self.job.id, handed_over))
            self.progress.record.canary_until = self.progress.record.canary_until or self.now() + CANARY_WAIT
        self.commit(changes)

    def _update_holds(self, changes: list[Change]) -> None:
        for change in changes:
            if change.after.state is State.DELIVERED and self.sends_to_own_target:
                self.lane.note_delivery_by_job(change.after)
            else:
                self.keep_hold(change)

    def _revision_to_store(self, change: Change) -> Letter:
        before, after = change.before, change.after
        if change.stays_loaded or before is None:
            return after
        if after.state is State.DELIVERED:
            return self._accepted(before, after)
        return self._not_accepted(before, after)

    def _accepted(self, before: Letter, after: Letter) -> Letter:
        """What to store of a letter that the target took."""
        return self._with_repair(before, after)

    def _not_accepted(self, before: Letter, after: Letter) -> Letter:
        """What to store of a letter that failed for good, or was not sent."""
        was_sent = after.last_step_was_a_failed_send
        is_duplicate = after.state.finished and not was_sent
        failed_unchanged_at_own_target = was_sent and self.sends_to_own_target and not self._repair
        if is_duplicate or failed_unchanged_at_own_target:
            return after
        # Nothing new is known of its cause, so it keeps its state and incident, and only gains a note.
        noted = before.moved(before.state, after.reason, after.changed_at, tried_at=after.tried_at)
        noted = noted._replace(tokens_spent=after.tokens_spent)
        return with_edit_in_history(before, noted, self.job) if self._repair and was_sent else noted

    def _with_repair(self, before: Letter, after: Letter) -> Letter:
        """For a letter that has been accepted. It keeps the original too."""
        sent = self.source.loaded[after.id].parsed
        if not (self._repair and after.content and sent) or sent.payload == after.content.parse().payload:
            return after
        after = after._replace(content=replace(after.content, patched=sent.payload))
        return with_edit_in_history(before, after, self.job)

    def _give_up_on_loaded_letters(self) -> None:
        """Count them as failed, and leave them in the state that they were in."""
        now, changes = self.now(), []
        for letter in (each.letter for each in self.source):
            failed = letter.moved(letter.state, letter.reason, now, tried_at=now, due=0)
            changes.append(Change(letter, self._not_accepted(letter, failed)))
        self.commit(changes)
        self.source.load_more(1)

    def _too_many_failures(self) -> str:
        outcomes = self.progress.record.outcomes
        failed = sum(count for outcome, count in outcomes.items() if outcome.type is OutcomeType.FAILED)
        delivered = outcomes[Outcome(self.success_outcome)] + outcomes[Outcome(OutcomeType.HANDED_OVER)]
        if not delivered and failed >= _FAILED_CANARIES:
            return "the canary failed, so the rest were not sent"
        if self.source.was_refused:
            return f"the target is refusing them ({self._runner.last_failure}), so the rest were not sent"
        if failed > max(_FAILURES_TOLERATED, _SHARE_TOLERATED * (failed + delivered)):
            return "failures were mounting, so the rest were not sent"
        return ""

    def _reason_to_stop(self) -> str:
        if reason := self._too_many_failures():
            return reason
        if self._backoff_step >= _GIVE_UP_ON_JOB and self.source.loaded:
            return f"the target is still failing ({self._runner.last_failure})"
        return ""


def _is_handover(change: Change) -> bool:
    earlier_request_id = change.before.handed_over_as if change.before else ""
    return change.after.handed_over_as not in ("", earlier_request_id)


def _keep_to_first_handover(plan: RoundPlan) -> None:
    """The first letter that can only be handed over is the canary of all such letters."""
    for position, planned in enumerate(plan.to_send):
        if planned.request.outcome_unknown:
            del plan.to_send[position + 1 :]
            return


def prepared(letter: Letter, job: Job, repair: Repair | None) -> LoadedLetter:
    """The letter as a retry sends it."""
    # The operator has seen what went before, so the letter starts afresh.
    letter = letter._replace(attempts=0, failed_sends=0, tried_at=0, due=0)
    if not job.verb.is_extra_send:  # Otherwise it may be delivered, and yet to come back from a handover.
        letter = letter._replace(handed_over_as="")
    loaded = LoadedLetter.of(letter)
    if job.verb is Verb.RESEND and letter.delivered_to and not job.to:
        went = f"it went to {letter.delivered_to} instead of its own target"
        return replace(loaded, problem=f"{went}, so say where to send it")
    if repair and loaded.parsed and letter.content:
        try:
            text = repair.apply(loaded.parsed.payload, letter.id)
        except Unsendable as problem:
            return replace(loaded, problem=str(problem))
        if text != loaded.parsed.payload:  # Or a broken rendering would pass for mended.
            loaded.parsed = replace(letter.content, patched=text).parse()
    if job.group and loaded.parsed:
        loaded.parsed = replace(loaded.parsed, group=job.group)
    return loaded
