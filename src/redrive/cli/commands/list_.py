"""`redrive list`."""

import shutil
from collections.abc import Iterator
from functools import partial

import click

from redrive.aws.operator.deployment import Deployment
from redrive.cli import options, output
from redrive.cli.many_deployments import Deployments, many_deployments
from redrive.core import arn as arns
from redrive.core.errors import InputError
from redrive.core.jobs.controls import Control
from redrive.core.letters.selectors import Selectors
from redrive.core.util import units
from redrive.core.util.spellings import Excerpt
from redrive.flows.jobs import reports
from redrive.flows.queries import search, timeline
from redrive.flows.queries.scan import SearchResult
from redrive.presentation import views


@click.command("list")
@options.selectors
@click.option("--jobs", "of_jobs", is_flag=True, help="List the audit trail: jobs, pauses, limits and mutes.")
@many_deployments
@options.as_json
def list_(deployments: Deployments, selectors: Selectors, of_jobs: bool, as_json: bool) -> None:
    """List letters as they are found: incident by incident, and oldest first within each."""
    if of_jobs:
        _list_jobs(deployments, selectors, as_json)
        return
    found, width = False, shutil.get_terminal_size().columns
    label_width = max((len(each.label) + 2 for each in deployments.found), default=0) * deployments.is_several

    def results(deployment: Deployment) -> Iterator[tuple[SearchResult, Excerpt | None]]:
        if selectors.contains is not None:
            letters = search.letters(deployment.ledger, selectors)
            return ((result, selectors.excerpt(letter)) for result, letter in letters)
        in_doubt = partial(output.say, views.LIST_IN_DOUBT, stderr=True)
        return ((result, None) for result in search.results(deployment.ledger, selectors, on_doubt=in_doubt))

    for deployment, (result, excerpt) in deployments.each(results, selectors.limit):
        if as_json:
            output.emit(_record(result) | deployment.where | ({"match": "".join(excerpt)} if excerpt else {}))
        else:
            if not found:
                print("WHERE".ljust(label_width)[:label_width], end="")
                print(f"{'LETTER':12}  {'STATE':9}  {'CAUSE':9}  {'EVENT TIME (UTC)':19}  TARGET")
            print(
                output.printable(deployment.label).ljust(label_width)[:label_width]
                + _row(result, width - label_width)
            )
            if excerpt:
                before, match, after = map(output.printable, excerpt)
                click.echo(f"  {before}{click.style(match, bold=True, underline=True)}{after}")
        found = True
    if not (found or deployments.failures):
        output.say(
            "No letter matches. Redrive sees only deliveries that failed; successes are not tracked.",
            stderr=True,
        )


def _list_jobs(deployments: Deployments, selectors: Selectors, as_json: bool) -> None:
    if selectors != Selectors(
        selectors.incidents, since=selectors.since, until=selectors.until, limit=selectors.limit
    ):
        raise InputError("Of the selectors, --jobs takes only --incident, --since, --until and --limit.")

    def in_period(deployment: Deployment) -> list[reports.Report | Control]:
        entries = reports.with_controls(deployment.ledger)
        if selectors.incidents:
            known = deployment.ledger.incidents()
            incidents = [search.incident(known, prefix) for prefix in selectors.incidents]
            entries = [each for each in entries if any(timeline.bears_on(one, each) for one in incidents)]
        return [each for each in entries if selectors.admits_time(reports.time_of(each))]

    found = list(deployments.each(in_period, selectors.limit))
    for deployment, entry in found:
        label = f"  {deployment.label}" if deployments.is_several else ""
        if as_json:
            view = views.of_control(entry) if isinstance(entry, Control) else views.of_job(entry)
            output.emit(view | deployment.where)
        elif isinstance(entry, Control):
            output.verbatim(f"{entry.id}  {units.iso(entry.at)}  {entry.verb}{label}")
            _print_details(entry.caller, views.control_subject(entry), entry.reason)
        else:
            _print_job(entry, label)
    if not found:
        output.say("No jobs.", stderr=True)


def _print_job(report: reports.Report, label: str) -> None:
    job = report.job
    counts = f"{report.handled:,} of {job.size:,}" + (f", {report.failed:,} failed" if report.failed else "")
    output.verbatim(f"{job.id}  {units.iso(job.created_at)}  {job.verb:7}  {report.phase:9}  {counts}{label}")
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
