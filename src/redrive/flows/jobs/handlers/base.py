"""What the handlers of all verbs share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from redrive.core.delivery.pacing import Pacer
from redrive.core.delivery.request import Unsendable
from redrive.core.jobs.outcomes import GONE, Ending, Outcome, OutcomeType, SkipReason
from redrive.core.jobs.records import Job, LaneJob
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.change import Change, left_out
from redrive.core.letters.enums import HoldScope
from redrive.core.letters.failure import Failure
from redrive.core.letters.letter import IndexEntry, Letter
from redrive.core.letters.reasons import Reason
from redrive.flows.delivery.source import LoadedLetter
from redrive.flows.dispatch.lease import LeaseLost
from redrive.flows.dispatch.leased_lane import AT_ONCE, LeasedLane
from redrive.flows.jobs.progress import ProgressStore
from redrive.flows.jobs.source import JobSource


class StepResult(NamedTuple):
    """What a handler tells dispatch after one step."""

    again_at: float = AT_ONCE
    paused: bool = False  # It can do nothing until a pause is lifted.
    stop_reason: str = ""  # Why the job should stop by itself.


class JobHandler(ABC):
    """Carries out one job in one lane, a step at a time. Dispatch saves its progress after each step."""

    success_outcome: ClassVar[OutcomeType]
    needs_payloads: ClassVar[bool] = False

    def __init__(self, job: Job, lane_job: LaneJob, lane: LeasedLane) -> None:
        self.job, self.lane_job, self.lane = job, lane_job, lane
        self.ledger, self.now = lane.services.ledger, lane.services.clock.now
        self.progress = ProgressStore(self.ledger, lane_job)
        self.source = JobSource(self.ledger, job, lane_job, self.progress.record, self._load)
        self.destination = job.to or lane.target
        self.pacer: Pacer | None = None  # If it sends.
        self.changed_ids: set[str] = set()  # Of letters that it has written, until other jobs have been told.

    @abstractmethod
    def step(self) -> StepResult:
        """Deal with some of the letters, and `commit` the changes."""

    def prepare(self, letter: Letter) -> LoadedLetter:
        """Make a selected letter ready for `step`. Raises Unsendable if the job cannot be done to it."""
        return LoadedLetter(letter, None)

    @classmethod
    def outcome_of(cls, letter: Letter) -> Outcome:
        """What this job did to a letter, judging by the revision that it wrote."""
        return Outcome(cls.success_outcome)

    def ready_at(self) -> float:
        return AT_ONCE

    @property
    def sends_to_own_target(self) -> bool:
        """A redirect may name the letters' own target."""
        return self.destination == self.lane.target

    @property
    def is_finished(self) -> bool:
        return self.source.is_read_to_end and not self.source.loaded

    def commit(self, changes: Sequence[Change]) -> None:
        """Write the changes, and count the letters that they have dealt with."""
        made = self.lane.commit([self._with_job_id(change) for change in changes])
        self.source.apply(made)
        self.changed_ids.update(change.after.id for change in made)
        for change in made:
            if not change.stays_loaded:
                self.progress.count(self.outcome_of(change.after))
        for expired in left_out(changes, made):
            del self.source.loaded[expired.after.id]
            # A send stands though nothing is left to record it on.
            has_outcome = self.job.verb.sends and not expired.stays_loaded
            self.progress.count(self.outcome_of(expired.after) if has_outcome else GONE)

    def keep_hold(self, change: Change) -> None:
        """Call this before committing a change that may finish a letter with no delivery to its target.

        If that letter was holding back its sender's others, nothing has shown that the refusal is over.
        So the lane remembers it, and holds the letters that wait behind.
        """
        before, after = change.before, change.after
        if (
            before
            and before.holds is not HoldScope.NOTHING
            and after.state.finished
            and not after.duplicate_of
        ):
            self.lane.remember_refusal(before.sender, Failure(before.cause, before.signature))

    def save_progress(self) -> None:
        if not self.progress.save(self.source.undecided_positions()):
            raise LeaseLost

    def save_cursor(self) -> None:
        """Call this before changing letters, so that the next run knows which it may have to count."""
        if self.progress.has_unsaved_cursor:
            self.save_progress()

    def count_unsaved_outcomes(self) -> bool:
        """Count the letters that a run changed just before it died. False if there are none."""
        letters = self.source.take_changed_by_last_run()
        for letter in letters:
            self.progress.count(self.outcome_of(letter))
        return bool(letters)

    def end(self, ending: Ending) -> None:
        self.count_unsaved_outcomes()
        self.progress.end(ending, self.source.undecided_positions(), self.now())

    def _with_job_id(self, change: Change) -> Change:
        """By this id, a run that takes over from one that died knows which letters are dealt with."""
        return (
            change if change.stays_loaded else change._replace(after=change.after._replace(job=self.job.id))
        )

    def _keeps_killing_dispatch(self, letter: Letter) -> bool:
        """Parking does not take a letter out of a job, which would send it for ever."""
        if not (self.job.verb.sends and letter.crashes):
            return False
        has_changed_in_job = letter.changed_at > self.job.created_at
        return has_changed_in_job and Reason.read(letter.reason) is Reason.DISPATCH_DIED_REPEATEDLY

    def _load(self, entries: Sequence[IndexEntry]) -> list[LoadedLetter]:
        letters = self.ledger.get([entry.id for entry in entries], payloads=self.needs_payloads)
        self.progress.count(GONE, len(entries) - len(letters))
        loaded = []
        for letter in letters:
            if letter.job == self.job.id:
                # Dispatch died after changing it, and before saving the count.
                self.progress.count(self.outcome_of(letter))
            elif reason := reason_to_skip(self.job, letter):
                self.progress.count(Outcome(OutcomeType.SKIPPED, reason))
            elif self._keeps_killing_dispatch(letter):
                self.progress.count(Outcome(OutcomeType.FAILED, letter.reason))
            else:
                try:
                    loaded.append(self.prepare(letter))
                except Unsendable as problem:
                    self.progress.count(Outcome(OutcomeType.NOT_SENT, str(problem)))
        return loaded


def reason_to_skip(job: Job, letter: Letter) -> SkipReason | None:
    if letter.erased and job.verb is not Verb.ERASE:
        return SkipReason.ALREADY_ERASED
    if job.auto_release_rule not in ("", letter.sender):
        return SkipReason.OTHER_RULE
    if letter.state not in job.verb.acts_on:
        return SkipReason.already(letter.state)
    return None
