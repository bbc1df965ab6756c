"""Starts and cancels jobs. Both only write records and nudge dispatch, which does the work."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from redrive.core.errors import RedriveError
from redrive.core.jobs.records import PAGE_SIZE, Job, LaneJob, SelectionPage, attachment_digest
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.letter import IndexEntry
from redrive.core.letters.location import beside
from redrive.flows.jobs.selections import Selection
from redrive.flows.ports import Ledger, Services, record_with_id

Attachments = Mapping[str, Iterable[bytes]]  # For each lane, a repair or the pages of an import.

_PAGE_LIFE = 366 * 86400
_MOST_INCIDENTS_RECORDED = 5000  # A job is one item.


def new_job_id(services: Services) -> str:
    return f"j-{services.random.getrandbits(48):012x}"


def start_job(services: Services, job: Job, selection: Selection, attached: Attachments | None = None) -> Job:
    ledger, now = services.ledger, services.clock.now()
    lanes = {lane: len(entries) for lane, entries in selection.entries.items()}
    job = replace(job, id=job.id or new_job_id(services), created_at=now, lanes=lanes)
    job.incidents = sorted(selection.incidents)[:_MOST_INCIDENTS_RECORDED]
    lane_jobs = {}
    for lane, (queue, target) in selection.lanes.items():
        lane_job = lane_jobs[lane] = LaneJob(LaneJob.id_of(lane, job.id), queue, target, now)
        if attached:
            lane_job.attachments = ledger.location_for(target, LaneJob.folder_of(lane, job.id))
        if job.verb is not Verb.IMPORT:  # Its letters are in its attachments.
            lane_job.page_digests = _write_pages(ledger, job, lane, sorted(selection.entries[lane]))
    # Before the attachments, so that none is ever stored without a record that leads to it.
    for lane_job in lane_jobs.values():
        ledger.write(lane_job)
    job.digests = {lane: lane_job.digest for lane, lane_job in lane_jobs.items()}
    try:
        for lane, attachments in (attached or {}).items():
            _upload(ledger, lane_jobs[lane], attachments)
            job.digests[lane] = lane_jobs[lane].digest
    except BaseException:
        # An operator may not delete attachments. Dispatch does, as it ends a cancelled job.
        with suppress(Exception):  # Then dispatch gives the job up after a day.
            _hand_to_dispatch(services, replace(job, cancelled_by=job.caller or "its own command"))
        raise
    _hand_to_dispatch(services, job)
    return job


def _upload(ledger: Ledger, lane_job: LaneJob, attachments: Iterable[bytes]) -> None:
    for number, data in enumerate(attachments):
        ledger.attach(beside(lane_job.attachments, number), data)
        lane_job.attachment_digests.append(attachment_digest(data))
    ledger.write(lane_job)


def _hand_to_dispatch(services: Services, job: Job) -> None:
    # Written last: dispatch ignores a LaneJob that has no Job, so a command does all or nothing.
    if not services.ledger.write(job):
        raise RedriveError(f"A job named {job.id} exists already. Run the command again.")
    for lane in job.lanes:
        services.nudges.dispatch(lane)


def cancel_job(services: Services, job: Job, caller: str) -> None:
    ordered = record_with_id(services.ledger, Job, job.id) or replace(job, revision=0)
    ordered.cancelled_by = ordered.cancelled_by or caller
    services.ledger.write(ordered)  # Only a cancel changes a job, so losing this race means it is done.
    for lane in job.lanes:
        services.nudges.dispatch(lane)


def _write_pages(ledger: Ledger, job: Job, lane: str, entries: list[IndexEntry]) -> list[str]:
    """Returns their digests."""
    digests = []
    for number, first in enumerate(range(0, len(entries), PAGE_SIZE)):
        page_id, expires = SelectionPage.id_of(job.id, lane, number), job.created_at + _PAGE_LIFE
        page = SelectionPage(page_id, entries[first : first + PAGE_SIZE], expires=expires)
        ledger.write(page)
        digests.append(page.digest)
    return digests
