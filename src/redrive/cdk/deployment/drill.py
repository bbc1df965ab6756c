"""The bus, rule and targets that `redrive drill` uses. One target refuses EventBridge, on purpose."""

from aws_cdk import Duration, RemovalPolicy
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from redrive.cdk.iam import function_roles
from redrive.cdk.protect import protections, sources
from redrive.cdk.protect.dlq import Dlq
from redrive.cdk.protect.registry import Registry
from redrive.core.deployment import drills
from redrive.presentation.policy_statements import EVENTBRIDGE


class DrillInfrastructure(Construct):
    """The drill's bus, rule and queues. They have no alarms, which could only tell of a drill."""

    def __init__(self, scope: Construct, id: str, *, dlq: Dlq, operator: iam.ManagedPolicy) -> None:
        super().__init__(scope, id)
        drill_names = drills.DrillNames(dlq.names)
        bus = events.CfnEventBus(self, "Bus", name=drill_names.bus)
        target, witness = (
            self._queue("Target", drill_names.target),
            self._queue("Witness", drill_names.witness),
        )
        rule = events.CfnRule(
            self,
            "Rule",
            name=drills.LABEL,
            description="For redrive drill. Its first target refuses EventBridge on purpose",
            event_bus_name=bus.ref,
            event_pattern={"source": [drills.SOURCE]},
            targets=[
                events.CfnRule.TargetProperty(id=queue.node.id, arn=queue.queue_arn)
                for queue in (target, witness)
            ],
        )
        admit = function_roles.allow(("sqs:SendMessage",), witness.queue_arn)
        admit.add_service_principal(EVENTBRIDGE)
        admit.add_condition("ArnEquals", {"aws:SourceArn": sources.of_rule(rule).arn})
        witness.add_to_resource_policy(admit)

        Registry.of(self).add(protections.of(rule, {}), dlq)
        dlq.queue.apply_removal_policy(RemovalPolicy.DESTROY)  # It holds nobody's data.
        operator.add_statements(
            function_roles.allow(("events:PutEvents",), bus.attr_arn),
            function_roles.allow(
                ("sqs:ReceiveMessage", "sqs:DeleteMessage"), target.queue_arn, witness.queue_arn
            ),
            function_roles.allow(("sqs:GetQueueAttributes",), dlq.queue.queue_arn),
        )

    def _queue(self, id: str, name: str) -> sqs.Queue:
        return sqs.Queue(
            self,
            id,
            queue_name=name,
            retention_period=Duration.hours(1),
            encryption=sqs.QueueEncryption.SQS_MANAGED,
            enforce_ssl=True,
        )
