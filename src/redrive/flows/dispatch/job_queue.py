"""Which of a lane's jobs dispatch should work on next."""

from redrive.core.jobs.records import Job, LaneJob
from redrive.flows.jobs.handlers import HANDLERS
from redrive.flows.ports import Ledger

_ABANDONED_AFTER = 86400.0


class JobQueue:
    """The jobs that have work in one lane."""

    def __init__(self, ledger: Ledger, lane_id: str) -> None:
        self.seen: list[LaneJob] = []  # At the last look.
        self.paused: set[str] = set()  # The ids of jobs that wait for a pause to be lifted.
        self._ledger, self._lane_id = ledger, lane_id

    def next_job(self, now: float) -> tuple[Job, LaneJob] | None:
        self.seen, runnable = [], []
        for lane_job in self._ledger.read(LaneJob, self._lane_id):
            job = next(iter(self._ledger.read(Job, lane_job.job)), None)
            if job is None:
                # The command that is starting it writes the job last, and may have died first.
                if now > lane_job.created_at + _ABANDONED_AFTER:
                    self._ledger.delete(lane_job)
                continue
            self.seen.append(lane_job)
            if job.verb not in HANDLERS:
                continue  # A later CLI started it. It waits for the deployment to be upgraded.
            if job.cancelled_by or job.id not in self.paused:
                runnable.append((job, lane_job))
        return min(runnable, key=lambda pair: _priority(pair[0]), default=None)


def goes_before(job: Job, other: Job) -> bool:
    """Whether a lane that has work for both does all of `job` first."""
    return job.verb in HANDLERS and _priority(job) < _priority(other)


def _priority(job: Job) -> tuple[bool, float]:
    """A job that sends nothing is quick, and an erasure should not wait behind a slow retry."""
    is_slow = HANDLERS[job.verb].sends and not job.cancelled_by
    return is_slow, job.created_at
