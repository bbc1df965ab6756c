"""`redrive list`."""

import shutil
from functools import partial

import click

from redrive.aws.operator.deployment import Deployment
from redrive.cli import deployment_options, options, output
from redrive.core import arn as arns
from redrive.core.errors import InputError
from redrive.core.jobs.controls import Control
from redrive.core.letters.selectors import Selectors
from redrive.core.util import units
from redrive.flows.jobs import reports
from redrive.flows.ports import Ledger
from redrive.flows.queries import search
from redrive.flows.queries.scan import SearchResult
from redrive.presentation import views


@click.command("list")
@options.selectors
@click.option("--jobs", "of_jobs", is_flag=True, help="List the audit trail: jobs, pauses and mutes.")
@deployment_options.many_deployments
@options.as_json
def list_(deployments: list[Deployment], selectors: Selectors, of_jobs: bool, as_json: bool) -> None:
    """List letters as they are found: incident by incident, and oldest first within each."""
    if of_jobs:
        _list_jobs(deployments, selectors, as_json)
        return
    found, width = False, shutil.get_terminal_size().columns
    results = partial(search.results, on_doubt=lambda: output.say(views.LIST_IN_DOUBT, stderr=True))
    for deployment, result in deployment_options.across(deployments, selectors, results):
        if as_json:
            output.emit(_record(result) | deployment.region_and_profile)
        else:
            if not found:
                print(f"{'LETTER':12}  {'STATE':9}  {'CAUSE':9}  {'EVENT TIME (UTC)':19}  TARGET")
            print(_row(result, width))
        found = True
    if not found:
        output.say(
            "No letter matches. Redrive sees only deliveries that failed; successes are not tracked.",
            stderr=True,
        )


def _list_jobs(deployments: list[Deployment], selectors: Selectors, as_json: bool) -> None:
    if selectors != Selectors(since=selectors.since, until=selectors.until, limit=selectors.limit):
        raise InputError("Of the selectors, --jobs takes only --since, --until and --limit.")

    def in_period(ledger: Ledger, chosen: Selectors) -> list[reports.Report | Control]:
        entries = reports.with_controls(ledger)
        return [each for each in entries if chosen.since <= reports.time_of(each) <= chosen.until]

    found = list(deployment_options.across(deployments, selectors, in_period))
    for deployment, entry in found:
        if as_json:
            view = views.of_control(entry) if isinstance(entry, Control) else views.of_job(entry)
            output.emit(view | deployment.region_and_profile)
        elif isinstance(entry, Control):
            output.verbatim(f"{entry.id}  {units.iso(entry.at)}  {entry.verb}")
            _print_details(entry.caller, views.control_subject(entry), entry.reason)
        else:
            _print_job(entry)
    if not found:
        output.say("No jobs.", stderr=True)


def _print_job(report: reports.Report) -> None:
    job = report.job
    counts = f"{report.handled:,} of {job.size:,}" + (f", {report.failed:,} failed" if report.failed else "")
    output.verbatim(f"{job.id}  {units.iso(job.created_at)}  {job.verb:7}  {report.status:9}  {counts}")
    _print_details(job.caller, job.selection, job.reason)


def _print_details(*details: str) -> None:
    for detail in filter(None, details):
        output.verbatim((f"  {output.clip(detail, output.console().width - 2)}", "dim"))


def _record(result: SearchResult) -> dict[str, object]:
    incident, state, entry = result
    return {
        "id": entry.id,
        "state": state,
        "cause": incident.cause,
        "target": incident.target or None,
        "delivered_to": entry.delivered_to or None,
        "incident": incident.id,
        "time": units.iso(entry.since),
        "bytes": entry.size,
    }


def _row(result: SearchResult, width: int) -> str:
    incident, state, entry = result
    time = units.iso(entry.since).replace("T", " ").rstrip("Z")
    target = output.clip(arns.short(entry.delivered_to or incident.target), max(22, width - 58))
    if entry.delivered_to:
        target += f" (instead of {output.clip(arns.short(incident.target), 40)})"
    return f"{entry.id[:12]}  {state:9}  {incident.cause:9}  {time}  {target}"
