"""A rule as it is now, which is what says whether and how its letters may be delivered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError

from redrive.aws.clients import Clients
from redrive.aws.errors import failure_of
from redrive.core import arn as arns

if TYPE_CHECKING:
    from types_boto3_events import EventBridgeClient


@dataclass(frozen=True)
class LiveRule:
    """A rule's state and targets, as EventBridge gives them now."""

    enabled: bool
    targets: Sequence[Mapping[str, Any]]


def look_up(clients: Clients, rule_arn: str) -> LiveRule:
    arn, (bus, name) = arns.of(rule_arn), arns.bus_and_rule(rule_arn)
    events = clients("events", arn.region)
    # A name alone means our own account. If the rule is another's, that name may be missing here,
    # forbidden to us, or a different rule's.
    try:
        rule = events.describe_rule(Name=name, EventBusName=bus)
    except ClientError as error:
        if not failure_of(error).cause.is_refusal:
            raise
        rule = None
    if rule is None or arns.of(rule["Arn"]).account != arn.account:
        bus = _bus_arn(arn, bus)
        rule = events.describe_rule(Name=name, EventBusName=bus)
    return LiveRule(rule["State"].startswith("ENABLED"), list_targets(events, bus, name))


def targets_of(clients: Clients, rule_arn: str, own_account: str) -> Sequence[Mapping[str, Any]]:
    """For a caller who knows its account, and may not describe the rule."""
    arn, (bus, name) = arns.of(rule_arn), arns.bus_and_rule(rule_arn)
    if arn.account != own_account:
        bus = _bus_arn(arn, bus)
    return list_targets(clients("events", arn.region), bus, name)


def _bus_arn(rule: arns.Arn, bus: str) -> str:
    return str(rule._replace(resource=f"event-bus/{bus}"))


def list_targets(events: "EventBridgeClient", bus: str, rule: str) -> Sequence[Mapping[str, Any]]:
    # A rule has at most five targets, so there is one page.
    return events.list_targets_by_rule(Rule=rule, EventBusName=bus)["Targets"]
