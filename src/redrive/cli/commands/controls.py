"""`redrive pause`, `resume`, `limit` and `mute`."""

import click

from redrive.aws.operator.deployment import Deployment
from redrive.cli import deployment_options, options, output
from redrive.core import arn as arns
from redrive.core.config import operator_input, validators
from redrive.core.errors import InputError
from redrive.core.jobs.controls import EVERYTHING, Limit
from redrive.core.util import units
from redrive.flows import controls
from redrive.flows.queries import search

_target = options.together(
    click.argument("named", metavar="[TARGET]", required=False),
    click.option("--target", metavar="NAME", help="The same as TARGET."),
)
_common = options.together(deployment_options.one_deployment, options.confirmation, options.as_json)


def in_words(targets: list[str]) -> str:
    return "every target" if EVERYTHING in targets else ", ".join(map(arns.short, targets))


@click.command()
@_target
@options.reason
@_common
def pause(
    deployment: Deployment, named: str | None, target: str | None, reason: str, yes: bool, as_json: bool
) -> None:
    """Send nothing to a target, or to any, until `resume`. Letters still arrive, and still age."""
    targets = controls.targets_named(
        deployment.services, options.one_of(named, target, "TARGET and --target")
    )
    options.confirm(f"Pause delivery to {in_words(targets)}?", yes, {"paused": targets})
    controls.pause(deployment.services, targets, deployment.caller, reason)
    output.result({"paused": targets}, f"Paused delivery to {in_words(targets)}.", as_json)


@click.command()
@_target
@options.reason
@_common
def resume(
    deployment: Deployment, named: str | None, target: str | None, reason: str, yes: bool, as_json: bool
) -> None:
    """Lift the pause of a target, or every pause."""
    pauses = controls.pauses_named(deployment.services, options.one_of(named, target, "TARGET and --target"))
    if lifted := [each.id for each in pauses]:
        options.confirm(f"Resume delivery to {in_words(lifted)}?", yes, {"resumed": lifted})
        controls.resume(deployment.services, pauses, deployment.caller, reason)
    output.result(
        {"resumed": lifted}, f"Resumed delivery to {in_words(lifted)}." if lifted else "Not paused.", as_json
    )


@click.command()
@click.argument("target")
@click.option("--rate", type=options.Parsed("N", validators.rate), help="Letters a second.")
@click.option(
    "--for",
    "seconds",
    type=options.Parsed("TIME", operator_input.limit_length),
    help="For how long, such as 2h [default: until --off].",
)
@click.option("--off", is_flag=True, help="Lift the limit.")
@options.reason
@_common
def limit(
    deployment: Deployment,
    target: str,
    rate: float | None,
    seconds: float | None,
    off: bool,
    reason: str,
    yes: bool,
    as_json: bool,
) -> None:
    """Send to a target more slowly than its settings allow. It takes effect within seconds, also for jobs."""
    if off == (rate is not None) or (off and seconds):
        raise InputError("Give a rate, as in --rate 5, or pass --off alone.")
    targets = controls.targets_named(deployment.services, target)
    if rate is None:
        _lift_limits(deployment, targets, reason, yes, as_json)
        return
    controls.check_limit(deployment.deployed_config, targets, rate)
    what = f"{in_words(targets)} to {rate:g} a second" + (f" for {units.span(seconds)}" if seconds else "")
    options.confirm(f"Limit {what}?", yes, {"limited": targets, "rate": rate})
    until = controls.limit(deployment.services, targets, rate, seconds, deployment.caller, reason)
    record = {"limited": targets, "rate": rate, "until": units.iso(until) if until else None}
    output.result(record, f"Limited {what}.", as_json)


def _lift_limits(deployment: Deployment, targets: list[str], reason: str, yes: bool, as_json: bool) -> None:
    now = deployment.services.clock.now()
    limits = [each for each in deployment.ledger.read(Limit) if each.id in targets and each.is_in_force(now)]
    if lifted := [each.id for each in limits]:
        options.confirm(f"Lift the limit on {in_words(lifted)}?", yes, {"lifted": lifted})
        controls.lift_limits(deployment.services, limits, deployment.caller, reason)
    said = f"Lifted the limit on {in_words(lifted)}." if lifted else "Not limited."
    output.result({"lifted": lifted}, said, as_json)


@click.command()
@click.argument("incident", type=options.Parsed("INCIDENT", operator_input.incident_prefix))
@click.option(
    "--for",
    "seconds",
    type=options.Parsed("TIME", operator_input.mute_length),
    help="For how long, such as 2h.",
)
@click.option("--off", is_flag=True, help="Lift the mute.")
@options.reason
@_common
def mute(
    deployment: Deployment,
    incident: str,
    seconds: float | None,
    off: bool,
    reason: str,
    yes: bool,
    as_json: bool,
) -> None:
    """Send no alert about an incident for a while. What is due when that ends is sent then."""
    if (off and seconds) or not (off or seconds):
        raise InputError("Say for how long, as in --for 2h, or pass --off.")
    found = search.incident(deployment.ledger.incidents(), incident)
    what = f"{found.id} ({found.cause}, {arns.short(found.target)})"
    question = f"Mute {what} for {units.span(seconds)}?" if seconds else f"Unmute {what}?"
    options.confirm(question, yes, {"id": found.id})
    until = units.iso(
        controls.mute(deployment.services, found, seconds or 0, deployment.caller, reason).until
    )
    said = f"{found.id} is muted until {until}." if seconds else f"{found.id} is no longer muted."
    output.result({"id": found.id, "muted_until": until if seconds else None}, said, as_json)
