"""Which of a lane's jobs dispatch works on now."""

from collections.abc import Iterable
from dataclasses import replace

from redrive.core.jobs.records import Job, LaneJob
from redrive.flows import audit_trail
from redrive.flows.jobs import orders
from redrive.flows.jobs.handlers import HANDLERS
from redrive.flows.ports import BucketFailed, Ledger, record_with_id

_ABANDONED_AFTER = 86400.0
_MOST_RETRIES_AT_ONCE = 4  # Each keeps letters in memory.


class JobQueue:
    """The jobs that have work in one lane."""

    def __init__(self, ledger: Ledger, lane_id: str, target: str) -> None:
        self.seen: list[LaneJob] = []  # At the last look.
        self.paused: set[str] = set()  # The ids of jobs that wait for a pause to be lifted.
        self.changed: set[str] = set()  # The ids of jobs whose LaneJob has been rewritten.
        self.postponed_until: dict[str, float] = {}  # By job id. It keeps its letters, and takes no turn.
        # The ids of jobs that are over, and whose attachments could not be deleted. The next run tries again.
        self.not_cleaned_up: set[str] = set()
        self._cancelled: set[str] = set()
        self._ledger, self._lane_id, self._target = ledger, lane_id, target

    def runnable(self, now: float) -> list[tuple[Job, LaneJob]]:
        """The lane's jobs that are not paused. `first_to_run` says which of them go now."""
        self.seen, runnable = [], []
        for lane_job in self._ledger.read(LaneJob, self._lane_id):
            if lane_job.job in self.not_cleaned_up:
                self.seen.append(lane_job)
                continue
            job = audit_trail.accept_job(self._ledger, lane_job.job)
            if job is None:
                # The command that is starting it writes the job last, and may have died first.
                if now > lane_job.created_at + _ABANDONED_AFTER:
                    self._remove_abandoned(lane_job)
                continue
            if self._lane_id not in job.lanes:
                self._ledger.delete(lane_job)  # It was added after the job was accepted.
                continue
            if not orders.is_unchanged(job, lane_job):
                # Its command writes it again after the uploads, which may have ended since it was read.
                lane_job = record_with_id(self._ledger, LaneJob, lane_job.id) or lane_job
            self.seen.append(lane_job)
            if job.verb not in HANDLERS:
                continue  # A later CLI started it. It waits for the deployment to be upgraded.
            if job.cancelled_by:
                self._cancelled.add(job.id)
            if not orders.is_unchanged(job, lane_job):
                self.changed.add(job.id)
                runnable.append((job, self._with_its_own_folder(lane_job)))
            elif job.cancelled_by or job.id not in self.paused:
                runnable.append((job, lane_job))
        return runnable

    def is_postponed(self, job: Job, now: float) -> bool:
        return now < self.postponed_until.get(job.id, 0)

    def is_cancelled(self, job: Job) -> bool:
        """As of now, and not of the last look."""
        if job.id in self._cancelled:
            return True
        ordered = record_with_id(self._ledger, Job, job.id)
        if is_cancelled := bool(ordered and ordered.cancelled_by):
            audit_trail.accept_job(self._ledger, job.id)
        return is_cancelled

    def _remove_abandoned(self, lane_job: LaneJob) -> None:
        try:
            if lane_job.attachments:
                self._ledger.purge([self._with_its_own_folder(lane_job).attachments])
        except BucketFailed:
            self.not_cleaned_up.add(lane_job.job)
        else:
            self._ledger.delete(lane_job)

    def _with_its_own_folder(self, lane_job: LaneJob) -> LaneJob:
        """Ending a job deletes the folder that its LaneJob names, and a rewritten one could name any."""
        folder = self._ledger.location_for(self._target, LaneJob.folder_of(self._lane_id, lane_job.job))
        return replace(lane_job, attachments=folder)


def first_to_run(jobs: Iterable[Job], lane_id: str) -> list[Job]:
    """The jobs that a lane works on side by side, while the others wait.

    A job that sends nothing goes alone: it is quick, and a retry should not send what it is to discard.
    Of many retries the smallest go first, so that one letter never waits for thousands.
    """
    known = [job for job in jobs if job.verb in HANDLERS]
    if quick := [job for job in known if job.cancelled_by or not job.verb.sends]:
        return [min(quick, key=lambda job: job.created_at)]
    return sorted(known, key=lambda job: (job.lanes[lane_id], job.created_at))[:_MOST_RETRIES_AT_ONCE]
