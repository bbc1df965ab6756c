"""The audit trail, and one job's progress."""

from flask import Blueprint, render_template

from redrive.console import context, forms
from redrive.flows.jobs import reports
from redrive.presentation import views

pages = Blueprint("jobs", __name__)

PAGE_SIZE = 50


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
    return render_template("job.html", report=reports.follow(ledger, job))
