"""Show what a command would do, ask, and follow the job that does it."""

import time
from typing import Any, NoReturn

import click

from redrive.api.jobs import Job, Plan
from redrive.aws.operator.deployment import Deployment
from redrive.cli import options, output
from redrive.cli.signals import exit_on_termination
from redrive.core.jobs import records
from redrive.core.jobs.outcomes import JobStatus
from redrive.core.util import units
from redrive.flows.jobs import previews
from redrive.flows.jobs.reports import Report
from redrive.presentation import preview_text, views

job_options = options.together(
    options.reason,
    options.confirmation,
    click.option("--no-wait", is_flag=True, help="Start the job, and do not follow it."),
    options.as_json,
)


def run(deployment: Deployment, plan: Plan, *, reason: str, yes: bool, no_wait: bool, as_json: bool) -> int:
    """Preview, ask, start and follow a job. Returns the exit status, also after a dry run."""
    proposal = plan.proposal
    if left_out := proposal.duplicates_left_out:
        note = f"{preview_text.duplicates_left_out(left_out)} To restore those too, add --duplicates."
        output.say((note, "yellow"), stderr=True)
    if not plan:
        output.say(proposal.nothing_matches, stderr=True)
        if as_json and options.is_dry_run():
            output.emit({"dry_run": True, **plan.describe()})
        return 0
    _print_preview(proposal.job, plan.preview)
    if proposal.no_letter_was_repaired and as_json and options.is_dry_run():
        output.emit(options.marked_if_dry_run(plan.describe()))  # It has the reasons.
    plan.check_repair()
    question = f"{proposal.job.verb.title()} {units.count(len(plan))}?"
    if options.is_dry_run():
        options.print_dry_run(question, plan.describe())
        return 0
    options.confirm(question, yes)
    with exit_on_termination():
        job = plan.start(reason)
    output.say(f"Started {job.id}. It goes on if this command ends.", stderr=True)
    return 0 if watch(deployment, job, wait=not no_wait, as_json=as_json) else 1


def run_and_exit(deployment: Deployment, plan: Plan, **job_options: Any) -> NoReturn:
    raise click.exceptions.Exit(run(deployment, plan, **job_options))


def watch(deployment: Deployment, job: Job, *, wait: bool, as_json: bool) -> bool:
    if wait:
        try:
            _follow(job)
        except KeyboardInterrupt:
            job.refresh()
    report = job.report if wait else job.refresh().report
    if as_json:
        output.emit(views.of_job(report) | deployment.where)
    else:
        _print_report(deployment, report)
    if not report.ended:
        deployment.require_functions(f"Until then {job.id} cannot end.")
    left_running = not wait and not report.ended
    return left_running or _went_well(report)


def _went_well(report: Report) -> bool:
    return report.status is JobStatus.DONE


def _follow(job: Job) -> None:
    with output.progress_bar() as bar:
        task = bar.add_task("", total=job.report.job.size, note="")

        def show(job: Job) -> None:
            report = job.report
            note = next(iter(report.notes), f"{report.failed:,} failed" if report.failed else "")
            bar.update(task, completed=report.handled, note=output.clip(note, 36))

        job.wait(on_progress=show)


def _print_preview(job: records.Job, preview: previews.Preview) -> None:
    output.labelled(preview_text.summary(job, preview, time.time()), stderr=True)
    for letter_id, lines in preview.diffs.items():
        output.say((f"\nLetter {letter_id[:12]} changes like this", "bold"), stderr=True)
        output.diff(lines)
    for reason, (letter_id, detail) in preview.failed_repairs.items():
        output.verbatim(
            (f"\nLetter {letter_id[:12]}: {reason}", "yellow"), detail and f"\n{detail}", stderr=True
        )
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
            ("Status", ("; ".join((report.phase, *report.stops, *report.notes)), style)),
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
