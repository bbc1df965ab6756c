"""One dashboard, read from the top: what EventBridge gave up on, what Redrive did, and Redrive's health."""

from collections.abc import Sequence

from aws_cdk import Duration, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from constructs import Construct

from redrive.aws.events import rule_metrics
from redrive.core.deployment import metrics
from redrive.core.deployment.names import METRIC_NAMESPACE, FunctionName, Names
from redrive.core.letters.enums import State

_PERIOD = Duration.minutes(1)
_FUNCTIONS: tuple[FunctionName, ...] = ("triage", "dispatch", "sweep")
_UNFINISHED = [state for state in State if not state.finished]
_OF_RULES = {
    "FailedInvocations": "Failed for good",
    "InvocationsSentToDlq": "Sent to a DLQ",
    "InvocationsFailedToBeSentToDlq": "Lost",
    "RetryInvocationAttempts": "Retried by EventBridge",
}


def create(scope: Construct, names: Names, alarms: Sequence[cloudwatch.CfnAlarm]) -> cloudwatch.Dashboard:
    def own(function: FunctionName, *metric_names: str, statistic: str = "Sum") -> list[cloudwatch.IMetric]:
        dimensions = {metrics.DIMENSION: names.function(function)}
        return [_metric(METRIC_NAMESPACE, name, dimensions, name, statistic) for name in metric_names]

    def of_functions(name: str) -> list[cloudwatch.IMetric]:
        return [
            _metric("AWS/Lambda", name, {"FunctionName": names.function(function)}, function)
            for function in _FUNCTIONS
        ]

    # A search matches a name word by word.
    ours = " AND ".join(names.prefix.split("-"))
    dlq_ages = _search("AWS/SQS,QueueName", "ApproximateAgeOfOldestMessage", f"QueueName=({ours})", "Maximum")
    moves = [metrics.entered(state) for state in State]
    arrivals = [metrics.RECEIVED, *moves, metrics.NOT_STORED]
    standing = [metrics.standing(state) for state in _UNFINISHED]
    watched = [cloudwatch.Alarm.from_alarm_arn(alarm, "Arn", alarm.attr_arn) for alarm in alarms]
    return cloudwatch.Dashboard(
        scope,
        "Dashboard",
        dashboard_name=names.dashboard(Stack.of(scope).region),
        widgets=[
            [_graph(f"{title} ({name})", _of_rules(name)) for name, title in _OF_RULES.items()],
            [
                _graph("Letters now", own("sweep", *standing, statistic="Maximum")),
                _graph("Arrivals, by triage's decision", own("triage", *arrivals)),
                _graph("Changes by dispatch", own("dispatch", *moves)),
                _graph("Redeliveries refused", own("dispatch", metrics.THROTTLED, metrics.FAILED)),
            ],
            [
                _graph("Oldest message in each DLQ (seconds)", [dlq_ages]),
                _graph("Function errors", of_functions("Errors")),
                _graph("Function throttles", of_functions("Throttles")),
                cloudwatch.AlarmStatusWidget(title="Redrive itself", alarms=watched, height=6),
            ],
        ],
    )


def _of_rules(name: str) -> list[cloudwatch.IMetric]:
    """A search also finds the rules that other apps protect. Each kind of bus has its own dimensions."""
    schemas = (",".join(rule_metrics.dimensions(bus, "")) for bus in ("default", "custom"))
    return [_search(f"{rule_metrics.NAMESPACE},{schema}", name) for schema in schemas]


def _search(schema: str, name: str, more: str = "", statistic: str = "Sum") -> cloudwatch.IMetric:
    terms = f'{{{schema}}} MetricName="{name}" {more}'.rstrip()
    # With an empty label, each line is named by its dimensions.
    return cloudwatch.SearchExpression(
        expression=f"SEARCH('{terms}', '{statistic}')", label="", period=_PERIOD
    )


def _metric(
    namespace: str, name: str, dimensions: dict[str, str], label: str, statistic: str = "Sum"
) -> cloudwatch.IMetric:
    return cloudwatch.Metric(
        namespace=namespace,
        metric_name=name,
        dimensions_map=dimensions,
        label=label,
        statistic=statistic,
        period=_PERIOD,
    )


def _graph(title: str, metrics: Sequence[cloudwatch.IMetric]) -> cloudwatch.IWidget:
    axis = cloudwatch.YAxisProps(min=0, show_units=False)
    return cloudwatch.GraphWidget(title=title, left=list(metrics), left_y_axis=axis, period=_PERIOD)
