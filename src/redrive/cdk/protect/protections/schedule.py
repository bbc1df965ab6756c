"""A Scheduler schedule."""

from typing import ClassVar

from aws_cdk import Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_scheduler as scheduler

from redrive.cdk import tokens
from redrive.cdk.iam import grants
from redrive.cdk.protect import dlq_queue, sources
from redrive.cdk.protect.destinations import Destinations
from redrive.cdk.protect.dlq import Dlq
from redrive.cdk.protect.protections.base import Protection
from redrive.core.target_types import TargetType


class ScheduleProtection(Protection[scheduler.CfnSchedule]):
    """Gives a schedule's target the DLQ, and lets the schedule's role write to it."""

    noun, service = "schedule", "Scheduler"
    takes: ClassVar = {"retry_attempts": range(186)}

    def finish(self, dlq: Dlq, destinations: Destinations) -> None:
        schedule, target = self.resource, sources.target_of(self.resource.target)
        if self.point(dlq, "Target.DeadLetterConfig.Arn", target.dead_letter_arn):
            self._let_send(sources.field(schedule.target, "roleArn"), dlq)
        if (attempts := self.options.get("retry_attempts")) is not None:
            schedule.add_property_override("Target.RetryPolicy.MaximumRetryAttempts", attempts)
        dlq.delivery_role.allow(grants.Permission(grants.READ_SCHEDULE, schedule.attr_arn))
        if schedule.kms_key_arn:
            dlq.delivery_role.allow(grants.to_use_keys(grants.DECRYPT, "scheduler", Stack.of(dlq).region))
        dlq.delivery_role.allow_target(target.arn, target.definition)
        # Scheduler, too, invokes a function asynchronously and never sees it throw.
        if grants.target_types_of(target.arn) == [TargetType.LAMBDA]:
            destinations.add(target.arn, source=schedule, scope=dlq, queue=dlq.queue)

    def _let_send(self, role_arn: str, dlq: Dlq) -> None:
        """Scheduler writes the letter under the schedule's execution role."""
        if not (role := tokens.defined(role_arn)):
            self.warn(
                "scheduleRole",
                f"The execution role {tokens.readable(role_arn)} is imported. Its owner must let it send to "
                f"{dlq.queue.node.path}, or failed invocations are lost.",
            )
            return
        label = dlq_queue.digest(self.resource.node.path)
        policy = iam.CfnPolicy(
            dlq,
            f"Failures{label}",
            # Schedules in different stacks may share a role.
            policy_name=f"redrive-failures-{label}",
            policy_document=iam.PolicyDocument(statements=dlq_queue.sending(dlq.queue, Stack.of(dlq))),
            roles=[role.ref],
        )
        self.resource.node.add_dependency(policy)
