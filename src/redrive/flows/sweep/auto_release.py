"""Notice that the cause of held letters looks mended and, if the owner asked for it, release them."""

from collections.abc import Callable

from redrive.core.incidents import rule_health
from redrive.core.incidents.incident import Incident
from redrive.core.incidents.rule_health import RuleMetrics
from redrive.core.jobs.records import Job
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.enums import Mode, Origin, State
from redrive.core.letters.reasons import Reason
from redrive.core.letters.selectors import Selectors
from redrive.core.policy import age_limit
from redrive.flows.jobs.proposal import Proposal
from redrive.flows.jobs.selections import Selection
from redrive.flows.ports import Services
from redrive.flows.queries import search
from redrive.flows.queries.overview import Overview

Measure = Callable[[str, range], RuleMetrics | None]

_CHECK_EVERY = 170.0  # Each look is paid for, by the metric.
_LARGEST_RELEASE = 200_000  # What the sweep can list within its timeout.


def check(services: Services, overview: Overview, measure: Measure) -> None:
    now = services.clock.now()
    minutes = rule_health.settled_minutes(now)
    for incident in overview.incidents:
        if incident.origin is not Origin.RULE or not incident.counts[State.HELD] or not incident.sender:
            continue
        activity = overview.activity(incident)
        lane = [each for each in overview.incidents if each.lane == incident.lane]
        if activity.looks_mended(incident) or now < activity.checked_at + _CHECK_EVERY:
            continue
        if Reason.read(incident.reason) is Reason.REDELIVERY_FAILED or overview.lane(incident.lane).refusal:
            continue  # It is our own role that was refused, and the rule's metrics say nothing of that.
        if any(each.last_at >= minutes.start for each in lane):
            continue
        activity.checked_at = now
        if (metrics := measure(incident.sender, minutes)) and rule_health.all_succeeded(
            metrics, incident.target, minutes
        ):
            activity.mended_at = now
            # One rule's metrics say nothing about a refusal that may have been another rule's.
            if all(each.sender == incident.sender for each in lane if each.holds_whole_lane):
                activity.released_at = now if _release(services, overview, incident) else 0
        services.ledger.write(activity)


def _release(services: Services, overview: Overview, incident: Incident) -> bool:
    target_config = services.config.for_target(incident.target, incident.queue)
    if not target_config.auto_release or target_config.mode is Mode.MANUAL:
        return False
    own_max_age = overview.lane(incident.lane).own_max_age
    since = services.clock.now() - age_limit.resolve(
        services.config, incident.target, own_max_age=own_max_age
    )
    selectors = Selectors((incident.id,), (State.HELD,), since=since, limit=_LARGEST_RELEASE)
    # The sweep may read only the index. A letter that it lacks stays held, and its alert stands.
    selection = Selection.of(search.results(services.ledger, selectors, services.clock))
    if not selection:
        return False
    described = services.describe_selection(selectors, ())
    job = Job("", Verb.RETRY, selection=described, auto_release_rule=incident.sender)
    job = Proposal(services, job, selection).start("auto_release", "the rule's metrics look mended")
    services.log("released", incident=incident.id, job=job.id)
    return True
