"""The rules, buses and topics that a DLQ's policy admits, and the targets of rules and schedules."""

from dataclasses import dataclass
from typing import Any, cast

import jsii
from aws_cdk import IResolvable, IResolveContext, Stack, Token
from aws_cdk import aws_events as events
from constructs import Construct

from redrive.cdk import tokens
from redrive.presentation.policy_statements import EVENTBRIDGE

SNS = "sns.amazonaws.com"


@dataclass(frozen=True)
class Source:
    """A rule, a bus or a subscription's topic, as policies name it."""

    construct: Construct
    arn: str
    unseen: int = 0
    """The characters of a bus's name that a rule's ARN will hold, where that ARN is only a token."""
    principal: str = EVENTBRIDGE


@dataclass(frozen=True)
class DefinedTarget:
    """One target of a rule or schedule, as the app defines it. Its ARNs may hold tokens."""

    position: int
    id: str
    arn: str
    dead_letter_arn: str | None
    definition: str
    """That of the ECS task or Batch job which it starts, if it does."""


def of_rule(rule: events.CfnRule) -> Source:
    """Spell the ARN out where the names are known, so that a policy need not wait for the rule."""
    bus = _bus_name(rule)
    if rule.name and not Token.is_unresolved(bus + rule.name):
        path = rule.name if bus == "default" else f"{bus}/{rule.name}"
        return _spelt_out(rule, f"rule/{path}")
    return Source(rule, rule.attr_arn, unseen=len(tokens.widest(bus)))


def of_bus(bus: events.CfnEventBus) -> Source:
    if Token.is_unresolved(bus.name):
        return Source(bus, bus.attr_arn)
    return _spelt_out(bus, f"event-bus/{bus.name}")


def targets_of(rule: events.CfnRule) -> list[DefinedTarget]:
    """The targets that the rule has now, with the tokens in their ARNs intact."""
    entries: Any = rule.targets
    if entries is not None and not isinstance(entries, list):
        # One level only. Stack.resolve would go on, and fix references to other stacks too early.
        entries = cast(IResolvable, entries).resolve(cast(IResolveContext, _Context(rule)))
    return [target_of(entry, position) for position, entry in enumerate(entries or [])]


def target_of(entry: Any, position: int = 0) -> DefinedTarget:
    task = field(field(entry, "ecsParameters"), "taskDefinitionArn")
    job = field(field(entry, "batchParameters"), "jobDefinition")
    return DefinedTarget(
        position,
        id=field(entry, "id"),
        arn=field(entry, "arn"),
        dead_letter_arn=field(field(entry, "deadLetterConfig"), "arn"),
        definition=task or job or "",
    )


def field(struct: Any, name: str) -> Any:
    """A property's value. jsii gives a dict for what CDK built, and an object for what Python did."""
    if isinstance(struct, dict):
        return struct.get(name)
    return getattr(struct, "".join(f"_{c.lower()}" if c.isupper() else c for c in name), None)


@jsii.implements(IResolveContext)
class _Context:
    """The least that a lazy value needs in order to be resolved."""

    def __init__(self, scope: Construct) -> None:
        self._scope = scope

    @property
    def scope(self) -> Construct:
        return self._scope


def _bus_name(rule: events.CfnRule) -> str:
    name = rule.event_bus_name or "default"
    bus = tokens.referent(name)
    if isinstance(bus, events.CfnEventBus) and not Token.is_unresolved(bus.name):
        return bus.name
    return name.partition(":event-bus/")[2] or name


def _spelt_out(construct: Construct, resource: str) -> Source:
    return Source(construct, Stack.of(construct).format_arn(service="events", resource=resource))
