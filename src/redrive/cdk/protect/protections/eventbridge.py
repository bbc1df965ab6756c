"""A rule, whose every target gets the DLQ, and a bus."""

from typing import ClassVar

import jsii
from aws_cdk import aws_events as events
from constructs import IValidation

from redrive.cdk.iam import grants
from redrive.cdk.protect import sources
from redrive.cdk.protect.destinations import Destinations
from redrive.cdk.protect.dlq import Dlq
from redrive.cdk.protect.protections.base import Protection
from redrive.cdk.protect.sources import field
from redrive.core.target_types import TargetType


@jsii.implements(IValidation)
class RuleProtection(Protection[events.CfnRule]):
    """Gives every target of a rule the DLQ."""

    noun, service = "rule", "EventBridge"
    takes: ClassVar = {"retry_attempts": range(186)}

    _targets_covered = 0

    def begin(self, dlq: Dlq) -> None:
        source = sources.of_rule(self.resource)
        dlq.policy.admit(source)
        dlq.delivery_role.allow_rule(source.arn, unseen=source.unseen)
        self.resource.node.add_validation(self)

    def finish(self, dlq: Dlq, destinations: Destinations) -> None:
        for target in sources.targets_of(self.resource):
            self._cover(target, dlq, destinations)
            self._targets_covered += 1

    def validate(self) -> list[str]:
        if len(sources.targets_of(self.resource)) <= self._targets_covered:
            return []
        return [
            f"An aspect gave {self.resource.node.path} a target after Redrive had covered the rule. "
            "Add the target before synthesis."
        ]

    def _cover(self, target: sources.DefinedTarget, dlq: Dlq, destinations: Destinations) -> None:
        # Overrides also reach the targets whose CDK class has no option for a DLQ.
        path, target_types = f"Targets.{target.position}", grants.target_types_of(target.arn)
        self.point(dlq, f"{path}.DeadLetterConfig.Arn", target.dead_letter_arn, f"target {target.id}")
        # EventBridge refuses a retry policy on a bus.
        if (attempts := self.options.get("retry_attempts")) is not None and target_types != [TargetType.BUS]:
            self.resource.add_property_override(f"{path}.RetryPolicy.MaximumRetryAttempts", attempts)
        dlq.delivery_role.allow_target(target.arn, target.definition)
        if target_types == [TargetType.LAMBDA]:
            destinations.add(target.arn, source=self.resource, scope=dlq, queue=dlq.queue)


class BusProtection(Protection[events.CfnEventBus]):
    """Gives a bus the DLQ, for the events that it cannot decrypt."""

    noun, service = "bus", "EventBridge"

    def begin(self, dlq: Dlq) -> None:
        dlq.policy.admit(sources.of_bus(self.resource))

    def finish(self, dlq: Dlq, destinations: Destinations) -> None:
        self.point(dlq, "DeadLetterConfig.Arn", field(self.resource.dead_letter_config, "arn"))
