"""Stores how far a job has come in one lane, so that any later run of dispatch can go on from there."""

from redrive.core.jobs.outcomes import Ending, Outcome
from redrive.core.jobs.records import JobProgress, LaneJob
from redrive.flows.ports import Ledger, record_with_id

_MAX_OUTCOMES = 30


class ProgressStore:
    """Reads, counts into and writes one JobProgress record."""

    def __init__(self, ledger: Ledger, lane_job: LaneJob) -> None:
        self._ledger, self._lane_job = ledger, lane_job
        record_id = JobProgress.id_of(lane_job.job, lane_job.lane)
        self.record = record_with_id(ledger, JobProgress, record_id) or JobProgress(record_id)
        self._saved_cursor = self._cursor

    @property
    def has_unsaved_cursor(self) -> bool:
        return self._cursor != self._saved_cursor

    @property
    def _cursor(self) -> tuple[int, int]:
        return self.record.cursor, len(self.record.read_ahead)

    def count(self, outcome: Outcome, number: int = 1) -> None:
        counts = self.record.outcomes
        if outcome.reason and outcome not in counts and len(counts) >= _MAX_OUTCOMES:
            outcome = Outcome(outcome.type, "other reasons")
        if number:
            counts[outcome] += number

    def save(self, undecided: list[int]) -> bool:
        """False if another run has written it meanwhile."""
        self.record.undecided, self._saved_cursor = undecided, self._cursor
        return self._ledger.write(self.record)

    def end(self, ending: Ending, undecided: list[int], now: float) -> None:
        """A run that dies part way leaves the ending stored, and the next one finishes the clean-up."""
        self.record.ending = self.record.ending or ending
        self.record.ended_at = self.record.ended_at or now
        if self.save(undecided):
            if self._lane_job.attachments:
                self._ledger.purge([self._lane_job.attachments])
            self._ledger.delete(self._lane_job)
