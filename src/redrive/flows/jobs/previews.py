"""Makes the preview of a job: what it would do, for an operator to confirm."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from redrive.core import arn as arns
from redrive.core.delivery.request import Unsendable
from redrive.core.jobs.records import Job
from redrive.core.jobs.repairs import diff
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.enums import State
from redrive.core.util import exact_json, units
from redrive.flows.jobs.selections import Selection
from redrive.flows.ports import Services
from redrive.flows.queries.overview import Overview

if TYPE_CHECKING:
    from redrive.core.jobs.repairs import Repair

_USUAL_RATE = 500.0  # Letters a second in a lane that nothing limits. Only for the estimate.
_SAMPLE = 20


@dataclass(frozen=True)
class Preview:
    """The figures, warnings and diff that are shown before a job starts."""

    count: int
    states: Counter[State]
    targets: Counter[str]
    oldest: float
    newest: float
    seconds: float
    warnings: list[str] = field(default_factory=list)
    diff: list[str] = field(default_factory=list)


def preview(services: Services, job: Job, selection: Selection, repair: "Repair | None" = None) -> Preview:
    overview = Overview.read(services.ledger)
    targets: Counter[str] = Counter()
    seconds = 0.0
    for lane, (_, target) in selection.lanes.items():
        targets[target] += (count := len(selection.entries[lane]))
        rate = _USUAL_RATE
        if job.verb is Verb.RETRY:
            # The settings at hand may not be the deployed ones, so what dispatch last used comes first.
            limit = (not job.to and overview.lane(lane).rate_limit) or services.config.for_target(
                job.to or target
            ).rate
            rate = min(rate, limit, job.rate or math.inf)
        seconds = max(seconds, count / rate)  # Lanes run side by side.
    times = [entry.since for entry in selection]
    result = Preview(len(selection), selection.states, targets, min(times), max(times), seconds)
    result.warnings.extend(_warnings(services, overview, job, selection))
    if repair:
        _try_repair(services, selection, repair, result)
    return result


def _warnings(services: Services, overview: Overview, job: Job, selection: Selection) -> list[str]:
    incidents, warnings = selection.incidents.values(), []
    if job.verb is Verb.ERASE:
        warnings.append("Their payloads and error text go for good. This cannot be undone.")
        if unfinished := sum(n for state, n in selection.states.items() if not state.finished):
            warnings.append(f"{units.count(unfinished)} never reached a target, and now never will.")
    if (job.to or job.verb in (Verb.DISCARD, Verb.ERASE)) and any(each.stops_lane for each in incidents):
        warnings.append("Some of these stop their lane. Any letters that wait behind them will be held.")
    if job.verb is not Verb.RETRY:
        return warnings
    for lane, (_, target) in selection.lanes.items():
        if overview.pause(job.to or target):
            warnings.append(
                f"{arns.short(job.to or target)} is paused. The job will wait for `redrive resume`."
            )
        limit = services.config.for_target(target).max_age or overview.lane(lane).own_max_age
        if services.clock.now() - min(selection.entries[lane]).since > limit:
            warnings.append(f"Some are older than max_age ({units.span(limit)}), and may undo newer events.")
    if any(each.signature_parts.sender_disabled for each in incidents):
        warnings.append("Their sender was disabled by its owner. A retry sends them all the same.")
    if any(each.origin.next_failure_is_unseen for each in incidents):
        warnings.append("If the consumer fails on them again, they come back as new letters.")
    return list(dict.fromkeys(warnings))


def _try_repair(services: Services, selection: Selection, repair: "Repair", result: Preview) -> None:
    entries = sorted(selection)
    sample = services.ledger.get(
        [entry.id for entry in entries[:: max(1, len(entries) // _SAMPLE)][:_SAMPLE]]
    )
    problems: Counter[str] = Counter()
    for payload in (letter.content.parse().payload for letter in sample if letter.content):
        try:
            repaired = repair.apply(payload)
        except Unsendable as problem:
            problems[str(problem)] += 1
            continue
        result.diff[:] = result.diff or diff(payload, repaired)
        if exact_json.parse_or_none(repaired) is None:
            result.warnings.append("The new payload is not JSON, which most targets require.")
    for reason, number in problems.items():
        result.warnings.append(f"{number} of {len(sample)} letters tried would not be sent: {reason}.")
    if not (result.diff or problems):
        result.warnings.append("The repair changes nothing in the letters that it was tried on.")
