"""Carries out a lane's jobs: a step at a time, with progress saved after each, until each one ends."""

from collections.abc import Sequence
from functools import cached_property

from redrive.core.jobs.outcomes import Ending, JobStatus
from redrive.core.jobs.records import Job, LaneJob, SelectionPage
from redrive.core.letters.enums import State
from redrive.flows.dispatch.job_queue import JobQueue
from redrive.flows.dispatch.leased_lane import AT_ONCE, LeasedLane
from redrive.flows.dispatch.turns import Work
from redrive.flows.jobs.handlers import HANDLERS
from redrive.flows.jobs.orders import OrdersChanged
from redrive.flows.ports import Ledger

_ORDERS_CHANGED = Ending(JobStatus.STOPPED, "what was stored for it has been changed, or has expired")


class JobWork(Work):
    """One job in one lane."""

    def __init__(self, lane: LeasedLane, queue: JobQueue, job: Job, lane_job: LaneJob) -> None:
        self.handler = HANDLERS[job.verb](job, lane_job, lane)
        self.has_left = False  # It has ended, or waits for a pause to be lifted.
        self._lane, self._queue = lane, queue

    def ready_at(self) -> float:
        return self.handler.ready_at()

    def step(self) -> float:
        handler = self.handler
        if handler.progress.record.ending or self._queue.is_cancelled(handler.job):
            return self._end(Ending(JobStatus.CANCELLED))
        if handler.job.id in self._queue.changed:
            return self._end(_ORDERS_CHANGED)
        try:
            step = handler.step()
        except OrdersChanged:
            return self._end(_ORDERS_CHANGED)
        if step.paused:
            self._queue.paused.add(handler.job.id)
            self.has_left = True
        if handler.is_finished:  # Whatever would have stopped it, no letter is left unsent.
            return self._end(Ending(JobStatus.DONE))
        if step.stop_reason:
            return self._end(Ending(JobStatus.STOPPED, step.stop_reason))
        self._lane.keep_trying(handler.save_progress)
        return step.again_at

    def _end(self, ending: Ending) -> float:
        handler, services = self.handler, self._lane.services
        handler.end(ending)
        how = str(handler.progress.record.ending)
        services.log("job ended", job=handler.job.id, lane=self._lane.record.id, how=how)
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
