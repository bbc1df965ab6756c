"""The stacks that app.py deploys. Imports here are relative: a wheel holds this as redrive.infra."""

import os

from aws_cdk import App, Environment, Stack

from redrive.cdk import read_settings
from redrive.core.config.schema import Config

from .shop_stack import ShopStack
from .triage_stack import TriageStack


def build(app: App, config: str | None) -> None:
    """Add the stacks to the app. `config` is the path of a redrive.toml, or None for the defaults."""
    environments = _environments(read_settings(config))
    triage_stacks = [TriageStack(app, id, config=config, env=env) for id, env in environments.items()]
    ShopStack(app, "RedriveShop", triage=triage_stacks[0].triage, env=next(iter(environments.values())))
    for stack in (each for each in app.node.children if isinstance(each, Stack)):
        # W3005: CDK makes each function depend on the role that it also refers to, which is harmless.
        stack.add_metadata("cfn-lint", {"config": {"ignore_checks": ["W3005"]}})


def _environments(settings: Config) -> dict[str, Environment | None]:
    account, region = os.environ.get("CDK_DEFAULT_ACCOUNT"), os.environ.get("CDK_DEFAULT_REGION")
    if settings.regions:
        return {f"Redrive-{each}": Environment(account=account, region=each) for each in settings.regions}
    # Residency and the settings' ARNs are checked against the environment. Otherwise any will do.
    residency = settings.region_lists or settings.residency.organisation_parameter
    pinned = residency or settings.queue or settings.rule or settings.alerts.topic_arn
    return {"Redrive": Environment(account=account, region=region) if pinned else None}
