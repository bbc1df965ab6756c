"""`redrive status`."""

import math
import time

import click

from redrive.aws.operator.deployment import Deployment
from redrive.cli import options, output
from redrive.cli.many_deployments import Deployments, many_deployments
from redrive.core import arn as arns
from redrive.core.config.alerts import NO_TEAM
from redrive.core.incidents.alert_state import AlertType
from redrive.core.incidents.incident import Incident, totals
from redrive.core.jobs.controls import EVERYTHING
from redrive.core.letters.enums import State
from redrive.core.util import units
from redrive.flows.queries.overview import Overview, running_jobs
from redrive.presentation.alert_text import news_in_words
from redrive.presentation.views import of_incident

_BARS = "▁▂▃▄▅▆▇█"
_SHOWN = 30


@click.command()
@click.option("--all", "everything", is_flag=True, help="Every incident, also those that are resolved.")
@options.team
@many_deployments
@options.as_json
def status(deployments: Deployments, teams: tuple[str, ...], everything: bool, as_json: bool) -> None:
    """Show the totals, and the open incidents with the most urgent first."""

    def read(deployment: Deployment) -> list[tuple[Overview, list[str], bool]]:
        return [
            (
                Overview.read(deployment.ledger),
                running_jobs(deployment.ledger),
                deployment.functions_are_gone(),
            )
        ]

    for number, (deployment, (overview, jobs, functions_gone)) in enumerate(deployments.each(read)):
        shown = [
            each for each in overview.listed(resolved_too=everything) if not teams or _is_of(teams, each)
        ]
        if as_json:
            now = time.time()
            more: dict[str, object] = {
                "incidents": [of_incident(overview, each, now) for each in shown],
                "paused": list(overview.pauses),
                "limits": [
                    {
                        "target": each.id,
                        "rate": each.rate,
                        "until": units.iso(each.until) if each.until else None,
                    }
                    for each in overview.limits.values()
                    if each.is_in_force(now)
                ],
                "failing_channels": {each.id: each.problem for each in overview.channel_problems.values()},
                "jobs": jobs,
                "functions_gone": functions_gone,
            }
            output.emit({**totals(overview.incidents), **more, **deployment.where})
            continue
        if number:
            output.say()
        if functions_gone:
            output.say((f"{deployment.functions_gone_text}\n", "bold red"))
        _print_totals(deployment, overview, jobs)
        _print_incidents(deployment, overview, shown, None if everything else _SHOWN)


def _is_of(teams: tuple[str, ...], incident: Incident) -> bool:
    return any((team or NO_TEAM) in teams for team in incident.teams or incident.owners or [""])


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
    for limit in (each for each in overview.limits.values() if each.is_in_force(time.time())):
        until = f" until {units.iso(limit.until)}" if limit.until else ""
        why = f" ({limit.reason})" if limit.reason else ""
        notes.append(f"Limited to {limit.rate:g} a second{until}: {arns.short(limit.id)}{why}")
    for failure in overview.channel_problems.values():
        notes.append(
            f"Alerts to {failure.id} have failed since {units.iso(failure.since)}: {failure.problem}"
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
        f"team {', '.join(incident.owners)}" if incident.owners else "",
        incident.breakdown if incident.counts[state] < incident.unfinished else "",
        view["phase"] if view["phase"] in (AlertType.ESCALATING, AlertType.REGRESSED) else "",
        news_in_words(AlertType.MENDED) if view["looks_mended"] else "",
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
