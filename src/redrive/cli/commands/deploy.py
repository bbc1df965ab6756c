"""`redrive deploy`."""

import os
import shlex
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from redrive import config_file
from redrive.aws.operator import residency
from redrive.aws.operator.deployment import Deployment
from redrive.aws.operator.explain_errors import explained
from redrive.cli import deployment_options, options, output
from redrive.cli.signals import exit_on_termination
from redrive.core.config.schema import Config
from redrive.core.deployment.names import Names
from redrive.core.errors import InputError, RedriveError
from redrive.core.util import units
from redrive.deploy import deployed_settings, plain_templates, plan, stacks, synthesis, tools
from redrive.deploy.cdk_cli import CdkCli
from redrive.deploy.plain_templates import Written
from redrive.deploy.plan import StackPlan
from redrive.deploy.template import CODE_BUCKET


@click.command()
@click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="DIR",
    help="Deploy nothing, and write a plain CloudFormation template and its zip.",
)
@click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The settings file [default: ./redrive.toml, or else those that are deployed].",
)
@options.together(options.location, options.confirmation, options.as_json)
def deploy(
    out: Path | None,
    config: Path | None,
    profile: str | None,
    region: str | None,
    deployment: str | None,
    yes: bool,
    as_json: bool,
) -> None:
    """Show what would change, ask, and deploy Redrive with the CDK."""
    path = config or (config_file.DEFAULT_PATH if os.path.lexists(config_file.DEFAULT_PATH) else None)
    with exit_on_termination(), explained(), tempfile.TemporaryDirectory(prefix="redrive-") as scratch:
        # A copy, so that what is deployed is what was shown.
        copy, assembly = Path(scratch, "redrive.toml"), Path(scratch, "cdk.out")
        if path:
            copy.write_bytes(config_file.read(path))
        elif out:
            copy.write_bytes(_only_name(deployment))
        else:
            copy.write_bytes(_deployed_or_default(profile, region, deployment))
        settings = config_file.parse(copy.read_bytes(), str(path or "The deployed settings"))
        if deployment not in (None, settings.name):
            raise InputError(
                f"{path} names the deployment {settings.name!r}, and --deployment or REDRIVE_DEPLOYMENT "
                f"names {deployment!r}. Make them agree."
            )
        if region and settings.regions and region not in settings.regions:
            raise InputError(f"The settings' `regions` do not list {region}. Add it, or leave --region out.")
        if out:
            written = _write(copy, settings, profile, region, assembly, out)
            _print_written(written, as_json)
            return
        # Settings that were read from one region say nothing of what the others should have.
        regions = settings.regions if path and settings.regions and not region else (region,)
        found = (deployment_options.locate(profile, each, None, settings) for each in regions)
        _deploy({each.region: each for each in found}, copy, assembly, yes, as_json)


def _only_name(deployment: str | None) -> bytes:
    return f'name = "{Names(deployment).deployment}"\n'.encode() if deployment else b""


def _deployed_or_default(profile: str | None, region: str | None, name: str | None) -> bytes:
    """Deploying the defaults from the wrong folder would delete the settings' rules, and drop their DLQs."""
    deployment = deployment_options.locate(profile, region, name, Config())
    stack = stacks.holding(deployment)
    if not (stack and stack.was_created):
        output.say("There is no redrive.toml here, so the default settings apply.", stderr=True)
        return _only_name(name)
    if (deployed := deployed_settings.read(deployment)) is None:
        raise InputError(
            "There is no redrive.toml here, and the deployed settings could not be read. Name the file with "
            "--config. An empty one gives the defaults."
        )
    output.say("There is no redrive.toml here, so the deployed settings stay.", stderr=True)
    return deployed


def _deploy(
    deployments: Mapping[str, Deployment], config: Path, folder: Path, yes: bool, as_json: bool
) -> None:
    first = next(iter(deployments.values()))
    found = tools.find()
    synthesis.require_cdk()
    account = first.identity["Account"]
    output.say(f"Preparing Redrive {first.names.deployment!r} for account {account}.", stderr=True)
    assembly, plans = plan.make(deployments, config, folder)
    preview = {"account": account, "stacks": [_changes(each) for each in plans]}
    if pending := [each for each in plans if not each.is_up_to_date]:
        cdk = CdkCli(found, assembly, first)
        if not all(cdk.diff(each.new.name, *each.before_and_after) for each in pending):
            raise RedriveError("`cdk diff` failed, for the reason above. Nothing was changed.")
        for each in pending:
            _print_plan(each)
        options.confirm(f"Deploy to account {account}?", yes, preview)
        _run(cdk, pending)
    elif options.is_dry_run():
        options.end_dry_run("Find every stack up to date?", preview)
    for each in plans:
        if as_json:
            output.emit(_record(each))
        else:
            done = "is up to date" if each.is_up_to_date else "is deployed"
            output.say((f"{each.new.name} in {each.region} {done}.", "bold"))
    if not as_json:
        _print_next(next(each for each in plans if each.holds_functions))


