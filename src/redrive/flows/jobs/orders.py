"""Reads what an operator stored for a job, and refuses what is not as it was when the job was accepted."""

from functools import cached_property, lru_cache

from redrive.core.jobs.records import Job, LaneJob, SelectionPage, attachment_digest
from redrive.core.jobs.repairs import Repair
from redrive.core.letters.location import beside
from redrive.flows.ports import Ledger, record_with_id


class OrdersChanged(Exception):
    """A job's LaneJob, a page of its selection or an attachment has been rewritten or removed."""


def is_unchanged(job: Job, lane_job: LaneJob) -> bool:
    return not job.digests or job.digests.get(lane_job.lane) == lane_job.digest


def read_page(ledger: Ledger, job: Job, lane_job: LaneJob, number: int) -> SelectionPage:
    page = record_with_id(ledger, SelectionPage, SelectionPage.id_of(job.id, lane_job.lane, number))
    if page is None or not is_unchanged(job, lane_job):
        raise OrdersChanged
    if job.digests and page.digest != _digest_at(lane_job.page_digests, number):
        raise OrdersChanged
    return page


def read_attachment(ledger: Ledger, job: Job, lane_job: LaneJob, number: int) -> bytes | None:
    """None past the last one."""
    data = ledger.attachment(beside(lane_job.attachments, number))
    found = None if data is None else attachment_digest(data)
    if job.digests and found != _digest_at(lane_job.attachment_digests, number):
        raise OrdersChanged
    return data


def _digest_at(digests: list[str], number: int) -> str | None:
    return digests[number] if number < len(digests) else None


class AttachedRepair:
    """A job's repair in one lane. New text for many letters is read a page at a time."""

    def __init__(self, ledger: Ledger, job: Job, lane_job: LaneJob) -> None:
        def read(number: int) -> Repair:
            if (data := read_attachment(ledger, job, lane_job, number)) is None:
                raise OrdersChanged
            try:
                return Repair.loads(data)
            except ValueError:  # A job of release 0.1.0 has no digest to show the damage.
                raise OrdersChanged from None

        self._read = lru_cache(maxsize=3)(read)

    def of(self, letter_id: str) -> Repair:
        return self._read(self._page_numbers.get(letter_id, 0))

    @cached_property
    def _page_numbers(self) -> dict[str, int]:
        return {letter_id: number for number, ids in enumerate(self._read(0).pages, 1) for letter_id in ids}
