"""The records of a job. An operator's command writes the first three, and dispatch the other two.

An operator can write those three again. So dispatch keeps a copy of the Job, which has a digest of each
LaneJob, which has a digest of each page and attachment.
"""

import hashlib
from collections import Counter
from dataclasses import dataclass, field

from redrive.core.delivery.pacing import PacerState
from redrive.core.jobs.outcomes import Ending, Outcome
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.ids import digest, have_one_target
from redrive.core.letters.letter import IndexEntry
from redrive.core.record import Record

PAGE_SIZE = 1000


@dataclass
class Job(Record):
    """One verb applied to a frozen selection of letters. It is kept for good, as the audit trail."""

    verb: Verb = Verb.RETRY
    caller: str = ""
    reason: str = ""
    selection: str = ""  # How the letters were chosen, in words.
    created_at: float = 0
    lanes: dict[str, int] = field(default_factory=dict)  # The number of letters in each.
    rate: float | None = None
    to: str = ""  # Where a retry sends them, if not to their own targets.
    repaired: bool = False  # A Repair is attached.
    auto_release_rule: str = ""  # The rule that looks mended, if auto_release started the job.
    cancelled_by: str = ""
    digests: dict[str, str] = field(default_factory=dict)  # Of its LaneJob in each lane. 0.1.0 wrote none.
    group: str = ""  # The FIFO message group of every letter that it redirects.
    incidents: list[str] = field(default_factory=list)  # Those of its letters. 0.1.0 wrote none.

    @property
    def is_automatic(self) -> bool:
        """No operator asked for it, so the owner's limits still hold."""
        return bool(self.auto_release_rule)

    @property
    def size(self) -> int:
        return sum(self.lanes.values())

    def share_of_rate(self, lane: str) -> float:
        """Lanes that send to the same target divide its rate by their sizes, and so end together."""
        sizes = (size for other, size in self.lanes.items() if self.to or have_one_target(lane, other))
        return self.lanes[lane] / sum(sizes)


@dataclass
class SelectionPage(Record):
    """Up to PAGE_SIZE letters of a job's selection in one lane."""

    entries: list[IndexEntry] = field(default_factory=list)

    @property
    def digest(self) -> str:
        return digest(*(entry.id for entry in self.entries))

    @staticmethod
    def id_of(job: str, lane: str, number: int) -> str:
        return f"{SelectionPage.prefix_of(job, lane)}{number:06}"

    @staticmethod
    def prefix_of(job: str, lane: str) -> str:
        return f"{job}#{lane}#"


@dataclass
class LaneJob(Record):
    """Tells a lane that a job has work for it. It is deleted when that work ends."""

    queue: str = ""
    target: str = ""
    created_at: float = 0
    attachments: str = ""  # The folder of a repair or imported letters. They are payloads, and go with it.
    page_digests: list[str] = field(default_factory=list)
    attachment_digests: list[str] = field(default_factory=list)

    @property
    def digest(self) -> str:
        return digest(
            self.queue, self.target, self.attachments, *self.page_digests, "", *self.attachment_digests
        )

    @staticmethod
    def folder_of(lane: str, job: str) -> str:
        """The key of its attachments in a bucket."""
        return f"orders/{job}/{lane}/"

    @staticmethod
    def id_of(lane: str, job: str) -> str:
        return f"{lane}#{job}"

    @property
    def lane(self) -> str:
        return self.id.partition("#")[0]

    @property
    def job(self) -> str:
        return self.id.partition("#")[2]


def attachment_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


@dataclass
class AcceptedJob(Record):
    """A job as dispatch first read it, kept where no operator can write. Only a cancel is added later."""

    job: Job = field(default_factory=lambda: Job(""))


@dataclass
class JobProgress(Record):
    """How far a job has come in one lane."""

    cursor: int = 0  # The first letter of the selection, or page of an import, not yet read.
    undecided: list[int] = field(default_factory=list)  # Letters before the cursor that have no outcome yet.
    read_ahead: list[int] = field(default_factory=list)  # Canaries taken from past the cursor.
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    note: str = ""  # What it is waiting for.
    pace: PacerState = field(default_factory=PacerState)  # Its own, so that its failures slow nothing else.
    ending: Ending | None = None
    ended_at: float = 0
    canary_until: float = 0  # Set once a letter is handed over. No more are until then.

    @staticmethod
    def id_of(job: str, lane: str = "") -> str:
        """With no lane, it is the prefix of the job's progress in every lane."""
        return f"{job}#{lane}"

    @staticmethod
    def id_of_returns(job: str, lane: str) -> str:
        """A second record, which corrects the outcomes of letters that were handed over and came back."""
        return f"{job}#{lane}#returns"

    @property
    def job(self) -> str:
        return self.id.partition("#")[0]
