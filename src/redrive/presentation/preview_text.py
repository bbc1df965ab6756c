"""A job's preview in words, for the CLI and the console alike."""

from collections.abc import Iterator
from typing import Any

from redrive.core import arn as arns
from redrive.core.delivery.handover import CANARY_WAIT
from redrive.core.jobs.forecast import Caution
from redrive.core.jobs.outcomes import Outcome, OutcomeType, SkipReason
from redrive.core.jobs.records import Job
from redrive.core.jobs.verbs import Verb
from redrive.core.util import units
from redrive.flows.jobs.previews import Preview

_TARGETS_SHOWN = 8
# Where a report's own words would promise too much, or say too little.
_OUTCOMES = {
    Outcome(OutcomeType.DELIVERED): "sent",
    Outcome(OutcomeType.SKIPPED, SkipReason.DUPLICATE): "discarded: another letter delivers the same event",
}
_CAUTIONS = {
    Caution.SENDER_DISABLED: "The sender of {letters} is disabled. A retry sends them all the same.",
    Caution.TOO_OLD: "It sends {letters} older than max_age, which may undo newer events.",
    Caution.DUPLICATE: "The events of {letters} have been delivered already. A retry delivers them again.",
    Caution.NOT_JSON: "The new payload is not JSON, which most targets require.",
    Caution.NOT_CHANGED: "The repair changes nothing in {letters}.",
}


def summary(job: Job, preview: Preview, now: float) -> list[tuple[str, str]]:
    """Labels and values. One that does not apply is empty."""
    targets = [f"{arns.short(target)} ({n:,})" for target, n in preview.targets.most_common(_TARGETS_SHOWN)]
    if rest := len(preview.targets) - len(targets):
        targets.append(f"and {rest:,} more")
    ages = dict.fromkeys(units.span(now - moment) for moment in (preview.newest, preview.oldest))
    about = "about " if preview.is_sampled else ""
    outcomes = [f"{about}{n:,} {_OUTCOMES.get(each, each)}" for each, n in preview.outcomes.most_common()]
    sample = f"a sample of {preview.tried:,}, spread over the letters, which can miss a rare case"
    if job.verb is Verb.RETRY:
        sample += " and letters that duplicate one another"
    takes = f"about {units.span(preview.seconds + 1)}" if preview.seconds > 5 else "a few seconds"
    return [
        ("Letters", ", ".join(f"{n:,} {state}" for state, n in preview.states.most_common())),
        ("Targets", "\n".join(targets)),
        ("A copy to" if job.verb is Verb.COPY else "Instead to", job.to),
        ("In group", job.group),
        ("Age", " to ".join(ages)),
        ("Will be", "\n".join(outcomes)),
        ("Going by", sample if preview.is_sampled else ""),
        ("Rate", f"at most {job.rate:g} a second to each target" if job.rate else ""),
        ("Takes", takes + (", once it has its turn" if preview.jobs_ahead or preview.paused else "")),
    ]


def warnings(job: Job, preview: Preview) -> Iterator[str]:
    if preview.incomplete:
        yield preview.incomplete
    if preview.in_other_case:
        yield left_in_other_case(preview.in_other_case)
    if job.verb is Verb.ERASE:
        yield "Their payloads and error text go for good. This cannot be undone."
        if unfinished := sum(n for state, n in preview.states.items() if not state.finished):
            yield f"{units.count(unfinished)} never reached a target, and now never will."
    if job.verb is Verb.RESEND:
        yield "These have been delivered already. The target gets each event a second time."
    is_redirect = job.verb is Verb.RETRY and job.to
    if (is_redirect or job.verb in (Verb.DISCARD, Verb.ERASE)) and any(
        each.holds_others for each in preview.incidents
    ):
        yield "Some of these hold back other letters of their rule. Any that wait behind them will be held."
    for other in preview.jobs_ahead:
        yield (
            f"It must wait for {other.id} ({other.verb} {units.count(other.size)}), "
            "which may deal with some of the same letters."
        )
    for other in preview.jobs_beside:
        yield (
            f"It shares the target's rate with {other.id} ({other.verb} {units.count(other.size)}), "
            "which may deal with some of the same letters."
        )
    for target in sorted(preview.paused):
        yield f"{arns.short(target)} is paused. The job will wait for `redrive resume`."
    about = "about " if preview.is_sampled else ""
    for caution, sentence in _CAUTIONS.items():
        if count := preview.cautions[caution]:
            yield sentence.format(letters=about + units.count(count))
    if job.verb.sends:
        yield from _of_sending(job, preview)
        yield from _of_what_is_unknown(job, preview)


def left_in_other_case(letter_ids: list[str]) -> str:
    return (
        f"This leaves {units.count(len(letter_ids))} with this text only in other capitals: "
        f"{units.some_ids(letter_ids)}. To erase those too, add --ignore-case."
    )


def as_json(job: Job, preview: Preview) -> dict[str, Any]:
    return {
        "verb": job.verb,
        "letters": preview.count,
        "states": dict(preview.states),
        "targets": dict(preview.targets),
        "incidents": [each.id for each in preview.incidents],
        "to": job.to or None,
        "outcomes": {str(_as_reported(job, outcome)): count for outcome, count in preview.outcomes.items()},
        "sampled": preview.is_sampled,
        "seconds": round(preview.seconds),
        "warnings": list(warnings(job, preview)),
        "diffs": preview.diffs,
        "failed_repairs": [
            {"reason": reason, "letter": letter_id, "detail": detail or None}
            for reason, (letter_id, detail) in preview.failed_repairs.items()
        ],
    }


def _as_reported(job: Job, outcome: Outcome) -> Outcome:
    is_copied = job.verb is Verb.COPY and outcome.type is OutcomeType.DELIVERED
    return Outcome(OutcomeType.COPIED) if is_copied else outcome


def duplicates_left_out(count: int) -> str:
    return f"This leaves out {units.count(count, 'duplicate')}, which a retry would deliver a second time."


def _of_sending(job: Job, preview: Preview) -> Iterator[str]:
    if handed_over := preview.outcomes[Outcome(OutcomeType.HANDED_OVER)]:
        canary = f" One goes first, and the rest after {units.span(CANARY_WAIT)} unless it comes back."
        has_canary = handed_over > 1 and job.verb is not Verb.COPY
        yield "Redrive cannot wait for this function's answer." + (canary if has_canary else "")
    if any(each.origin.next_failure_is_unseen for each in preview.incidents):
        yield "If the consumer fails on them again, they come back as new letters."


def _of_what_is_unknown(job: Job, preview: Preview) -> Iterator[str]:
    for why in sorted(preview.unchecked):
        yield (
            f"Dispatch could not check this job: {why}. The preview has only your own settings and "
            "permissions to go by, and may miss a disabled rule, a duplicate or a letter that cannot be sent."
        )
    if preview.unchecked and job.repaired:
        yield "If dispatch is still that of 0.1.0, a patch may also respell numbers and drop repeated keys."
    if any(each.exists is None for each in preview.reach):
        yield f"Whether {arns.short(job.to)} exists could not be told."
    if any(each.needs_targets_policy for each in preview.reach):
        yield (
            f"The delivery role has no permission of its own to send to {arns.short(job.to)}. "
            "Unless that target's policy admits it, the job stops and the letters stay as they are."
        )
    elif any(each.allowed is None for each in preview.reach):
        yield f"Whether the delivery role may send to {arns.short(job.to)} could not be told."
