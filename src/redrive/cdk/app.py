"""The stacks of Redrive itself, which `redrive deploy` and a checkout's app.py both make."""

from aws_cdk import App, CfnOutput, Environment, Stack
from constructs import Construct

from redrive.cdk.triage import Triage, read_settings
from redrive.core.deployment import stack_names
from redrive.presentation.commands import command_line


class TriageStack(Stack):
    """The Triage construct, and the outputs that an operator needs."""

    def __init__(
        self, scope: Construct, id: str, *, config: str | None, env: Environment | None = None
    ) -> None:
        super().__init__(scope, id, env=env, description=stack_names.DESCRIPTION)
        self.triage = Triage(self, "Triage", config=config)

        CfnOutput(self, "AlertTopicArn", value=self.triage.topic.topic_arn, description="Where alerts go")
        CfnOutput(self, "DashboardName", value=self.triage.dashboard.dashboard_name)
        CfnOutput(
            self,
            "NextCommand",
            value=command_line(self.triage.names, self.region, "status"),
            description="Shows totals and incidents",
        )


def add_stacks(app: App, config: str | None, account: str | None, region: str | None) -> list[TriageStack]:
    """One stack for each of the settings' `regions`, or else one alone. `config` is a path, or None."""
    settings = read_settings(config)
    stacks = [
        TriageStack(
            app,
            stack_names.of_deployment(settings, each or ""),
            config=config,
            env=Environment(account=account, region=each) if settings.depends_on_region else None,
        )
        for each in settings.regions or (region,)
    ]
    for stack in app.node.children:
        if isinstance(stack, Stack):
            quiet_cfn_lint(stack)
    return stacks


def quiet_cfn_lint(stack: Stack) -> None:
    # W3005: CDK makes each function depend on the role that it also refers to, which is harmless.
    stack.add_metadata("cfn-lint", {"config": {"ignore_checks": ["W3005"]}})
