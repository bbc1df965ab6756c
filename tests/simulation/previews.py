"""Promise 9, for what will be done: each preview, against its job's result where nothing changed between."""

from typing import NamedTuple

from redrive.aws.delivery.target_client import ROUTE_FRESHNESS, AwsTargetClient
from redrive.core.delivery.reach import Reach
from redrive.core.jobs.outcomes import JobStatus, OutcomeType
from redrive.core.jobs.records import Job, JobProgress
from redrive.flows.jobs import forecasts, previews, reports
from redrive.flows.jobs.start import start_job
from tests.simulation.promises import IN_BETWEEN


def forecaster(simulation):
    """Stands in for the invocation of dispatch."""

    def forecast(request):
        target_client = AwsTargetClient(lambda: simulation._clients, simulation.clock)
        return forecasts.of_retry(simulation.services, request, target_client, lambda *_: Reach(True, True))

    return lambda requests: list(map(forecast, requests))


class Previewed(NamedTuple):
    at: float
    preview: previews.Preview
    job: Job


class PreviewPromise:
    def __init__(self, simulation):
        self.simulation, self.ledger = simulation, simulation.ledger
        self.rule_changes = []  # When the owner changed the rule.
        self._previewed, self._moves = [], []
        self._others_observe, self.ledger.observe = self.ledger.observe, self._on_commit

    def start(self, job, selection):
        """Preview a job and start it, as an operator does."""
        simulation, at = self.simulation, self.simulation.now
        preview = previews.preview(simulation.services, forecaster(simulation), job, selection)
        job = start_job(simulation.services, job, selection)
        self._previewed.append(Previewed(at, preview, job))
        return job

    def check_at_rest(self):
        """Returns the number of previews that it could compare."""
        compared = 0
        for at, preview, job in self._previewed:
            progress = [each for each in self.ledger.stored(JobProgress) if each.job == job.id]
            report = reports.report(job, progress)
            was_cut_short = not report.ended or report.status in (JobStatus.STOPPED, JobStatus.CANCELLED)
            # No preview can know what a target will answer.
            if was_cut_short or any(each.type is OutcomeType.FAILED for each in report.outcomes):
                continue
            if not self._anything_changed(job, at, max(each.ended_at for each in progress)):
                assert report.outcomes == preview.outcomes, "9: a job did not do what its preview said"
                compared += 1
        return compared

    def _anything_changed(self, job, start, end):
        return any(start - ROUTE_FRESHNESS - IN_BETWEEN <= at <= end for at in self.rule_changes) or any(
            start <= at <= end and lane in job.lanes and by != job.id for at, lane, by in self._moves
        )

    def _on_commit(self, changes):
        self._others_observe(changes)
        for before, after, *_ in changes:
            if before and before.state is not after.state:
                self._moves.append((self.simulation.now, after.lane, after.job))
