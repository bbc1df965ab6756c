"""Show what a command would do, ask, and follow the job that does it."""

import time
from typing import Any, NoReturn

import click

from redrive.aws.operator.deployment import Deployment
from redrive.aws.operator.functions_check import FunctionsCheck
from redrive.cli import options, output
from redrive.cli.signals import exit_on_termination
from redrive.core.jobs.outcomes import JobStatus
from redrive.core.jobs.records import Job
from redrive.core.util import units
from redrive.flows.jobs import previews, reports
from redrive.flows.jobs.proposal import Proposal
from redrive.flows.jobs.reports import Report
from redrive.presentation import preview_text, views

job_options = options.together(
    options.reason,
    options.yes,
    click.option("--no-wait", is_flag=True, help="Start the job, and do not follow it."),
    options.as_json,
)


def run(
    deployment: Deployment, proposal: Proposal, *, reason: str, yes: bool, no_wait: bool, as_json: bool
) -> bool:
    """Preview, ask, start and follow a job. Returns whether all went well."""
    if left_out := proposal.duplicates_left_out:
        note = f"{preview_text.duplicates_left_out(left_out)} To restore those too, add --duplicates."
        output.say((note, "yellow"), stderr=True)
    if not proposal.selection:
        output.say(proposal.nothing_matches, stderr=True)
        return True
    deployment.require_functions()
    caller = deployment.caller
    _print_preview(proposal.job, proposal.preview(deployment.forecaster))
    options.confirm(f"{proposal.job.verb.title()} {units.count(len(proposal.selection))}?", yes)
    with exit_on_termination():
        job = proposal.start(caller, reason)
    output.say(f"Started {job.id}. It goes on if this command ends.", stderr=True)
    return watch(deployment, job, wait=not no_wait, as_json=as_json)


def run_and_exit(deployment: Deployment, proposal: Proposal, **job_options: Any) -> NoReturn:
    raise click.exceptions.Exit(0 if run(deployment, proposal, **job_options) else 1)


def watch(deployment: Deployment, job: Job, *, wait: bool, as_json: bool) -> bool:
    report = reports.follow(deployment.ledger, job)
    if wait:
        try:
            report = _follow(deployment, report)
        except KeyboardInterrupt:
            report = reports.follow(deployment.ledger, job)
    if as_json:
        output.emit(views.of_job(report) | deployment.where)
    else:
        _print_report(deployment, report)
    if not report.ended:
        _require_functions(deployment, job)
    left_running = not wait and not report.ended
    return left_running or _went_well(report)


def _went_well(report: Report) -> bool:
    return report.status is JobStatus.DONE


def _require_functions(deployment: Deployment, job: Job) -> None:
    deployment.require_functions(f"Until then {job.id} cannot end.")


def _follow(deployment: Deployment, report: Report) -> Report:
    pause, functions = 0.1, FunctionsCheck(deployment)
    with output.progress_bar() as bar:
        task = bar.add_task("", total=report.job.size, note="")
        while not report.ended:
            if functions.are_gone():
                _require_functions(deployment, report.job)
            note = next(iter(report.notes), f"{report.failed:,} failed" if report.failed else "")
            bar.update(task, completed=report.handled, note=output.clip(note, 36))
            pause = min(1.0, pause * 1.3)
            time.sleep(pause)
            report = reports.follow(deployment.ledger, report.job)
    return report


def _print_preview(job: Job, preview: previews.Preview) -> None:
    output.labelled(preview_text.summary(job, preview, time.time()), stderr=True)
    output.diff(preview.diff)
    for warning in preview_text.warnings(job, preview):
        output.say((warning, "yellow"), stderr=True)


def _print_report(deployment: Deployment, report: Report) -> None:
    job = report.job
    style = "green" if _went_well(report) else "yellow"
    outcomes = [f"{n:,} {outcome}" for outcome, n in report.outcomes.most_common()]
    if rest := job.size - report.handled:
        outcomes.append(f"{rest:,} {'left as they were' if report.ended else 'to go'}")
    output.labelled(
        [
            ("Job", f"{job.id}: {job.verb} {units.count(job.size)}{job.to and f' to {job.to}'}"),
            ("Status", ("; ".join((report.status, *report.stops, *report.notes)), style)),
            ("Outcome", "\n".join(outcomes)),
            ("By", job.caller),
            ("At", units.iso(job.created_at)),
            ("Reason", job.reason),
            ("Selection", job.selection),
            ("Cancelled by", job.cancelled_by),
            ("Follow", "" if report.ended else output.OneLine(deployment.command(f"show {job.id}"))),
            ("Cancel", "" if report.ended else output.OneLine(deployment.command(f"cancel {job.id}"))),
        ]
    )
