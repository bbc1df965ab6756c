"""Makes the preview of a job: what it would do, for an operator to confirm."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from redrive.core.delivery.handover import CANARY_WAIT
from redrive.core.delivery.reach import Reach
from redrive.core.incidents.incident import Incident
from redrive.core.jobs import repairs
from redrive.core.jobs.controls import limit_of
from redrive.core.jobs.forecast import Caution, Forecast, ForecastRequest
from redrive.core.jobs.outcomes import Outcome, OutcomeType
from redrive.core.jobs.records import Job, JobProgress, LaneJob
from redrive.core.jobs.repairs import Repair
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.change import DedupeRecord
from redrive.core.letters.enums import State
from redrive.flows import audit_trail
from redrive.flows.delivery import redirects
from redrive.flows.dispatch.job_queue import first_to_run
from redrive.flows.jobs import forecasts, samples
from redrive.flows.jobs.rewrites import FailureExample, Rewrites
from redrive.flows.jobs.samples import Sample
from redrive.flows.jobs.selections import Selection
from redrive.flows.ports import Ledger, Services, record_with_id
from redrive.flows.queries.overview import Overview

T = TypeVar("T")

Forecaster = Callable[[Sequence[ForecastRequest]], list[Forecast]]

_USUAL_RATE = 500.0  # Letters a second in a lane that nothing limits. Only for the estimate.


@dataclass
class Preview:
    """What a job will do if nothing changes first, and its target accepts what it is sent."""

    count: int
    states: Counter[State]
    incidents: list[Incident]
    oldest: float
    newest: float
    targets: Counter[str] = field(default_factory=Counter)
    seconds: float = 0
    tried: int = 0  # If that is not all the letters, the next two are estimates.
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    cautions: Counter[Caution] = field(default_factory=Counter)
    unchecked: set[str] = field(default_factory=set)  # Why dispatch could not make a forecast.
    reach: set[Reach] = field(default_factory=set)  # Of a redirect's target, from each DLQ.
    paused: set[str] = field(default_factory=set)  # The targets that it must wait for.
    jobs_ahead: list[Job] = field(default_factory=list)  # Those that it must wait for.
    jobs_beside: list[Job] = field(default_factory=list)  # Those that it takes turns with.
    diffs: dict[str, list[str]] = field(default_factory=dict)  # Of the first letters that a repair changes.
    failed_repairs: dict[str, FailureExample] = field(default_factory=dict)  # By reason.
    incomplete: str = ""  # As `Selection.incomplete`.
    in_other_case: list[str] = field(default_factory=list)  # As `Selection.in_other_case`.

    @classmethod
    def of(cls, selection: Selection) -> "Preview":
        """What the selection alone tells, which is all there is to say of an empty one."""
        times = [entry.since for entry in selection]
        return cls(
            len(selection),
            selection.states,
            list(selection.incidents.values()),
            oldest=min(times, default=0),
            newest=max(times, default=0),
            incomplete=selection.incomplete,
            in_other_case=selection.in_other_case,
        )

    @property
    def is_sampled(self) -> bool:
        return self.tried < self.count


def preview(
    services: Services,
    forecaster: Forecaster,
    job: Job,
    selection: Selection,
    repair: Repair | Rewrites | None = None,
) -> Preview:
    """Raises InputError if the job's redirect cannot work."""
    ledger, overview = services.ledger, Overview.read(services.ledger)
    result = Preview.of(selection)
    for lane, entries in selection.entries.items():
        result.targets[selection.lanes[lane][1]] += len(entries)
    if isinstance(repair, Rewrites):
        _add_failed_rewrites(result, repair)
        tried = list(_in_pages(samples.of(selection.without(repair.problems)), repair))
    else:
        tried = samples.of(selection)
    requests = [_request(job, selection, each, repair) for each in tried]
    if job.verb.sends:
        found = _forecast_in_order(forecaster, requests) if requests else []
    else:
        found = [forecasts.of_bookkeeping(ledger, job, request.ids) for request in requests]

    seconds: dict[str, float] = defaultdict(float)  # By the target that is sent to, or else by lane.
    for (lane, _, count), request, forecast in zip(tried, requests, found, strict=True):
        destination = job.to or request.target
        result.tried += len(request.ids)
        outcomes = _scaled(forecast.outcomes, count / len(request.ids))
        result.outcomes += outcomes
        result.cautions += _scaled(forecast.cautions, count / len(request.ids))
        seconds[destination if job.verb.sends else lane] += _seconds(
            services, overview, job, lane, destination, outcomes
        )
        if forecast.unchecked:
            result.unchecked.add(forecast.unchecked)
        if job.to:
            redirects.check_reach(job.to, request.queue, forecast.reach)
            result.reach.add(forecast.reach)
        if job.verb.sends and overview.pause(destination):
            result.paused.add(destination)
        if isinstance(repair, Repair) and forecast.repaired_letter and not result.diffs:
            result.diffs[forecast.repaired_letter] = _diff(ledger, forecast.repaired_letter, repair)
    result.seconds = max(seconds.values(), default=0)  # They run side by side.
    if result.outcomes[Outcome(OutcomeType.HANDED_OVER)] > 1 and job.verb is not Verb.COPY:
        result.seconds += CANARY_WAIT
    result.jobs_ahead, result.jobs_beside = _other_jobs(ledger, overview, job, selection)
    return result


