"""The stacks that app.py deploys. Imports here are relative: a wheel holds this as redrive.infra."""

import os

from aws_cdk import App, Environment, Token

from redrive.cdk.app import add_stacks, quiet_cfn_lint

from .shop_stack import ShopStack


def build(app: App, config: str | None) -> None:
    """Add the stacks to the app. `config` is the path of a redrive.toml, or None for the defaults."""
    account, region = os.environ.get("CDK_DEFAULT_ACCOUNT"), os.environ.get("CDK_DEFAULT_REGION")
    first = add_stacks(app, config, account, region)[0]
    beside = None if Token.is_unresolved(first.region) else Environment(account=account, region=first.region)
    quiet_cfn_lint(ShopStack(app, "RedriveShop", triage=first.triage, env=beside))
