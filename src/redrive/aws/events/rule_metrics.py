"""A rule's own CloudWatch metrics."""

import random
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from botocore.exceptions import ClientError

from redrive.aws.clients import Clients
from redrive.aws.errors import failure_of
from redrive.aws.events import rules
from redrive.core import arn as arns
from redrive.core.deployment.alarm_types import EVENTBRIDGE_NAMESPACE
from redrive.core.incidents.rule_health import RuleMetrics

if TYPE_CHECKING:
    from types_boto3_cloudwatch.type_defs import MetricDataQueryTypeDef

NAMESPACE = EVENTBRIDGE_NAMESPACE

_METRICS = {
    "triggered": "TriggeredRules",
    "attempts": "InvocationAttempts",
    "successes": "SuccessfulInvocationAttempts",
}
_RULES_PER_CALL = 500 // len(_METRICS)
_MOST_RULES_LISTED = 200  # In one sweep. EventBridge allows about 50 such calls a second.


def dimensions(bus: str, rule: str) -> dict[str, str]:
    """With the wrong set, CloudWatch finds no data and says nothing."""
    return {"RuleName": rule} if bus == "default" else {"EventBusName": bus, "RuleName": rule}


def measure(
    clients: Clients, account: str, rule_arns: Sequence[str], minutes: range
) -> dict[str, RuleMetrics]:
    """Leaves out the rules that cannot be read, and those whose attempts did not all succeed."""
    by_region: dict[str, list[str]] = defaultdict(list)
    for rule_arn in rule_arns:
        # Another account's metrics are in that account, and a namesake's here would mislead.
        if (arn := arns.of(rule_arn)).account == account:
            by_region[arn.region].append(rule_arn)
    found: dict[str, RuleMetrics] = {}
    for region, in_region in by_region.items():
        for start in range(0, len(in_region), _RULES_PER_CALL):
            found |= _sums(clients, region, in_region[start : start + _RULES_PER_CALL], minutes)
    promising = [rule for rule, each in found.items() if each.attempts and each.attempts == each.successes]
    chosen = random.sample(promising, min(len(promising), _MOST_RULES_LISTED))
    return {rule: found[rule]._replace(targets=_targets(clients, rule)) for rule in chosen}


def _sums(clients: Clients, region: str, rule_arns: Sequence[str], minutes: range) -> dict[str, RuleMetrics]:
    queries = [
        _query(f"{key}{number}", name, rule_arn, minutes.step)
        for number, rule_arn in enumerate(rule_arns)
        for key, name in _METRICS.items()
    ]
    # Five points for each of 500 queries are far fewer than a page holds.
    reply = clients("cloudwatch", region).get_metric_data(
        MetricDataQueries=queries,
        StartTime=datetime.fromtimestamp(minutes.start, UTC),
        EndTime=datetime.fromtimestamp(minutes.stop, UTC),
    )
    sums: dict[str, dict[int, float]] = defaultdict(dict)
    for result in reply["MetricDataResults"]:
        points = zip(result["Timestamps"], result["Values"], strict=True)
        sums[result["Id"]] = {int(at.timestamp()): value for at, value in points}
    return {
        rule_arn: RuleMetrics([], *(sums[f"{key}{number}"] for key in _METRICS))
        for number, rule_arn in enumerate(rule_arns)
    }


def _query(query_id: str, metric: str, rule_arn: str, period: int) -> "MetricDataQueryTypeDef":
    of_rule = dimensions(*arns.bus_and_rule(rule_arn))
    return {
        "Id": query_id,
        "MetricStat": {
            "Metric": {
                "Namespace": NAMESPACE,
                "MetricName": metric,
                "Dimensions": [{"Name": name, "Value": value} for name, value in of_rule.items()],
            },
            "Period": period,
            "Stat": "Sum",
        },
    }


def _targets(clients: Clients, rule_arn: str) -> list[str]:
    """Empty if the rule is gone, or may not be read."""
    try:
        targets = rules.list_targets(
            clients("events", arns.of(rule_arn).region), *arns.bus_and_rule(rule_arn)
        )
    except ClientError as error:
        if failure_of(error).cause.is_refusal:
            return []
        raise
    return [target["Arn"] for target in targets]
