"""Alarms for what triage cannot see: events that never reach it, and its own failure."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Self, cast

from aws_cdk import Annotations, CfnResource, Fn, Stack, Token
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_scheduler as scheduler
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from redrive.aws.events import rule_metrics
from redrive.cdk import tokens
from redrive.cdk.protect import dlq_queue, sources
from redrive.cdk.protect.properties import Properties
from redrive.core import arn as arns
from redrive.core.config.queue import QueueSection
from redrive.core.config.schema import Config
from redrive.core.deployment import alarm_types, metrics
from redrive.core.deployment.names import FunctionName, Names
from redrive.presentation import alarm_commands

TopicOfTeam = Callable[[str], str]
"""Gives the ARN of the topic for a team's alarms, or with an empty name, for all others."""

_ID = "Alarms"
_BEFORE_BUS_NAME = ":event-bus/"


class Alarms(Construct):
    """The CloudWatch alarms of the deployment itself, or of one DLQ and its sources."""

    def __init__(self, scope: Construct, names: Names, topic_of: TopicOfTeam) -> None:
        super().__init__(scope, _ID)
        self._names, self._topic_of, self._stack = names, topic_of, Stack.of(self)
        self._team = ""

    @classmethod
    def of(cls, scope: Construct, names: Names, topic_of: TopicOfTeam) -> Self:
        return cast(Self, scope.node.try_find_child(_ID)) or cls(scope, names, topic_of)

    @classmethod
    def find(cls, dlq: Construct) -> Self | None:
        return cast("Self | None", dlq.node.try_find_child(_ID))

    @contextmanager
    def of_team(self, team: str) -> Iterator[None]:
        """The alarms that are added meanwhile notify this team's topic."""
        before, self._team = self._team, team
        try:
            yield
        finally:
            self._team = before

    def watch_functions(self) -> list[cloudwatch.CfnAlarm]:
        sweep, triage = self._names.function("sweep"), self._names.function("triage")
        alarms = [
            self._add(alarm_types.SILENT, "sweep", sweep, {metrics.DIMENSION: sweep}, self._tail("sweep")),
            self._add(
                alarm_types.NOT_STORING, "triage", triage, {metrics.DIMENSION: triage}, self._tail("triage")
            ),
        ]
        for function in ("triage", "dispatch", "sweep"):
            name = self._names.function(function)
            alarms.append(
                self._add(alarm_types.FAILING, function, name, {"FunctionName": name}, self._tail(function))
            )
        return alarms

    def watch_queue(self, queue: sqs.IQueue, key: str = "queue") -> None:
        # Another account's queue has its metrics there.
        if not tokens.differ(queue.env.account, self._stack.account):
            name = queue.queue_name
            self._add(alarm_types.UNREAD, key, name, {"QueueName": name}, self._tail("triage"))

    def watch_source(self, source: CfnResource) -> None:
        """A function is watched later, once it is known to send its failures to this DLQ."""
        if isinstance(source, events.CfnRule):
            self._watch_defined_rule(source)
        elif isinstance(source, scheduler.CfnSchedule):
            group = Properties(source).text("GroupName") or "default"
            command = self._aws(f"scheduler list-schedules --group-name {group}")
            self._add(
                alarm_types.LOST_BY_SCHEDULE,
                f"group {_shared_alarm_key(group, source)}",
                group,
                {"ScheduleGroup": group},
                command,
            )
        elif isinstance(source, sns.CfnSubscription):
            topic = Properties(source).text("TopicArn")
            self._watch_topic(_shared_alarm_key(topic, source), topic)

    def watch_failures(self, key: str, function_name: str, *, by_destination: bool = True) -> CfnResource:
        """One alarm covers all of a function's versions and aliases."""
        alarm_type = alarm_types.LOST_BY_DESTINATION if by_destination else alarm_types.LOST_BY_FUNCTION_DLQ
        region = self._stack.region
        command = alarm_commands.describe_function(function_name, region, by_destination=by_destination)
        dimensions = {"FunctionName": function_name}
        return self._add(alarm_type, f"{alarm_type.metric} {key}", function_name, dimensions, command)

    def watch_adopted(self, section: QueueSection, settings: Config) -> None:
        for rule in filter(self._has_metrics_here, section.rules):
            if rule.endswith("*"):
                continue  # An alarm's dimensions name one rule.
            with self.of_team(settings.team_of(rule, "", section.arn)):
                self._watch_rule(rule, *arns.bus_and_rule(rule))
        with self.of_team(settings.team_of(section.subscription or "", section.function or "", section.arn)):
            self._watch_adopted_owner(section)

    def _watch_adopted_owner(self, section: QueueSection) -> None:
        if section.function and self._has_metrics_here(section.function):
            name = arns.of(section.function).name.partition(":")[0]
            # The settings do not say in which of the two ways it writes to the queue.
            for by_destination in (True, False):
                self.watch_failures(name, name, by_destination=by_destination)
        if section.subscription:
            topic = section.subscription.rpartition(":")[0]
            self._watch_topic(topic, topic)

    def _has_metrics_here(self, arn: str) -> bool:
        return tokens.is_opaque(arn) or not tokens.differ(arn.split(":")[4], self._stack.account)

    def _watch_topic(self, key: str, arn: str) -> None:
        if self._has_metrics_here(arn):
            name = Fn.select(5, Fn.split(":", arn)) if tokens.is_opaque(arn) else arn.split(":")[5]
            command = self._aws(f"sns list-subscriptions-by-topic --topic-arn {arn}")
            self._add(alarm_types.LOST_BY_SUBSCRIPTION, f"topic {key}", name, {"TopicName": name}, command)

    def _watch_defined_rule(self, rule: events.CfnRule) -> None:
        # Not the rule's Ref, which on a custom bus is `bus|name`.
        given = Properties(rule).text("Name")
        name = given if given and not Token.is_unresolved(given) else rule.attr_rule_name
        for number, bus in enumerate(_buses_of(rule)):
            self._watch_rule(f"{rule.node.path}#{number}", bus, name)

    def _watch_rule(self, key: str, bus: str, name: str) -> None:
        command = alarm_commands.list_targets(bus, name, self._stack.region)
        for alarm_type in alarm_types.OF_A_RULE:
            self._add(alarm_type, key, name, rule_metrics.dimensions(bus, name), command)

    def _add(
        self,
        alarm_type: alarm_types.AlarmType,
        key: str,
        subject: str,
        dimensions: Mapping[str, str],
        command: str,
    ) -> cloudwatch.CfnAlarm:
        """`key` tells this alarm from others of its kind here. Unlike `subject`, it holds no token."""
        unique = dlq_queue.digest(f"{dlq_queue.stack_label(self._stack)}/{self.node.path}/{key}")
        if found := self.node.try_find_child(id := f"{alarm_type.name}-{unique}"):
            return cast(cloudwatch.CfnAlarm, found)
        return cloudwatch.CfnAlarm(
            self,
            id,
            alarm_name=alarm_type.title(self._names, subject, unique),
            alarm_description=alarm_type.description(subject, command),
            alarm_actions=[self._topic_of(self._team)],
            namespace=alarm_type.namespace,
            metric_name=alarm_type.metric,
            dimensions=[
                cloudwatch.CfnAlarm.DimensionProperty(name=name, value=value)
                for name, value in dimensions.items()
            ],
            statistic=alarm_type.statistic,
            threshold=alarm_type.threshold,
            period=alarm_type.seconds,
            datapoints_to_alarm=alarm_type.breaches,
            evaluation_periods=alarm_type.periods,
            comparison_operator=alarm_type.comparison,
            treat_missing_data=alarm_type.missing_data,
        )

    def _tail(self, function: FunctionName) -> str:
        return alarm_commands.tail_logs(self._names, function, self._stack.region)

    def _aws(self, words: str) -> str:
        return alarm_commands.aws(words, self._stack.region)


