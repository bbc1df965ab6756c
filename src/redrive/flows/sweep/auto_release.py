"""Notice that the cause of held letters looks mended and, if the owner asked for it, release them."""

from collections.abc import Callable, Mapping, Sequence

from redrive.core.incidents import rule_health
from redrive.core.incidents.incident import Incident
from redrive.core.incidents.rule_health import RuleMetrics
from redrive.core.jobs.records import Job
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.enums import Mode, Origin, State
from redrive.core.letters.reasons import Reason
from redrive.core.letters.selectors import Selectors
from redrive.flows.jobs.proposal import Proposal
from redrive.flows.jobs.selections import Selection
from redrive.flows.ports import Services
from redrive.flows.queries import search
from redrive.flows.queries.overview import Overview
from redrive.flows.sweep.ages import max_age_of
from redrive.flows.sweep.schedule import is_turn_of

# Gives the metrics of those of the rules that could be read, and that may show a success in every minute.
Measure = Callable[[Sequence[str], range], Mapping[str, RuleMetrics]]

_CHECK_EVERY_MINUTES = 3  # Each look is paid for, by the metric.
_MOST_RELEASES = 20  # In one sweep. The others are found to be mended again at their next turn.
_LARGEST_RELEASE = 200_000  # What the sweep can list within its timeout.


def check(services: Services, overview: Overview, measure: Measure) -> None:
    now = services.clock.now()
    minutes = rule_health.settled_minutes(now)
    due = [
        each
        for each in overview.incidents
        if _may_be_mended(overview, each, minutes) and is_turn_of(each.sender, now, _CHECK_EVERY_MINUTES)
    ]
    by_rule = measure(sorted({each.sender for each in due}), minutes) if due else {}
    mended, releases = [], 0
    for incident in due:
        metrics, activity = by_rule.get(incident.sender), overview.activity(incident)
        if not (metrics and rule_health.all_succeeded(metrics, incident.target, minutes)):
            continue
        if _may_be_released(services, overview, incident):
            if (releases := releases + 1) > _MOST_RELEASES:
                continue
            activity.released_at = now if _release(services, overview, incident) else 0
        activity.mended_at = now
        mended.append(activity)
    services.ledger.write_each(mended)


def _may_be_mended(overview: Overview, incident: Incident, minutes: range) -> bool:
    if incident.origin is not Origin.RULE or not incident.counts[State.HELD] or not incident.sender:
        return False
    # If it is our own role that was refused, the rule's metrics say nothing of that.
    if overview.lane(incident.lane).refusal or Reason.read(incident.reason) is Reason.REDELIVERY_FAILED:
        return False
    is_quiet = all(each.last_at < minutes.start for each in overview.incidents_in(incident.lane))
    return is_quiet and not overview.activity(incident).looks_mended(incident)


def _may_be_released(services: Services, overview: Overview, incident: Incident) -> bool:
    target_config = services.config.for_target(incident.target, incident.queue)
    if not target_config.auto_release or target_config.mode is Mode.MANUAL:
        return False
    # One rule's metrics say nothing about a refusal that may have been another rule's.
    holders = (each for each in overview.incidents_in(incident.lane) if each.holds_whole_lane)
    return all(each.sender == incident.sender for each in holders)


def _release(services: Services, overview: Overview, incident: Incident) -> bool:
    since = services.clock.now() - max_age_of(services, overview, incident)
    selectors = Selectors((incident.id,), (State.HELD,), since=since, limit=_LARGEST_RELEASE)
    # The sweep may read only the index. A letter that it lacks stays held, and its alert stands.
    selection = Selection.of(search.results(services.ledger, selectors, services.clock))
    if not selection:
        return False
    described = services.describe_selection(selectors, ())
    job = Job("", Verb.RETRY, selection=described, auto_release_rule=incident.sender)
    job = Proposal(services, job, selection).start(
        "auto_release", "the rule's metrics show that it works again"
    )
    services.log("released", incident=incident.id, job=job.id)
    return True
