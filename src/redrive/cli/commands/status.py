"""`redrive status`."""

import math
import time

import click

from redrive.aws.operator.deployment import Deployment
from redrive.aws.operator.explain_errors import explained
from redrive.cli import deployment_options, options, output
from redrive.core import arn as arns
from redrive.core.incidents.alert_state import AlertType
from redrive.core.incidents.incident import Incident, totals
from redrive.core.jobs.controls import EVERYTHING
from redrive.core.letters.enums import State
from redrive.core.util import units
from redrive.flows.queries.overview import Overview, running_jobs
from redrive.presentation.views import of_incident

_BARS = "▁▂▃▄▅▆▇█"
_SHOWN = 30


@click.command()
@click.option("--all", "everything", is_flag=True, help="Every incident, also those that are resolved.")
@deployment_options.many_deployments
@options.as_json
def status(deployments: list[Deployment], everything: bool, as_json: bool) -> None:
    """Show the totals, and the open incidents with the most urgent first."""
    for deployment in deployments:
        with explained(deployment):
            overview = Overview.read(deployment.ledger)
            jobs = running_jobs(deployment.ledger)
        functions_gone = deployment.functions_are_gone()
        shown = overview.listed(resolved_too=everything)
        if as_json:
            incidents = [of_incident(overview, each, time.time()) for each in shown]
            more: dict[str, object] = {
                "paused": list(overview.pauses),
                "jobs": jobs,
                "functions_gone": functions_gone,
            }
            more |= deployment.region_and_profile
            output.emit({**totals(overview.incidents), "incidents": incidents, **more})
            continue
        if functions_gone:
            output.say((f"{deployment.functions_gone_text}\n", "bold red"))
        _print_totals(deployment, overview, jobs)
        _print_incidents(deployment, overview, shown, None if everything else _SHOWN)
        if deployment is not deployments[-1]:
            output.say()


def _print_totals(deployment: Deployment, overview: Overview, jobs: list[str]) -> None:
    sums = totals(overview.incidents)
    profile = f", profile {deployment.profile}" if deployment.profile else ""
    output.say((f"Redrive {deployment.names.deployment!r} in {deployment.region}{profile}\n", "bold"))
    output.say(("".join(f"{name:>12}" for name in sums), "dim"))
    output.say(
        *((f"{n:>12,}", output.STYLES.get(name, "bold") if n else "dim") for name, n in sums.items()), "\n"
    )
    notes = [f"Running: {job}" for job in jobs]
    for pause in overview.pauses.values():
        what = "every target" if pause.id == EVERYTHING else arns.short(pause.id)
        notes.append(
            f"Paused for {units.span(time.time() - pause.at)}: {what}{pause.reason and f' ({pause.reason})'}"
        )
    if notes:
        output.say(("\n".join(notes) + "\n", "yellow"))


def _print_incidents(
    deployment: Deployment, overview: Overview, shown: list[Incident], most: int | None
) -> None:
    if not shown:
        output.say("No open incidents.")
        return
    output.say((f"{'INCIDENT':14}  {'STATE':9} {'LETTERS':>9}  {'CAUSE':9}  {'AGE':7}  LAST HOUR", "dim"))
    for incident in shown[:most]:
        _print_incident(overview, incident)
    if most and shown[most:]:
        output.say(f"and {len(shown) - most:,} more, which --all shows")
    output.verbatim(("\nNext: ", "dim"), deployment.command(f"show {shown[0].id}"))


def _print_incident(overview: Overview, incident: Incident) -> None:
    view = of_incident(overview, incident, time.time())
    width = max(80, output.console().width)
    state = incident.state
    trend = _sparkline(view["trend"])
    age = units.span(time.time() - overview.activity(incident).open_since(incident))
    output.verbatim(
        f"{incident.id}  ",
        (f"{state:9}", output.STYLES[state]),
        f" {incident.unfinished:>9,}  {incident.cause:9}  {age:7}  {trend}",
        (f"\n  {output.clip(arns.short(incident.target), width - 2)}", "bold"),
    )
    notes = [
        incident.breakdown if incident.counts[state] < incident.unfinished else "",
        view["phase"] if view["phase"] in (AlertType.ESCALATING, AlertType.REGRESSED) else "",
        AlertType.MENDED if view["looks_mended"] else "",
        f"muted until {view['muted_until']}" if view["muted_until"] else "",
        view["lane"] if incident.counts[State.WAITING] or incident.signature_parts.forbidden_region else "",
    ]
    output.verbatim((output.indented(incident.signature, width), "dim"))
    if any(notes):
        output.verbatim((output.indented("; ".join(filter(None, notes)), width), "cyan"))


def _sparkline(counts: list[int]) -> str:
    """A bar for each count, the tallest for the largest, and a dot for zero."""
    peak = max(counts)
    return "".join(_BARS[math.ceil(count * len(_BARS) / peak) - 1] if count else "·" for count in counts)
