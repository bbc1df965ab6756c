"""The audit trail, and one job's progress."""

from flask import Blueprint, render_template

from redrive.console import context, forms
from redrive.core.jobs.outcomes import JobStatus, OutcomeType
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.enums import State
from redrive.flows.jobs import reports
from redrive.presentation import views

pages = Blueprint("jobs", __name__)

PAGE_SIZE = 50
_MOST_INCIDENTS_IN_A_LINK = 20
_UNFINISHED = Verb.RETRY.acts_on
_STATES_AFTER = {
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
    report, drafts = reports.follow(ledger, job), context.connection().drafts
    if (draft := drafts.of_job(job.id)) and report.status is JobStatus.DONE:
        drafts.forget(draft.url)
    # Its incidents spare the search all other letters. Only a retry can move a letter out of them.
    incidents = (
        job.incidents if not job.verb.sends and len(job.incidents) <= _MOST_INCIDENTS_IN_A_LINK else []
    )
    return render_template(
        "job.html",
        report=report,
        its_letters={"job": job.id, "incident": incidents},
        states_after={} if job.verb.is_extra_send else _STATES_AFTER,
        form=draft.url
        if draft and draft.fields and report.ended and report.status is not JobStatus.DONE
        else None,
    )
