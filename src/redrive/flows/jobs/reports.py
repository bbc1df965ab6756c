"""What a job has done so far, summed over its lanes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from redrive.core.jobs.controls import Control
from redrive.core.jobs.outcomes import Ending, JobStatus, Outcome, OutcomeType, SkipReason
from redrive.core.jobs.records import Job, JobProgress
from redrive.core.jobs.verbs import Verb
from redrive.flows import audit_trail
from redrive.flows.ports import Ledger
from redrive.flows.queries import search

# Any other skipped letter was already as the job would have left it, or was never the job's to change.
_MISSED_IF_SKIPPED = {
    Verb.RETRY: (SkipReason.ALREADY_DISCARDED, SkipReason.ALREADY_ERASED, SkipReason.GONE),
    Verb.RESEND: tuple(SkipReason),
    Verb.COPY: tuple(SkipReason),
    Verb.DISCARD: (SkipReason.ALREADY_DELIVERED,),
    Verb.RESTORE: (SkipReason.ALREADY_ERASED, SkipReason.GONE),
}


@dataclass(frozen=True)
class Report:
    """A job with its progress in every lane."""

    job: Job
    outcomes: Counter[Outcome]
    endings: list[Ending]  # One for each lane that has ended.
    notes: list[str]  # What the other lanes are waiting for.
    has_begun: bool = True  # Dispatch has saved progress in some lane.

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
    def handed_over(self) -> int:
        return self.outcomes[Outcome(OutcomeType.HANDED_OVER)]

    @property
    def succeeded(self) -> int:
        skipped = sum(
            count for outcome, count in self.outcomes.items() if outcome.type is OutcomeType.SKIPPED
        )
        return self.handled - self.failed - skipped

    @property
    def fell_short(self) -> int:
        """The letters that are not as the job was meant to leave them."""
        missed = _MISSED_IF_SKIPPED.get(self.job.verb, ())
        return self.failed + sum(self.outcomes[Outcome(OutcomeType.SKIPPED, reason)] for reason in missed)

    @property
    def status(self) -> JobStatus:
        if not self.ended:
            return JobStatus.CANCELLING if self.job.cancelled_by else JobStatus.RUNNING
        statuses = {ending.status for ending in self.endings}
        if JobStatus.CANCELLED in statuses:
            return JobStatus.CANCELLED
        if JobStatus.STOPPED in statuses:
            return JobStatus.STOPPED
        if self.succeeded:
            return JobStatus.PARTIAL if self.fell_short else JobStatus.DONE
        if self.fell_short:
            return JobStatus.FAILED
        return JobStatus.SKIPPED if self.job.verb is Verb.RETRY else JobStatus.DONE

    @property
    def is_queued(self) -> bool:
        return self.status is JobStatus.RUNNING and not self.has_begun

    @property
    def phase(self) -> str:
        """Its status, for people. Scripts know a job that is queued or waits as running."""
        if self.is_queued:
            return "queued"
        all_lanes_wait = len(self.notes) + len(self.endings) >= len(self.job.lanes)
        return "waiting" if self.status is JobStatus.RUNNING and all_lanes_wait else self.status

    @property
    def stops(self) -> list[str]:
        """Why it stopped by itself, if it did."""
        return sorted({ending.reason for ending in self.endings if ending.status is JobStatus.STOPPED})


def find(ledger: Ledger, prefix: str) -> Job:
    found = audit_trail.jobs(ledger, prefix)
    return found[prefix if prefix in found else search.only("job", prefix, list(found))]


def follow(ledger: Ledger, job: Job) -> Report:
    return report(find(ledger, job.id), ledger.read(JobProgress, JobProgress.id_of(job.id)))


def history(ledger: Ledger) -> list[Report]:
    """Every job, newest first."""
    progress: dict[str, list[JobProgress]] = defaultdict(list)
    for each in ledger.read(JobProgress):
        progress[each.job].append(each)
    jobs = sorted(audit_trail.jobs(ledger).values(), key=lambda job: -job.created_at)
    return [report(job, progress[job.id]) for job in jobs]


def with_controls(ledger: Ledger) -> list[Report | Control]:
    """The whole audit trail, newest first."""
    entries: list[Report | Control] = [*history(ledger), *audit_trail.controls(ledger).values()]
    return sorted(entries, key=lambda entry: -time_of(entry))


def time_of(entry: Report | Control) -> float:
    return entry.at if isinstance(entry, Control) else entry.job.created_at


def report(job: Job, progress: Sequence[JobProgress]) -> Report:
    summed = Report(job, Counter(), [], [], has_begun=bool(progress))
    for lane in progress:
        summed.outcomes.update(lane.outcomes)
        if lane.ending:
            summed.endings.append(lane.ending)
        elif lane.note:
            summed.notes.append(lane.note)
    for outcome in [each for each, count in summed.outcomes.items() if not count]:
        del summed.outcomes[outcome]
    if summed.ended and summed.status is not JobStatus.CANCELLED:
        # A cancel that came after the end did nothing, and is no part of the job's record.
        return replace(summed, job=replace(job, cancelled_by=""))
    return summed
