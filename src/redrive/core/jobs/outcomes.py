"""What became of a job's letters, and how the job ended. Both are stored, and shown, as their text."""

from enum import StrEnum
from typing import NamedTuple

from redrive.core.letters.enums import State


class OutcomeType(StrEnum):
    """What a job did with one letter."""

    DELIVERED = "delivered"
    HANDED_OVER = "handed over, outcome unknown"
    COPIED = "copied"
    DISCARDED = "discarded"
    RESTORED = "restored"
    ERASED = "erased"
    IMPORTED = "imported"
    MOVED = "moved"
    FAILED = "failed"  # It was sent, and the target did not accept it.
    NOT_SENT = "not sent"  # It could not be sent.
    SKIPPED = "skipped"  # It no longer needed the job.


class SkipReason(StrEnum):
    """Why a letter no longer needed a job."""

    DUPLICATE = "a duplicate"
    ALREADY_IMPORTED = "already in the ledger"
    ALREADY_ERASED = "already erased"
    ALREADY_WAITING = "already waiting"
    ALREADY_HELD = "already held"
    ALREADY_PARKED = "already parked"
    ALREADY_DELIVERED = "already delivered"
    ALREADY_DISCARDED = "already discarded"
    GONE = "no longer in the ledger"
    OTHER_RULE = "from another rule"

    @classmethod
    def already(cls, state: State) -> "SkipReason":
        return cls[f"ALREADY_{state.name}"]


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


CAME_BACK = Outcome(OutcomeType.FAILED, "it was handed over, and came back as a new letter")
GONE = Outcome(OutcomeType.SKIPPED, SkipReason.GONE)


class JobStatus(StrEnum):
    """Where a job stands."""

    RUNNING = "running"
    CANCELLING = "cancelling"
    DONE = "done"
    PARTIAL = "partial"  # It came to every letter, and could do only some.
    FAILED = "failed"  # It came to every letter, and could do none.
    SKIPPED = "skipped"  # A retry that found nothing left to send.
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
