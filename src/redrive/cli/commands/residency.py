"""`redrive residency`."""

import time
from pathlib import Path
from typing import Any

import click
import tomlkit

from redrive import config_file
from redrive.api.jobs import Plan
from redrive.aws.operator import residency as policies
from redrive.aws.operator.deployment import Deployment
from redrive.aws.operator.explain_errors import explained
from redrive.cli import deployment_options, job_runner, options, output
from redrive.cli.many_deployments import Deployments, many_deployments
from redrive.core.config import load
from redrive.core.config.residency import Drift, Residency, drift, outside, regions
from redrive.core.errors import InputError
from redrive.core.jobs.records import Job
from redrive.core.jobs.verbs import Verb
from redrive.core.util import units
from redrive.flows.jobs.proposal import Proposal
from redrive.flows.residency import inventory


class _Group(click.Group):
    """A command group that runs `show`, with any options, when no subcommand is named."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        named = args and (args[0] in self.commands or args[0] in ctx.help_option_names)
        return super().parse_args(ctx, args if named or ctx.resilient_parsing else ["show", *args])


@click.group(cls=_Group)
def residency() -> None:
    """See and correct where payloads may be stored and delivered."""


@residency.command()
@click.option(
    "--allow-narrower", is_flag=True, help="Do not exit 1 for a list that only omits allowed regions."
)
@many_deployments
@options.as_json
def show(deployments: Deployments, allow_narrower: bool, as_json: bool) -> None:
    """Show each deployed policy beside the organisation's, and the letters in each region. The default."""
    has_findings = False
    for deployment, (report, drifts) in deployments.each(lambda each: [_report(each)]):
        if as_json:
            output.emit(report | deployment.where)
        else:
            _print(deployment, report)
        if allow_narrower:
            drifts.discard(Drift.OMITS_ALLOWED)
        if drifts or report["enforcement_drift"] or report["outside"]:
            has_findings = True
    raise click.exceptions.Exit(1 if has_findings else 0)


def _report(deployment: Deployment) -> tuple[dict[str, Any], set[Drift]]:
    """The report as JSON, and each way in which any of its lists has drifted."""
    config, ledger, now = deployment.residency, deployment.ledger, time.time()
    parameter = config.residency.organisation_parameter or deployment.config.residency.organisation_parameter
    organisation = policies.organisation(deployment.clients, parameter) if parameter else Residency()
    lists = {"deployment": config.residency.allowed_regions}
    lists |= {f"target {', '.join(section.match)}": section.allowed_regions for section in config.target}
    inventories = inventory.by_region(ledger, ledger.incidents(), config, deployment.region, now)
    drifts = {
        name: drift(own, organisation.allowed_regions) if organisation.allowed_regions else []
        for name, own in lists.items()
    }
    report = {
        "organisation": vars(organisation) | {"organisation_parameter": parameter} if parameter else None,
        "policies": [
            {
                "of": name,
                "allowed_regions": own,
                "drift": " and ".join(drifts[name]) or None,
            }
            for name, own in lists.items()
        ],
        "enforce_in_transit": bool(config.residency.enforce_in_transit),
        "enforcement_drift": bool(
            organisation.enforce_in_transit and not config.residency.enforce_in_transit
        ),
        "regions": [
            {
                "region": region,
                "unfinished": stored.unfinished,
                "bytes": stored.bytes,
                "oldest_age": stored.oldest and round(now - stored.oldest),
                "retained": stored.retained,
                "outside": stored.outside,
            }
            for region, stored in inventories.items()
        ],
        "outside": sum(stored.outside for stored in inventories.values()),
    }
    return report, set().union(*drifts.values())


