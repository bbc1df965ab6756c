"""A Scheduler schedule."""

from aws_cdk import Stack
from aws_cdk import aws_scheduler as scheduler

from redrive.cdk import tokens
from redrive.cdk.iam import grants
from redrive.cdk.protect import dlq_queue, sources
from redrive.cdk.protect.destinations import Destinations
from redrive.cdk.protect.dlq import Dlq
from redrive.cdk.protect.properties import Properties
from redrive.cdk.protect.protections.targets import TargetsProtection
from redrive.core.deployment import contract


class ScheduleProtection(TargetsProtection):
    """Gives a schedule's target the DLQ, and lets the schedule's role write to it."""

    noun, service, resource_class = "schedule", "Scheduler", scheduler.CfnSchedule

    def finish(self, dlq: Dlq, destinations: Destinations) -> None:
        properties = Properties(self.resource)
        targets = list(sources.targets_at(properties, ("Target",), properties.when))
        dlq.delivery_role.allow(contract.Permission(contract.READ_SCHEDULE, self.arn))
        if properties.get("KmsKeyArn"):
            dlq.delivery_role.allow(grants.to_use_keys(contract.DECRYPT, "scheduler", Stack.of(dlq).region))
        if self.cover(properties, targets, dlq, destinations):
            roles = dict.fromkeys(properties.text(*each.path, "RoleArn") for each in targets if each.arn)
            for number, role_arn in enumerate(roles):
                self._let_send(role_arn, str(number or ""), dlq, properties)

    def outline(self) -> list[str]:
        properties = Properties(self.resource)
        targets = list(sources.targets_at(properties, ("Target",), properties.when))
        roles = [properties.text(*each.path, "RoleArn") for each in targets]
        return [*roles, *self.outline_of(properties, targets)]

    def _let_send(self, role_arn: str, suffix: str, dlq: Dlq, properties: Properties) -> None:
        """Scheduler writes the letter under the schedule's execution role."""
        role = tokens.defined(role_arn)
        if role and Properties(role).when in ((), properties.when):
            id = f"Failures{dlq_queue.digest(self.resource.node.path)}{suffix}"
            self.resource.node.add_dependency(dlq.let_send(dlq, id, role, properties.when))
            return
        self.warn(
            "scheduleRole",
            f"The execution role {tokens.readable(role_arn)} is {'conditional' if role else 'imported'}. "
            f"Its owner must let it send to {dlq.queue.node.path}, or failed invocations are lost.",
        )
