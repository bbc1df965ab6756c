"""The handler of `import`. Its letters come from the job's attachments, and not from a selection."""

import json

from redrive.core.files import exports
from redrive.core.jobs.outcomes import Ending, JobStatus, Outcome, OutcomeType, SkipReason
from redrive.core.letters.change import Change
from redrive.core.letters.enums import HoldScope, State
from redrive.core.letters.letter import Letter
from redrive.core.letters.reasons import Reason
from redrive.flows.jobs import orders
from redrive.flows.jobs.handlers.base import JobHandler, StepResult
from redrive.flows.ports import BucketFailed


class ImportHandler(JobHandler):
    """Stores one attached page of letters in each step."""

    success_outcome = OutcomeType.IMPORTED
    _has_read_every_page = False

    @property
    def is_finished(self) -> bool:
        return self._has_read_every_page

    def step(self) -> StepResult:
        now, letters = self.now(), self._page_at_cursor()
        self.progress.record.cursor += 1
        self._has_read_every_page = not letters
        for known in self.ledger.get(list(letters), payloads=False):
            del letters[known.id]
            if known.job == self.job.id:
                self.progress.count(self.outcome_of(known))  # Dispatch died before saving the count.
            else:
                self.progress.count(Outcome(OutcomeType.SKIPPED, SkipReason.ALREADY_IMPORTED))
        self.commit([Change(None, self._imported(letter, now)) for letter in letters.values()])
        return StepResult()

    def end(self, ending: Ending) -> None:
        if ending.status is JobStatus.CANCELLED and not self.progress.record.ending:
            self._count_stored_of_next_page()
        super().end(ending)

    def _count_stored_of_next_page(self) -> None:
        """A run that died may have stored some of its letters, and not saved their count."""
        try:
            ids = list(self._page_at_cursor())
        except (orders.OrdersChanged, BucketFailed):
            return  # A cancel must end a job whose attachments cannot be read.
        stored = self.ledger.get(ids, payloads=False)
        self.progress.count(Outcome(self.success_outcome), sum(each.job == self.job.id for each in stored))

    def _page_at_cursor(self) -> dict[str, Letter]:
        """By letter id. It is empty past the last page."""
        page = orders.read_attachment(self.ledger, self.job, self.lane_job, self.progress.record.cursor)
        try:
            letters = [exports.load(json.loads(line)) for line in (page or b"").splitlines()]
        except ValueError:  # A job of release 0.1.0 has no digest to show the damage.
            raise orders.OrdersChanged from None
        return {letter.id: letter for letter in letters}

    def _imported(self, letter: Letter, now: float) -> Letter:
        # Nobody has said that it may be sent, so an unfinished letter waits for an operator.
        state = letter.state if letter.state.finished else State.PARKED
        # What a file says was refused, at some time and to someone, is no reason to hold live letters.
        note = Reason.IMPORTED_BY_JOB.text(job=self.job.id)
        team = self.lane.services.config.team_of(letter.sender, letter.target, letter.queue)
        return letter.moved(state, note, now, hold_scope=HoldScope.NOTHING, team=team)