def allow_alarms_to_publish(topic: sns.Topic, key: kms.IKey | None, names: Names) -> None:
    """Demanding TLS gives a topic a policy of its own, without the default one's grant to CloudWatch."""
    stack = Stack.of(topic)
    ours = f"arn:{stack.partition}:cloudwatch:{stack.region}:{stack.account}:alarm:{names.alarm_prefix}*"
    allow = {
        "Effect": "Allow",
        "Principal": {"Service": "cloudwatch.amazonaws.com"},
        "Condition": {"ArnLike": {"aws:SourceArn": ours}},
    }
    publish = allow | {"Action": "sns:Publish", "Resource": topic.topic_arn}
    use_key = allow | {"Action": ["kms:Decrypt", "kms:GenerateDataKey*"], "Resource": "*"}

    topic.add_to_resource_policy(iam.PolicyStatement.from_json(publish))
    if key and not key.add_to_resource_policy(iam.PolicyStatement.from_json(use_key)).statement_added:
        Annotations.of(topic).add_warning_v2(
            "redrive:keyPolicy",
            f"The key {key.node.path} is imported, so this app cannot change its policy. Its owner must add "
            f"this statement, or no alarm reaches the topic: {tokens.readable(tokens.compact(use_key))}",
        )


def _shared_alarm_key(shared: str, source: CfnResource) -> str:
    """The same for sources that are known to have the same group or topic, so that they share an alarm."""
    is_known = tokens.is_static(shared) or tokens.defined(shared)
    # An alarm follows the condition of its source, so one with a condition cannot share.
    return tokens.readable(shared) if is_known and not Properties(source).when else source.node.path


def _buses_of(rule: events.CfnRule) -> list[str]:
    """The names that a rule's bus may prove to have. The rule gives a name or an ARN, maybe as a token."""
    given = Properties(rule).text("EventBusName") or "default"
    if isinstance(tokens.referent(given), events.CfnEventBus):
        return [sources.bus_name(given)]
    name = given.rpartition(_BEFORE_BUS_NAME)[2]
    if not Token.is_unresolved(name):
        return [name]
    # Doubled, a name and an ARN both have the name in second place. CloudFormation cannot compare an
    # import with "default", so that bus is watched too: an alarm that finds no data stays quiet.
    return [Fn.select(1, Fn.split(_BEFORE_BUS_NAME, f"{name}{_BEFORE_BUS_NAME}{name}")), "default"]
