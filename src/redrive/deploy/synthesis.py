"""Synthesizes the packaged app in this process, as the CDK CLI would run it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from redrive.core.errors import InputError, RedriveError
from redrive.deploy import template as templates
from redrive.deploy.template import Template

if TYPE_CHECKING:
    from aws_cdk import cx_api

# What the CDK CLI tells every app. With anything else, the template would differ from a checkout's.
_CLI_CONTEXT = {
    "aws:cdk:enable-path-metadata": True,
    "aws:cdk:enable-asset-metadata": True,
    "aws:cdk:version-reporting": True,
}


@dataclass(frozen=True)
class SynthesizedStack:
    """One stack of the cloud assembly."""

    name: str
    region: str  # Empty if the template suits any.
    template: Template
    notes: list[str]  # What synthesis warns of, or asks for.
    bootstrap_parameter: str


@dataclass(frozen=True)
class Assembly:
    """A cloud assembly. Each stack comes after those that it needs."""

    folder: Path
    stacks: list[SynthesizedStack]


@dataclass(frozen=True)
class Destination:
    """Where the stacks are to go, and what is there."""

    account: str | None
    region: str | None
    parameter: Callable[[str, str], str]  # An SSM parameter's value, given its region and name.
    previous: Callable[[str, str], Template]  # The template that a stack has, given its region and name.
    is_bootstrapped: bool = True


def require_cdk() -> None:
    try:
        import_module("redrive.cdk")
    except ImportError as error:
        raise RedriveError(str(error)) from None


def synthesize(config: Path, destination: Destination, folder: Path) -> Assembly:
    require_cdk()
    context: dict[str, Any] = dict(_CLI_CONTEXT)
    assembly = _run(config, destination, context, folder)
    # The app names what it needs looked up, and is run again. Nothing is cached, so nothing goes stale.
    if missing := json.loads((folder / "manifest.json").read_bytes()).get("missing"):
        for each in missing:
            where = each["props"]
            context[each["key"]] = destination.parameter(where["region"], where["parameterName"])
        assembly = _run(config, destination, context, folder)
    return Assembly(folder, [_described(stack) for stack in assembly.stacks])


def _run(
    config: Path, destination: Destination, context: dict[str, Any], folder: Path
) -> "cx_api.CloudAssembly":
    # Late, since importing the CDK starts Node.
    import aws_cdk as cdk

    from redrive.cdk.app import add_stacks

    synthesizer = cdk.DefaultStackSynthesizer(generate_bootstrap_version_rule=destination.is_bootstrapped)
    app = cdk.App(outdir=str(folder), context=context, default_stack_synthesizer=synthesizer)
    try:
        add_stacks(app, str(config), destination.account, destination.region)
        for each in app.node.find_all():
            if isinstance(each, cdk.CfnResource) and each.cfn_resource_type == templates.BUCKET_POLICY:
                # [reattach] gives the policy to another construct, and a bucket cannot have two.
                previous = destination.previous(_known(each.stack.region), each.stack.stack_name)
                for id in templates.resources(previous, templates.BUCKET_POLICY):
                    each.override_logical_id(id)
        return app.synth()
    except RuntimeError as error:  # How jsii passes on a validation that failed.
        raise InputError(f"The settings cannot be deployed: {' '.join(str(error).split())}") from None


def _known(region: str) -> str:
    import aws_cdk as cdk

    return "" if cdk.Token.is_unresolved(region) or region == "unknown-region" else region


def _described(stack: "cx_api.CloudFormationStackArtifact") -> SynthesizedStack:
    return SynthesizedStack(
        stack.stack_name,
        _known(stack.environment.region),
        json.loads(Path(stack.template_full_path).read_bytes()),
        [str(message.entry.data) for message in stack.messages],
        stack.bootstrap_stack_version_ssm_parameter or "",
    )
