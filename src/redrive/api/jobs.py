"""A job before it is started, and after."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from redrive.api.selecting import checked
from redrive.aws.operator.deployment import Deployment
from redrive.aws.operator.explain_errors import explained
from redrive.aws.operator.functions_check import FunctionsCheck
from redrive.core.config import operator_input
from redrive.core.errors import NothingSelected, RedriveError
from redrive.core.jobs import records
from redrive.core.jobs.outcomes import JobStatus
from redrive.flows import audit_trail
from redrive.flows.jobs import reports
from redrive.flows.jobs.previews import Preview
from redrive.flows.jobs.proposal import Proposal
from redrive.flows.jobs.start import cancel_job, new_job_id
from redrive.presentation import preview_text

_FIRST_LOOK, _LONGEST_BETWEEN_LOOKS = 0.1, 1.0


class Job:
    """A job that has been started. The deployment carries it out, whether or not this process goes on."""

    def __init__(self, deployment: Deployment, job: records.Job) -> None:
        self._deployment = deployment
        self.id: str = job.id
        self.report = reports.report(job, [])

    def __repr__(self) -> str:
        return f"<Job {self.id} {self.status}>"

    @property
    def status(self) -> JobStatus:
        """Its status when it was last read. Only `JobStatus.DONE` means that all went well."""
        return self.report.status

    @property
    def outcomes(self) -> dict[str, int]:
        """How many letters have had each outcome, such as `{"delivered": 500}`."""
        return {str(outcome): count for outcome, count in self.report.outcomes.items()}

    def refresh(self) -> Self:
        """Read its status and outcomes again."""
        with explained(self._deployment):
            self.report = reports.follow(self._deployment.ledger, self.report.job)
        return self

    def wait(self, timeout: float | None = None, on_progress: Callable[[Self], object] | None = None) -> Self:
        """Return once it has ended, well or not, so check `status`. Raises after `timeout` seconds."""
        began, pause, functions = time.time(), _FIRST_LOOK, FunctionsCheck(self._deployment)
        while not self.refresh().report.ended:
            if functions.are_gone():
                self._deployment.require_functions(f"Until then {self.id} cannot end.")
            if timeout is not None and time.time() - began >= timeout:
                raise RedriveError(
                    f"{self.id} has not ended after {timeout:g} s. It goes on unless it is cancelled."
                )
            if on_progress:
                on_progress(self)
            time.sleep(pause)
            pause = min(_LONGEST_BETWEEN_LOOKS, pause * 1.3)
        return self

    def cancel(self) -> Self:
        """End it, once its last send is recorded. Letters that it has not reached stay as they were."""
        if not self.refresh().report.ended:
            with explained(self._deployment):
                cancel_job(self._deployment.services, self.report.job, self._deployment.caller)
        return self.refresh()


class Plan:
    """A job over exactly the letters that were selected. Nothing changes until `start`."""

    def __init__(self, deployment: Deployment, proposal: Proposal) -> None:
        self._deployment, self.proposal = deployment, proposal
        self.started: Job | None = None
        self._starting = threading.Lock()
        self._id_last_tried = ""

    def __len__(self) -> int:
        return len(self.proposal.selection)

    @cached_property
    def preview(self) -> Preview:
        """Raises NothingSelected, or InputError for a redirect that cannot work."""
        if not self:
            raise NothingSelected(self.proposal.nothing_matches)
        with explained(self._deployment):
            self._deployment.require_functions()
            return self.proposal.preview(self._deployment.forecaster)

    def describe(self) -> dict[str, Any]:
        """What it would do, with the keys of the command line's dry run."""
        preview = self.preview if self else Preview.of(self.proposal.selection)
        return preview_text.as_json(self.proposal.job, preview)

    def check_repair(self) -> None:
        if self.proposal.no_letter_was_repaired:
            reasons = "; ".join(self.preview.failed_repairs)
            raise RedriveError(f"No letter could be repaired, so no job was started: {reasons}.")

    def start(self, reason: str = "") -> Job:
        """Start the job. A second call returns the same job."""
        reason = checked("reason", operator_input.reason, reason)
        _ = self.preview  # It makes the checks.
        self.check_repair()
        with self._starting, explained(self._deployment):
            if self.started is None:
                self.started = Job(self._deployment, self._job_of_last_try() or self._start_new_job(reason))
            return self.started

    def _job_of_last_try(self) -> records.Job | None:
        """A start that raised may have lost only its reply. One whose upload failed has cancelled itself."""
        if not self._id_last_tried:
            return None
        job = audit_trail.jobs(self._deployment.ledger, self._id_last_tried).get(self._id_last_tried)
        return job if job and not job.cancelled_by else None

    def _start_new_job(self, reason: str) -> records.Job:
        self._deployment.require_functions()
        caller = replace(self._deployment).caller  # Asked again, since credentials may be renewed.
        self._id_last_tried = new_job_id(self._deployment.services)
        return self.proposal.start(caller, reason, self._id_last_tried)
