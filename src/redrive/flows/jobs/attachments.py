"""Finds the jobs that hold payloads of their own. No search reaches those, and so no erasure does."""

from typing import NamedTuple

from redrive.core.jobs.records import Job, LaneJob
from redrive.flows.ports import Ledger


class AttachmentHolder(NamedTuple):
    """An import or a repair that has not ended."""

    job: str
    has_started: bool  # If not, its command is still uploading, or died doing so.


def attachment_holders(ledger: Ledger) -> list[AttachmentHolder]:
    ids = sorted({lane_job.job for lane_job in ledger.read(LaneJob) if lane_job.attachments})
    return [AttachmentHolder(job_id, bool(ledger.read(Job, job_id))) for job_id in ids]