def _request(
    job: Job, selection: Selection, sample: Sample, repair: Repair | Rewrites | None
) -> ForecastRequest:
    if isinstance(repair, Rewrites):
        repair = repair.repair_of(sample.ids)
    return ForecastRequest(*selection.lanes[sample.lane], sample.ids, job.to, repair, job.verb, job.group)


def _forecast_in_order(forecaster: Forecaster, requests: Sequence[ForecastRequest]) -> list[Forecast]:
    """All are asked at once. One that repeats an event of an earlier one in its lane is asked again."""
    found = []
    by_lane: dict[tuple[str, str], dict[str, DedupeRecord]] = defaultdict(dict)
    for request, forecast in zip(requests, forecaster(requests), strict=True):
        earlier = by_lane[request.queue, request.target]
        if earlier.keys() & forecast.dedupe_records.keys():
            (forecast,) = forecaster([replace(request, dedupe_records=dict(earlier))])
        earlier |= forecast.dedupe_records
        found.append(forecast)
    return found


def _add_failed_rewrites(result: Preview, rewrites: Rewrites) -> None:
    """Every letter has been tried for these, so they are exact."""
    result.diffs, result.failed_repairs = rewrites.diffs, rewrites.examples
    result.tried += len(rewrites.problems)
    result.outcomes.update({Outcome(OutcomeType.NOT_SENT, why): n for why, n in rewrites.failures.items()})


def _in_pages(tried: Sequence[Sample], rewrites: Rewrites) -> Iterator[Sample]:
    """Each request carries its letters' new text, and an invocation holds only so much."""
    for lane, ids, stands_for in tried:
        for page in rewrites.in_pages(ids):
            yield Sample(lane, page, stands_for * len(page) / len(ids))


def _scaled(counts: Mapping[T, int], factor: float) -> Counter[T]:
    return Counter({key: round(count * factor) for key, count in counts.items()})


def _seconds(
    services: Services, overview: Overview, job: Job, lane: str, destination: str, outcomes: Counter[Outcome]
) -> float:
    sent = outcomes[Outcome(OutcomeType.DELIVERED)] + outcomes[Outcome(OutcomeType.HANDED_OVER)]
    # The settings at hand may not be the deployed ones, so what dispatch last used comes first.
    limit = (not job.to and overview.lane(lane).rate_limit) or services.config.for_target(destination).rate
    sending = sent / min(
        limit, job.rate or math.inf, limit_of(overview.limits, destination, services.clock.now())
    )
    return max(sending, outcomes.total() / _USUAL_RATE)


def _diff(ledger: Ledger, letter_id: str, repair: Repair) -> list[str]:
    payloads = [letter.content.parse().payload for letter in ledger.get([letter_id]) if letter.content]
    return repairs.diff(payloads[0], repair.apply(payloads[0])) if payloads else []


def _other_jobs(
    ledger: Ledger, overview: Overview, job: Job, selection: Selection
) -> tuple[list[Job], list[Job]]:
    """The jobs that go before this one in any of its lanes, and those that go beside it."""
    job = replace(
        job, created_at=math.inf, lanes={lane: len(each) for lane, each in selection.entries.items()}
    )
    by_lane: dict[str, list[Job]] = defaultdict(list)
    for lane_job in (each for each in ledger.read(LaneJob) if each.lane in selection.lanes):
        progress = record_with_id(ledger, JobProgress, JobProgress.id_of(lane_job.job, lane_job.lane))
        if progress and progress.ending:
            continue  # Only its attachments are left to delete.
        for other in audit_trail.jobs(ledger, lane_job.job).values():
            is_paused = other.verb.sends and overview.pause(other.to or lane_job.target)
            if lane_job.lane in other.lanes and not (other.cancelled_by or is_paused):
                by_lane[lane_job.lane].append(other)
    ahead: dict[str, Job] = {}
    beside: dict[str, Job] = {}
    for lane, others in by_lane.items():
        running = first_to_run([*others, job], lane)
        (beside if job in running else ahead).update({each.id: each for each in running if each is not job})
    return list(ahead.values()), list(beside.values())
