"""A rule's own CloudWatch metrics."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from botocore.exceptions import ClientError

from redrive.aws.clients import Clients
from redrive.aws.errors import failure_of
from redrive.aws.events import rules
from redrive.core import arn as arns
from redrive.core.incidents.rule_health import RuleMetrics

if TYPE_CHECKING:
    from types_boto3_cloudwatch.type_defs import DimensionTypeDef

NAMESPACE = "AWS/Events"

_METRICS = {
    "triggered": "TriggeredRules",
    "attempts": "InvocationAttempts",
    "successes": "SuccessfulInvocationAttempts",
}


def dimensions(bus: str, rule: str) -> dict[str, str]:
    """With the wrong set, CloudWatch finds no data and says nothing."""
    return {"RuleName": rule} if bus == "default" else {"EventBusName": bus, "RuleName": rule}


def measure(clients: Clients, account: str, rule_arn: str, minutes: range) -> RuleMetrics | None:
    arn, (bus, rule) = arns.of(rule_arn), arns.bus_and_rule(rule_arn)
    if arn.account != account:
        return None  # Its metrics are in its own account, and a namesake's here would mislead.
    try:
        targets = rules.list_targets(clients("events", arn.region), bus, rule)
    except ClientError as error:
        if failure_of(error).cause.is_refusal:
            return None
        raise
    of_rule: list[DimensionTypeDef] = [
        {"Name": name, "Value": value} for name, value in dimensions(bus, rule).items()
    ]
    reply = clients("cloudwatch", arn.region).get_metric_data(
        MetricDataQueries=[
            {
                "Id": key,
                "MetricStat": {
                    "Metric": {"Namespace": NAMESPACE, "MetricName": name, "Dimensions": of_rule},
                    "Period": minutes.step,
                    "Stat": "Sum",
                },
            }
            for key, name in _METRICS.items()
        ],
        StartTime=datetime.fromtimestamp(minutes.start, UTC),
        EndTime=datetime.fromtimestamp(minutes.stop, UTC),
    )
    sums: dict[str, dict[int, float]] = {key: {} for key in _METRICS}
    for result in reply["MetricDataResults"]:
        points = zip(result["Timestamps"], result["Values"], strict=True)
        sums[result["Id"]] = {int(at.timestamp()): value for at, value in points}
    return RuleMetrics(
        [target["Arn"] for target in targets], sums["triggered"], sums["attempts"], sums["successes"]
    )
