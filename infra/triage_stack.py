"""Redrive itself, with no rules: other stacks and apps connect theirs to it."""

from aws_cdk import CfnOutput, Environment, Stack
from constructs import Construct

from redrive.cdk import Triage
from redrive.presentation.commands import command_line


class TriageStack(Stack):
    """The Triage construct, and the outputs that an operator needs."""

    def __init__(
        self, scope: Construct, id: str, *, config: str | None, env: Environment | None = None
    ) -> None:
        super().__init__(
            scope, id, env=env, description="Redrive: triage and redrive for EventBridge dead letters"
        )
        self.triage = Triage(self, "Triage", config=config)

        CfnOutput(self, "AlertTopicArn", value=self.triage.topic.topic_arn, description="Where alerts go")
        policies = self.triage.policies
        for name, policy, description in (
            ("Viewer", policies.viewer, "Sees totals, incidents and jobs, but no payload"),
            ("PayloadReader", policies.payload_reader, "Also reads, searches and exports payloads"),
            ("Operator", policies.operator, "Also retries, repairs, discards, erases and pauses"),
        ):
            CfnOutput(self, f"{name}PolicyArn", value=policy.managed_policy_arn, description=description)
        CfnOutput(self, "DashboardName", value=self.triage.dashboard.dashboard_name)
        CfnOutput(
            self,
            "NextCommand",
            value=command_line(self.triage.names, self.region, "status"),
            description="Shows totals and incidents",
        )
