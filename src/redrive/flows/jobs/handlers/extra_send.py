"""The handlers that send a letter as a retry does, and leave it in the state that it is in."""

from dataclasses import replace

from redrive.core.jobs.outcomes import Outcome, OutcomeType
from redrive.core.jobs.records import Job, LaneJob
from redrive.core.letters.change import Change
from redrive.core.letters.letter import Letter
from redrive.core.letters.reasons import Reason
from redrive.flows.dispatch.leased_lane import LeasedLane
from redrive.flows.jobs.handlers.retry import RetryHandler


class ExtraSendHandler(RetryHandler):
    """A letter gains only a note, from which its outcome can be read."""

    def __init__(self, job: Job, lane_job: LaneJob, lane: LeasedLane) -> None:
        super().__init__(job, lane_job, lane)
        self._runner = replace(self._runner, dedupe_lookup=None)  # A second delivery is what was asked for.

    @classmethod
    def outcome_of(cls, letter: Letter) -> Outcome:
        match Reason.read(letter.reason):
            case Reason.HANDED_OVER_BY_JOB:
                return Outcome(OutcomeType.HANDED_OVER)
            case Reason.SENT_AGAIN_BY_JOB | Reason.COPIED_BY_JOB:
                return Outcome(cls.success_outcome)
        failed = letter.last_step_was_a_failed_send
        return Outcome(OutcomeType.FAILED if failed else OutcomeType.NOT_SENT, letter.reason)

    def _update_holds(self, changes: list[Change]) -> None:
        """It finishes no letter, and so lifts no hold."""

    def _not_accepted(self, before: Letter, after: Letter) -> Letter:
        return before.moved(before.state, after.reason, after.changed_at, tried_at=after.tried_at)

    def _noted(self, before: Letter, after: Letter, reason: Reason) -> Letter:
        reason = Reason.HANDED_OVER_BY_JOB if after.handed_over_as else reason
        note = reason.text(job=self.job.id, target=self.destination)
        return before.moved(before.state, note, after.changed_at)


class ResendHandler(ExtraSendHandler):
    """Sends delivered letters again."""

    def _accepted(self, before: Letter, after: Letter) -> Letter:
        noted = self._noted(before, after, Reason.SENT_AGAIN_BY_JOB)
        # It stays empty once the letter's own target has had it, wherever it is sent later.
        delivered_to = after.delivered_to if before.delivered_to else ""
        noted = noted._replace(delivered_to=delivered_to, handed_over_as=after.handed_over_as)
        return self._with_repair(before, noted)


class CopyHandler(ExtraSendHandler):
    """Sends letters to another target. What that makes of them says nothing of the letters themselves."""

    success_outcome = OutcomeType.COPIED
    watches_handovers = False

    def _accepted(self, before: Letter, after: Letter) -> Letter:
        return self._noted(before, after, Reason.COPIED_BY_JOB)
