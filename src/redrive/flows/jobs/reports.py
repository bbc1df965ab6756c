"""What a job has done so far, summed over its lanes."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from redrive.core.jobs.outcomes import Ending, JobStatus, Outcome, OutcomeType
from redrive.core.jobs.records import Job, JobProgress
from redrive.flows.ports import Ledger
from redrive.flows.queries import search


@dataclass(frozen=True)
class Report:
    """A job with its progress in every lane."""

    job: Job
    outcomes: Counter[Outcome]
    endings: list[Ending]  # One for each lane that has ended.
    notes: list[str]  # What the other lanes are waiting for.

    @property
    def ended(self) -> bool:
        return len(self.endings) >= len(self.job.lanes)

    @property
    def handled(self) -> int:
        return self.outcomes.total()

    @property
    def delivered(self) -> int:
        return self.outcomes[Outcome(OutcomeType.DELIVERED)]

    @property
    def failed(self) -> int:
        return sum(count for outcome, count in self.outcomes.items() if outcome.is_failure)

    @property
    def status(self) -> JobStatus:
        if not self.ended:
            return JobStatus.CANCELLING if self.job.cancelled_by else JobStatus.RUNNING
        statuses = {ending.status for ending in self.endings}
        if JobStatus.CANCELLED in statuses:
            return JobStatus.CANCELLED
        return JobStatus.STOPPED if JobStatus.STOPPED in statuses else JobStatus.DONE

    @property
    def stops(self) -> list[str]:
        """Why it stopped by itself, if it did."""
        return sorted({ending.reason for ending in self.endings if ending.status is JobStatus.STOPPED})


def find(ledger: Ledger, prefix: str) -> Job:
    found = {job.id: job for job in ledger.read(Job, prefix)}
    return found[search.only("job", prefix, list(found))]


def follow(ledger: Ledger, job: Job) -> Report:
    return report(find(ledger, job.id), ledger.read(JobProgress, JobProgress.id_of(job.id)))


def history(ledger: Ledger) -> list[Report]:
    """Every job, newest first."""
    progress: dict[str, list[JobProgress]] = defaultdict(list)
    for each in ledger.read(JobProgress):
        progress[each.job].append(each)
    jobs = sorted(ledger.read(Job), key=lambda job: -job.created_at)
    return [report(job, progress[job.id]) for job in jobs]


def report(job: Job, progress: Iterable[JobProgress]) -> Report:
    summed = Report(job, Counter(), [], [])
    for lane in progress:
        summed.outcomes.update(lane.outcomes)
        if lane.ending:
            summed.endings.append(lane.ending)
        elif lane.note:
            summed.notes.append(lane.note)
    return summed
