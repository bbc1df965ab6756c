"""Carries out a lane's jobs: a step at a time, with progress saved after each, until each one ends."""

from collections.abc import Sequence
from functools import cached_property

from redrive.core.jobs.outcomes import Ending, JobStatus
from redrive.core.jobs.records import Job, LaneJob, SelectionPage
from redrive.core.letters.enums import State
from redrive.core.letters.failure import Failure
from redrive.flows.dispatch.job_queue import JobQueue
from redrive.flows.dispatch.leased_lane import AT_ONCE, LeasedLane
from redrive.flows.dispatch.turns import Work
from redrive.flows.jobs.handlers import HANDLERS
from redrive.flows.jobs.orders import OrdersChanged
from redrive.flows.ports import BucketFailed, Ledger

_ORDERS_CHANGED = Ending(JobStatus.STOPPED, "what was stored for it has been changed, or has expired")
_POSTPONED_FOR = 30.0


class JobWork(Work):
    """One job in one lane."""

    def __init__(self, lane: LeasedLane, queue: JobQueue, job: Job, lane_job: LaneJob) -> None:
        self.handler = HANDLERS[job.verb](job, lane_job, lane)
        self.has_left = False  # It has ended, or waits for a pause to be lifted or for S3.
        self.stale_ids: set[str] = set()  # Of letters that something else has changed since its last step.
        self._lane, self._queue = lane, queue

    def ready_at(self) -> float:
        return self.handler.ready_at()

    def step(self) -> float:
        handler = self.handler
        if handler.progress.record.ending or self._queue.is_cancelled(handler.job):
            return self._end(Ending(JobStatus.CANCELLED))
        if handler.job.id in self._queue.changed:
            return self._end(_ORDERS_CHANGED)
        handler.progress.record.note = ""
        try:
            handler.source.reload(self.stale_ids)
            self.stale_ids.clear()
            step = handler.step()
        except OrdersChanged:
            return self._end(_ORDERS_CHANGED)
        except BucketFailed as error:
            if error.failure.cause.is_temporary:
                return self._postpone(error.failure)
            reason = f"dispatch cannot use the ledger's S3 bucket ({error.failure.signature})"
            return self._end(Ending(JobStatus.STOPPED, reason))
        if step.paused:
            self._queue.paused.add(handler.job.id)
            self.has_left = True
        if handler.is_finished:  # Whatever would have stopped it, no letter is left unsent.
            return self._end(Ending(JobStatus.DONE))
        if step.stop_reason:
            return self._end(Ending(JobStatus.STOPPED, step.stop_reason))
        self._lane.keep_trying(handler.save_progress)
        return step.again_at

    def _postpone(self, failure: Failure) -> float:
        """The step broke off part way, so the job goes on from its saved progress, as after a crash."""
        job, lane = self.handler.job, self._lane
        as_saved = HANDLERS[job.verb](job, self.handler.lane_job, lane)
        as_saved.count_unsaved_outcomes()
        as_saved.progress.record.note = f"S3 is failing ({failure.signature}); it goes on when S3 does"
        lane.keep_trying(as_saved.save_progress)
        self._queue.postponed_until[job.id] = lane.services.clock.now() + _POSTPONED_FOR
        self.has_left = True
        return AT_ONCE

    def _end(self, ending: Ending) -> float:
        handler, services = self.handler, self._lane.services
        job_id, lane_id = handler.job.id, self._lane.record.id
        try:
            handler.end(ending)
        except BucketFailed as error:
            # The ending is stored. The LaneJob stays, so that `erase` knows of the attachments.
            self._queue.not_cleaned_up.add(job_id)
            services.log("attachments not deleted", job=job_id, lane=lane_id, error=error.failure.signature)
        else:
            services.log("job ended", job=job_id, lane=lane_id, how=str(handler.progress.record.ending))
            services.nudges.alerts()
        self.has_left = True
        return AT_ONCE


class SelectedLetters:
    """The ids of the letters that a lane's jobs have selected, which the backlog leaves to them."""

    def __init__(self, ledger: Ledger, lane_id: str, jobs: Sequence[Job]) -> None:
        self._ledger, self._lane_id = ledger, lane_id
        self._jobs = [job for job in jobs if State.WAITING in job.verb.acts_on]

    def __contains__(self, letter_id: object) -> bool:
        return letter_id in self._ids

    @cached_property
    def _ids(self) -> set[str]:
        """Not read until there is a waiting letter to ask about."""
        prefixes = (SelectionPage.prefix_of(job.id, self._lane_id) for job in self._jobs)
        pages = (page for prefix in prefixes for page in self._ledger.read(SelectionPage, prefix))
        return {entry.id for page in pages for entry in page.entries}
