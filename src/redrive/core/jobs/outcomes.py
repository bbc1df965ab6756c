"""What became of a job's letters, and how the job ended. Both are stored, and shown, as their text."""

from enum import StrEnum
from typing import NamedTuple


class OutcomeType(StrEnum):
    """What a job did with one letter."""

    DELIVERED = "delivered"
    DISCARDED = "discarded"
    RESTORED = "restored"
    ERASED = "erased"
    IMPORTED = "imported"
    MOVED = "moved"
    FAILED = "failed"  # It was sent, and the target did not accept it.
    NOT_SENT = "not sent"  # It could not be sent.
    SKIPPED = "skipped"  # It no longer needed the job.


class Outcome(NamedTuple):
    """One row of a job's report. The letters that share it are counted together."""

    type: OutcomeType | None  # None for an outcome that only a later release knows.
    reason: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.type, self.reason)))

    @classmethod
    def read(cls, text: str) -> "Outcome":
        word, _, reason = text.partition(": ")
        return cls(OutcomeType(word), reason) if word in list(OutcomeType) else cls(None, text)

    @property
    def is_failure(self) -> bool:
        return self.type in (OutcomeType.FAILED, OutcomeType.NOT_SENT)


class JobStatus(StrEnum):
    """Where a job stands."""

    RUNNING = "running"
    CANCELLING = "cancelling"
    DONE = "done"
    CANCELLED = "cancelled"
    STOPPED = "stopped"  # By itself, with letters left.


class Ending(NamedTuple):
    """How a job ended in one lane."""

    status: JobStatus
    reason: str = ""  # Why it stopped by itself.

    def __str__(self) -> str:
        return self.reason or self.status.value

    @classmethod
    def read(cls, text: str) -> "Ending":
        if text in (JobStatus.DONE, JobStatus.CANCELLED):
            return cls(JobStatus(text))
        return cls(JobStatus.STOPPED, text)