def _print(deployment: Deployment, report: dict[str, Any]) -> None:
    organisation = report["organisation"]
    rows: list[tuple[str, str | tuple[str, str]]] = [
        ("organisation", ", ".join(organisation["allowed_regions"]) if organisation else "")
    ]
    for policy in report["policies"]:
        listed = ", ".join(policy["allowed_regions"] or ["every region"])
        rows.append(
            (
                output.clip(policy["of"], 30),
                (f"{listed}: {policy['drift']}", "yellow") if policy["drift"] else listed,
            )
        )
    transit = "enforced" if report["enforce_in_transit"] else "not enforced"
    rows.append(
        (
            "in transit",
            (f"{transit}, and the organisation requires it", "yellow")
            if report["enforcement_drift"]
            else transit,
        )
    )
    output.say((f"Redrive {deployment.names.deployment!r} in {deployment.region}\n", "bold"))
    output.labelled(rows)
    if report["regions"]:
        output.say(
            (
                f"\n{'REGION':16}{'UNFINISHED':>11}{'BYTES':>16}{'OLDEST':>10}{'RETAINED':>12}{'OUTSIDE':>12}",
                "dim",
            )
        )
    for row in report["regions"]:
        age = "" if row["oldest_age"] is None else units.span(row["oldest_age"])
        output.say(
            f"{row['region']:16}{row['unfinished']:>11,}{row['bytes']:>16,}{age:>10}{row['retained']:>12,}",
            (f"{row['outside']:>12,}", "bold red" if row["outside"] else "dim"),
        )
    if report["enforcement_drift"] or any(policy["drift"] for policy in report["policies"]):
        output.verbatim(("\nTo follow the organisation: ", "dim"), deployment.command("residency sync"))
    if report["outside"]:
        output.verbatim(
            ("\nTo move the letters outside today's list: ", "dim"), deployment.command("residency move")
        )


@residency.command()
@click.option(
    "--config",
    "path",
    type=click.Path(path_type=Path),
    default=config_file.DEFAULT_PATH,
    metavar="FILE",
    help="The settings file to change [default: ./redrive.toml].",
)
@options.profile()
@options.region()
@options.confirmation
@options.as_json
def sync(path: Path, profile: str | None, region: str | None, yes: bool, as_json: bool) -> None:
    """Recompute the settings from the organisation's list, after showing the diff. Deploy to apply them."""
    if not (parameter := options.read_config(path).residency.organisation_parameter):
        raise InputError(f"{path} names no list to follow. Set organisation_parameter under [residency].")
    with explained():
        organisation = policies.organisation(deployment_options.connect(profile, region), parameter)
    before = path.read_bytes().decode()
    after = _synced(before, organisation)
    load.parse(after.encode(), str(path)).under(organisation)
    if diff := config_file.diff(before, after):
        output.diff(diff)
        options.confirm(f"Write this to {path}?", yes, {"file": str(path), "changed": True, "diff": diff})
        config_file.rewrite(path, after)
    said = f"{path} {'now' if diff else 'already'} follows {parameter}. To apply today's list:"
    output.result(
        {"file": str(path), "changed": bool(diff), "diff": diff},
        f"{said}\nredrive deploy\nOr, in a CDK app: npx cdk context --clear && npx cdk deploy",
        as_json,
    )


def _synced(text: str, organisation: Residency) -> str:
    """A deployment's list becomes the organisation's. A target's is narrow on purpose, and never widened."""
    byte_order_mark = "\ufeff" if text.startswith("\ufeff") else ""
    document, allowed = tomlkit.parse(text.removeprefix(byte_order_mark)), organisation.allowed_regions or ()

    def key(table: Any, name: str) -> str | None:
        return next((each for each in table if each.lower() == name), None)

    def set_list(table: Any, choose: Any) -> None:
        if name := key(table, "allowed_regions"):
            own = regions(table[name].unwrap())
            if not (new := choose(own)):
                raise InputError(
                    f"The organisation allows none of {', '.join(own)}. Choose among {', '.join(allowed)}."
                )
            if list(new) != list(own):
                table[name] = list(new)

    table: Any = document[key(document, "residency") or ""]
    set_list(table, lambda own: [*(each for each in own if each in allowed), *outside(allowed, own)])
    if organisation.enforce_in_transit and (name := key(table, "enforce_in_transit")):
        table[name] = True
    for section in document.get(key(document, "target") or "target", ()):
        set_list(section, lambda own: [each for each in own if each in allowed])
    return byte_order_mark + tomlkit.dumps(document)


@residency.command()
@deployment_options.one_deployment
@job_runner.job_options
def move(deployment: Deployment, **job_options: Any) -> None:
    """Move the payloads that are outside today's list into it: copy, verify, then delete."""
    selection = inventory.misplaced(deployment.ledger, deployment.residency, deployment.region)
    job = Job("", Verb.MOVE, selection="outside today's list")
    job_runner.run_and_exit(
        deployment, Plan(deployment, Proposal(deployment.services, job, selection)), **job_options
    )