def _run(cdk: CdkCli, pending: list[StackPlan]) -> None:
    try:
        if cdk.deploy([each.new.name for each in pending]):
            return
    except KeyboardInterrupt:
        raise RedriveError(
            "Interrupted. CloudFormation carries on with any change that it has begun. Run this again to "
            "see where it stands."
        ) from None
    states = []
    for each in pending:
        live = stacks.find(each.deployment.clients, each.region, each.new.name)
        states.append(f"{each.new.name} in {each.region} is {live.status if live else 'not there'}")
    raise RedriveError(
        f"`cdk deploy` failed, for the reason above, and {', '.join(states)}. "
        "Fix the cause, and run this again."
    )


def _print_plan(stack: StackPlan) -> None:
    verb = "created" if stack.is_new else "updated"
    counts = ", ".join(f"{len(ids)} {what}" for what, ids in stack.changes._asdict().items())
    output.say(
        (f"\n{stack.new.name} in {stack.region} will be {verb}.", "bold"),
        f" Resources: {counts}.",
        stderr=True,
    )
    if stack.settings is None:
        output.say(
            ("The deployed settings could not be read. These will replace them.", "yellow"), stderr=True
        )
    elif stack.settings:
        output.say(f"{units.count(len(stack.settings), 'setting')} will change:", stderr=True)
        output.diff(
            f"{sign} {each.key} = {value}"
            for each in stack.settings
            for sign, value in (("-", each.before), ("+", each.after))
            if value is not None
        )
    elif stack.holds_functions and not stack.is_new:
        output.say("No setting will change.", stderr=True)
    _print_notes(stack.new.notes)


def _print_notes(notes: list[str]) -> None:
    for note in notes:
        output.verbatim((note, "yellow"), stderr=True)


def _print_next(stack: StackPlan) -> None:
    settings = stack.deployment.config
    if stack.is_new and any(section.email for section in settings.channels):
        output.say("No alert reaches an address until it has confirmed the email that SNS has sent it.")
    if not (settings.alerts.email or settings.alerts.topics or settings.alerts.secrets):
        which = "the alerts that no team gets" if settings.team else "alerts"
        remedy = "Name a channel under [alerts] in redrive.toml, and deploy again."
        output.say((f"The settings send {which} to nobody. {remedy}", "yellow"))
    output.verbatim(("Next: ", "dim"), _next_command(stack))


def _next_command(stack: StackPlan) -> str:
    return stack.deployment.command("drill" if stack.is_new else "status")


def _record(stack: StackPlan) -> dict[str, Any]:
    live = stacks.find(stack.deployment.clients, stack.region, stack.new.name)
    return _changes(stack) | {"outputs": live.outputs if live else {}, "next": _next_command(stack)}


def _changes(stack: StackPlan) -> dict[str, Any]:
    return {
        "stack": stack.new.name,
        "region": stack.region,
        "deployment": stack.deployment.names.deployment,
        "result": "unchanged" if stack.is_up_to_date else "created" if stack.is_new else "updated",
        **stack.changes._asdict(),
        "settings": None if stack.settings is None else [each._asdict() for each in stack.settings],
        "notes": stack.new.notes,
    }


def _write(
    config: Path, settings: Config, profile: str | None, region: str | None, folder: Path, out: Path
) -> list[Written]:
    """It calls AWS only for an organisation's residency policy."""
    account = None
    region = region or next(iter(settings.regions or ()), None)
    if settings.depends_on_region:
        deployment = deployment_options.locate(profile, region, None, settings)
        region = deployment.region
        if settings.residency.organisation_parameter:
            account = deployment.identity["Account"]
    destination = synthesis.Destination(
        account,
        region,
        parameter=lambda region, name: residency.published(deployment.clients, name, region),
        previous=lambda _, stack: plain_templates.previous(out, stack),
        is_bootstrapped=False,
    )
    assembly = synthesis.synthesize(config, destination, folder)
    if options.is_dry_run():
        files = [str(path) for path in plain_templates.checked_files(assembly, out)[0]]
        options.end_dry_run(f"Write {', '.join(files)}?", {"files": files})
    return plain_templates.write(assembly, out)


def _print_written(written: list[Written], as_json: bool) -> None:
    for each in written:
        _print_notes(each.stack.notes)
        if as_json:
            files = {"template": str(each.template), "zip": each.zip and str(each.zip)}
            output.emit({"stack": each.stack.name, "region": each.stack.region or None, **files})
            continue
        region = f" --region {each.stack.region}" if each.stack.region else ""
        command = (
            f"aws cloudformation deploy --stack-name {each.stack.name} "
            f"--template-file {shlex.quote(str(each.template))}{region}"
        )
        output.say((f"Wrote {each.template}, for {each.stack.region or 'any region'}.", "bold"))
        if each.zip:
            output.say("To deploy it, with $BUCKET in the stack's region:")
            output.verbatim(f'  aws s3 cp {shlex.quote(str(each.zip))} "s3://$BUCKET/"{region}')
            # The template is too large to be sent inline.
            command += ' --s3-bucket "$BUCKET" --capabilities CAPABILITY_NAMED_IAM'
            command += f' --parameter-overrides {CODE_BUCKET}="$BUCKET"'
        output.verbatim(f"  {command}")
