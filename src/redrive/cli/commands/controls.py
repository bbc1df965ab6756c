"""`redrive pause`, `resume` and `mute`."""

import click

from redrive.aws.operator.deployment import Deployment
from redrive.cli import deployment_options, options, output
from redrive.core import arn as arns
from redrive.core.config import operator_input
from redrive.core.errors import InputError, RedriveError
from redrive.core.jobs.controls import EVERYTHING, Pause
from redrive.core.util import units
from redrive.flows import controls
from redrive.flows.queries import search

_target = options.together(
    click.argument("named", metavar="[TARGET]", required=False),
    click.option("--target", metavar="NAME", help="The same as TARGET."),
)
_common = options.together(deployment_options.one_deployment, options.yes, options.as_json)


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
    targets = controls.targets_named(deployment.services, target if named is None else named)
    options.confirm(f"Pause delivery to {in_words(targets)}?", yes)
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
    targets = controls.targets_named(deployment.services, target if named is None else named)
    pauses = deployment.ledger.read(Pause)
    if EVERYTHING not in targets:
        if any(each.id == EVERYTHING for each in pauses):
            raise RedriveError(
                "Every target is paused. Pause those that must stay so, after `redrive resume`."
            )
        pauses = [each for each in pauses if each.id in targets]
    if lifted := [each.id for each in pauses]:
        options.confirm(f"Resume delivery to {in_words(lifted)}?", yes)
        controls.resume(deployment.services, pauses, deployment.caller, reason)
    output.result(
        {"resumed": lifted}, f"Resumed delivery to {in_words(lifted)}." if lifted else "Not paused.", as_json
    )


@click.command()
@click.argument("incident", type=options.Parsed("INCIDENT", operator_input.incident_prefix))
@click.option("--for", "seconds", type=options.Parsed("TIME", operator_input.mute_length), help="Such as 2h.")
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
    options.confirm(f"Mute {what} for {units.span(seconds)}?" if seconds else f"Unmute {what}?", yes)
    until = units.iso(
        controls.mute(deployment.services, found, seconds or 0, deployment.caller, reason).until
    )
    said = f"{found.id} is muted until {until}." if seconds else f"{found.id} is no longer muted."
    output.result({"id": found.id, "muted_until": until if seconds else None}, said, as_json)
