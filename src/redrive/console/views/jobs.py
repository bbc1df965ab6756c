"""The audit trail, and one job's progress."""

from typing import Any

from flask import Blueprint, render_template, url_for

from redrive.console import context, forms
from redrive.core.jobs.outcomes import JobStatus, Outcome, OutcomeType, SkipReason
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.enums import State
from redrive.flows.jobs import reports
from redrive.presentation import views

pages = Blueprint("jobs", __name__)

PAGE_SIZE = 50
_MOST_INCIDENTS_IN_A_LINK = 20
_UNFINISHED = Verb.RETRY.acts_on
_STATES_AFTER: dict[OutcomeType | None, tuple[State, ...]] = {
    OutcomeType.DELIVERED: (State.DELIVERED,),
    OutcomeType.HANDED_OVER: (State.DELIVERED,),
    OutcomeType.DISCARDED: (State.DISCARDED,),
    OutcomeType.SKIPPED: (State.DISCARDED,),
    OutcomeType.FAILED: _UNFINISHED,
    OutcomeType.NOT_SENT: _UNFINISHED,
}


@pages.get("/jobs")
def history() -> str:
    page = forms.one("page", forms.number) or 1
    every = reports.with_controls(context.deployment().ledger)
    end = page * PAGE_SIZE
    return render_template(
        "jobs.html",
        entries=every[end - PAGE_SIZE : end],
        control_subject=views.control_subject,
        page=page,
        more=len(every) > end,
    )


@pages.get("/jobs/<prefix>")
def show(prefix: str) -> str:
    ledger = context.deployment().ledger
    with context.or_not_found():
        job = reports.find(ledger, prefix)
    report, draft = reports.follow(ledger, job), context.connection().drafts.of_job(job.id)
    # Its incidents spare the search all other letters. Only a retry can move a letter out of them.
    incidents = (
        job.incidents if not job.verb.sends and len(job.incidents) <= _MOST_INCIDENTS_IN_A_LINK else []
    )
    its_letters = {"job": job.id, "incident": incidents}
    return render_template(
        "job.html",
        report=report,
        its_letters=its_letters,
        links={outcome: _link(job.verb, outcome, its_letters) for outcome in report.outcomes},
        form=draft.url
        if draft and draft.fields and report.ended and report.status is not JobStatus.DONE
        else None,
    )


def _link(verb: Verb, outcome: Outcome, its_letters: dict[str, Any]) -> str | None:
    """None for letters that the job left untouched, since they do not carry its id."""
    if outcome.type is OutcomeType.SKIPPED and outcome.reason != SkipReason.DUPLICATE:
        return None
    states = None if verb.is_extra_send else _STATES_AFTER.get(outcome.type)
    return url_for("letters.search", state=states, **its_letters)
