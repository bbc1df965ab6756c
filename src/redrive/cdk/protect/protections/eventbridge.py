"""A rule, whose every target gets the DLQ, and a bus."""

import json

from aws_cdk import Token
from aws_cdk import aws_events as events

from redrive.cdk import tokens
from redrive.cdk.deployment.monitoring import Alarms
from redrive.cdk.iam import grants
from redrive.cdk.protect import sources
from redrive.cdk.protect.destinations import Destinations
from redrive.cdk.protect.dlq import Dlq
from redrive.cdk.protect.properties import Properties
from redrive.cdk.protect.protections.base import Protection
from redrive.cdk.protect.protections.targets import TargetsProtection
from redrive.core.deployment import contract
from redrive.core.target_types import TargetType

_PATTERN_QUOTA = 2_048
_NEVER_ON_A_BUS = ("RetryPolicy", "SqsParameters", "KinesisParameters", "HttpParameters")


class RuleProtection(TargetsProtection):
    """Gives every target of a rule the DLQ."""

    noun, service, resource_class = "rule", "EventBridge", events.CfnRule

    @property
    def arn(self) -> str:
        return sources.of_rule(self.resource).arn

    def begin(self, dlq: Dlq) -> None:
        dlq.policy.check(sources.of_rule(self.resource))

    def finish(self, dlq: Dlq, destinations: Destinations) -> None:
        properties = Properties(self.resource)
        source = sources.of_rule(self.resource, properties)
        dlq.policy.admit(source)
        dlq.delivery_role.allow_rule(source.arn, unseen=source.unseen)
        self.cover(properties, sources.targets_of(self.resource, properties), dlq, destinations)
        self._is_admitted_by_name = not tokens.refers_to(source.arn, self.resource)
        self._check_pattern(properties)
        if namesake := sources.foreign_namesake(self.resource, properties.text("EventBusName")):
            self.warn(
                "foreignBus",
                "The rule gives only its bus's name, so it goes on this account's bus of that name. If you "
                f"meant {namesake}, set that ARN as rule.node.default_child.event_bus_name.",
            )
        self._is_foreign = tokens.differ(source.account, self.resource.stack.account)
        if self._is_foreign:
            self.warn(
                "foreignBus",
                f"The rule's bus is in account {source.account}, so its metrics are too, and it gets no "
                "alarms here. Its letters will be held unless the bus's policy lets "
                f"triage.delivery_role(dlq) call {' and '.join(contract.READ_RULE)}.",
            )

    def watch(self, alarms: Alarms) -> None:
        if not self._is_foreign:
            super().watch(alarms)

    def outline(self) -> list[str]:
        properties = Properties(self.resource)
        named = [sources.of_rule(self.resource, properties).arn] if self._is_admitted_by_name else []
        return [*named, *self.outline_of(properties, sources.targets_of(self.resource, properties))]

    def refuses_retry_policy(self, properties: Properties, target: sources.DefinedTarget) -> bool | None:
        target_types = grants.target_types_of(target.arn)
        if len(target_types) == 1:
            return target_types == [TargetType.BUS]
        may_be_a_bus = bool(target_types) or (
            tokens.service(target.arn) == "events" and tokens.is_opaque(target.arn.split(":", 5)[-1])
        )
        if not may_be_a_bus or target.definition:
            return False
        return False if any(properties.get(*target.path, name) for name in _NEVER_ON_A_BUS) else None

    def _check_pattern(self, properties: Properties) -> None:
        pattern = properties.get("EventPattern")
        if not isinstance(pattern, str):
            pattern = json.dumps(pattern, separators=(",", ":"), ensure_ascii=False, default=Token.as_string)
        if (length := len(tokens.shortest(pattern))) > _PATTERN_QUOTA:
            self.warn(
                "patternSize",
                f"The event pattern has {length:,} characters, and EventBridge allows {_PATTERN_QUOTA:,} by "
                "default. Shorten it, split the rule, or have the account's quota raised before you deploy.",
            )


class BusProtection(Protection):
    """Gives a bus the DLQ, for the events that it cannot decrypt."""

    noun, service, resource_class = "bus", "EventBridge", events.CfnEventBus
    is_sender = True

    def begin(self, dlq: Dlq) -> None:
        dlq.policy.check(sources.of_bus(self.resource))

    def finish(self, dlq: Dlq, destinations: Destinations) -> None:
        source = sources.of_bus(self.resource)
        self._is_admitted_by_name = not tokens.refers_to(source.arn, self.resource)
        dlq.policy.admit(source)
        self.point(Properties(self.resource), dlq, ("DeadLetterConfig", "Arn"))

    def outline(self) -> list[str]:
        named = [sources.of_bus(self.resource).arn] if self._is_admitted_by_name else []
        return [*named, Properties(self.resource).text("DeadLetterConfig", "Arn")]
