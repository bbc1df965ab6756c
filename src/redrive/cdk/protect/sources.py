"""The rules, buses and topics that a DLQ's policy admits, and the targets of rules and schedules."""

from collections.abc import Iterator
from dataclasses import dataclass

from aws_cdk import CfnResource, Stack, Token
from constructs import Construct

from redrive.cdk import tokens
from redrive.cdk.protect.conditions import When
from redrive.cdk.protect.properties import Path, Properties, is_intrinsic
from redrive.presentation.policy_statements import EVENTBRIDGE

SNS = "sns.amazonaws.com"


@dataclass(frozen=True)
class Source:
    """A rule, a bus or a subscription's topic, as policies name it."""

    construct: Construct
    arn: str
    account: str
    """The one in its ARN. A rule's is that of its bus."""
    when: When = ()
    unseen: int = 0
    """The characters of a bus's name that a rule's ARN will hold, where that ARN is only a token."""
    principal: str = EVENTBRIDGE


@dataclass(frozen=True)
class DefinedTarget:
    """One target of a rule or schedule, or one branch of it, as the app defines it."""

    path: Path
    id: str
    arn: str
    """It may hold tokens. Empty where an expression that cannot be read stands in the target's place."""
    definition: str = ""
    """That of the ECS task or Batch job which it starts, if it does."""
    when: When = ()


def of_rule(rule: CfnResource, properties: Properties | None = None) -> Source:
    """Spell the ARN out where the names are known, so that a policy need not wait for the rule."""
    properties = properties or Properties(rule)
    name, given = properties.text("Name"), properties.text("EventBusName") or "default"
    bus, account = bus_name(given), tokens.account(given, rule.stack)
    if name and not Token.is_unresolved(bus + name) and not foreign_namesake(rule, given):
        path = name if bus == "default" else f"{bus}/{name}"
        arn = rule.stack.format_arn(service="events", account=account, resource=f"rule/{path}")
        return Source(rule, arn, account, properties.when)
    return Source(rule, rule.get_att("Arn").to_string(), account, properties.when, len(tokens.widest(bus)))


def foreign_namesake(rule: CfnResource, bus: str) -> str:
    """The ARN of another account's bus, if that is the only one of this name that the stack knows.

    CDK's Rule keeps only the name of its bus, so which one was meant cannot be read from the rule.
    """
    if not bus or bus == "default" or bus.startswith("arn:") or Token.is_unresolved(bus):
        return ""
    known = [
        each.event_bus_arn if hasattr(each, "event_bus_arn") else "" for each in rule.stack.node.find_all()
    ]
    named = [arn for arn in known if arn.endswith(f":event-bus/{bus}")]
    are_foreign = (tokens.differ(tokens.account(arn, rule.stack), rule.stack.account) for arn in named)
    return named[0] if named and all(are_foreign) else ""


def of_bus(bus: CfnResource) -> Source:
    properties, stack = Properties(bus), Stack.of(bus)
    if Token.is_unresolved(name := properties.text("Name")):
        return Source(bus, bus.get_att("Arn").to_string(), stack.account, properties.when)
    return Source(bus, stack.format_arn(service="events", resource=f"event-bus/{name}"), stack.account)


def bus_name(given: str) -> str:
    """The name of a bus that is given by name, by ARN or by reference."""
    bus = tokens.referent(given)
    if bus and bus.cfn_resource_type == "AWS::Events::EventBus":
        name = Properties(bus).text("Name")
        return bus.ref if Token.is_unresolved(name) else name
    return given.partition(":event-bus/")[2] or given


def targets_of(rule: CfnResource, properties: Properties | None = None) -> list[DefinedTarget]:
    """The targets that the rule has now, in every branch of every Fn::If."""
    properties, found = properties or Properties(rule), []
    for path, when in properties.branches(("Targets",), properties.when):
        entries = properties.get(*path)
        if not isinstance(entries, list):
            found.append(DefinedTarget(path, "", ""))
            continue
        for position in range(len(entries)):
            found += targets_at(properties, (*path, position), when)
    return found


def targets_at(properties: Properties, start: Path, when: When) -> Iterator[DefinedTarget]:
    """Each form that the target at a path can take."""
    for path, entry_when in properties.branches(start, when):
        entry = properties.get(*path)
        if isinstance(entry, str) or is_intrinsic(entry) or properties.get(*path, "Arn") is None:
            yield DefinedTarget(path, "", "")
            continue
        id = tokens.readable(properties.text(*path, "Id"))
        task = properties.text(*path, "EcsParameters", "TaskDefinitionArn")
        definition = task or properties.text(*path, "BatchParameters", "JobDefinition")
        for arn_path, arn_when in properties.branches((*path, "Arn"), entry_when):
            yield DefinedTarget(path, id, properties.text(*arn_path), definition, arn_when)
