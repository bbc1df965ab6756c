"""The topics of a deployment and its teams, and what the sweep needs in order to reach every channel."""

from collections.abc import Iterable, Iterator

from aws_cdk import Annotations, Aws, CfnCondition, Fn, Stack, Token
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_sns as sns
from aws_cdk import aws_ssm as ssm
from constructs import Construct

from redrive.cdk import tokens
from redrive.cdk.deployment.monitoring import allow_alarms_to_publish
from redrive.cdk.iam import function_roles
from redrive.cdk.iam.builder import PolicyBuilder
from redrive.cdk.protect import dlq_queue
from redrive.core import arn as arns
from redrive.core.config.alerts import Channels, TeamSection
from redrive.core.config.schema import Config
from redrive.core.deployment import contract
from redrive.core.deployment.contract import Condition, Permission
from redrive.core.deployment.names import Names

_SECRET_SUFFIX = "-??????"  # Secrets Manager ends an ARN with six random characters.


class AlertChannels:
    """Builds directly in the Triage construct, since its path is part of deployed logical ids."""

    def __init__(self, scope: Construct, names: Names, settings: Config, key: kms.IKey | None) -> None:
        self._scope, self._names, self._settings, self._key = scope, names, settings, key
        self._stack = Stack.of(scope)
        self.topic = self._topic("Alerts", settings.alerts.topic_arn, settings.alerts.email)
        self.alarm_topic = self._alarm_topic()
        self._team_topics = {team.name: self._team_topic(team) for team in settings.team if team.has_topic}
        self._announce("AlarmTopicParameter", names.topic_parameter, "", "the stacks that Redrive protects")
        for team in settings.teams:
            self._announce(f"Team-{team}-Parameter", names.team_topic_parameter(team), team, f"team {team}")

    def alarm_topic_of(self, team: str) -> str:
        """A team's own topic, if it has one that an alarm here can notify."""
        if team in self._team_topics and self._is_here(self._settings.teams[team]):
            return self._team_topics[team].topic_arn
        return self.alarm_topic.topic_arn

    def grant(self, sweep: iam.IRole) -> None:
        # In managed policies, since a dozen teams would fill the inline one.
        policy = PolicyBuilder()
        policy.add(*self._permissions())
        policy.attach(self._scope, "Channels", sweep)

    def _permissions(self) -> Iterator[Permission]:
        sections = self._settings.channels
        named_topics = [topic for section in sections for topic in section.topics]
        for topic in (*named_topics, *(each.topic_arn for each in self._team_topics.values())):
            yield Permission(("sns:Publish",), topic)
        if named_topics:
            yield self._through("sns", function_roles.USE_KEY)
        for secret in (secret for section in sections for secret in section.secrets):
            by_name = f"arn:{self._stack.partition}:secretsmanager:{self._stack.region}:{self._stack.account}"
            # An ARN may be given with or without its suffix.
            given = [secret] if arns.parse(secret) else []
            for arn in (*given, (secret if given else f"{by_name}:secret:{secret}") + _SECRET_SUFFIX):
                yield Permission(("secretsmanager:GetSecretValue",), arn)
            yield self._through("secretsmanager", contract.DECRYPT)

    def _through(self, service: str, actions: tuple[str, ...]) -> Permission:
        """The key of a user's topic or secret is not known here, and may be in another region."""
        only_through = Condition("StringLike", "kms:ViaService", (f"{service}.*.amazonaws.com",))
        return Permission(actions, f"arn:{self._stack.partition}:kms:*:*:key/*", only_through)

    def _announce(self, id: str, name: str, team: str, whose: str) -> None:
        ssm.CfnParameter(
            self._scope,
            id,
            name=name,
            type="String",
            value=self.alarm_topic_of(team),
            description=f"Where the alarms of {whose} go",
        )

    def _is_here(self, section: Channels) -> bool:
        return not (
            section.topic_arn and tokens.differ(arns.of(section.topic_arn).region, self._stack.region)
        )

    def _alarm_topic(self) -> sns.ITopic:
        alerts = self._settings.alerts
        if self._is_here(alerts):
            return self.topic
        self._warn_of_region(
            alerts,
            "the alarms get a topic of their own. Subscribe to it as well: the SSM parameter "
            f"{self._names.topic_parameter} has its ARN",
        )
        return self._topic("AlarmTopic", None, alerts.email)

    def _team_topic(self, team: TeamSection) -> sns.ITopic:
        if not self._is_here(team):
            self._warn_of_region(team, f"the alarms of team {team.name} go where all others do")
        # Named, so that the sweep can work out its ARN.
        return self._topic(f"Team-{team.name}", team.topic_arn, team.email, self._names.team_topic(team.name))

    def _warn_of_region(self, section: Channels, consequence: str) -> None:
        Annotations.of(self._scope).add_warning_v2(
            "redrive:alarmTopic",
            f"An alarm in {self._stack.region} cannot notify {section.topic_arn}, so {consequence}.",
        )

    def _topic(self, id: str, arn: str | None, email: Iterable[str], name: str | None = None) -> sns.ITopic:
        topic: sns.ITopic
        if arn:
            topic = sns.Topic.from_topic_arn(self._scope, id, arn)
        else:
            topic = sns.Topic(
                self._scope,
                id,
                topic_name=name,
                display_name="Redrive",
                master_key=self._key,
                enforce_ssl=True,
            )
            allow_alarms_to_publish(topic, self._key, self._names)
        addresses = dict.fromkeys(email)
        region = self._other_region(id, arns.of(arn).region) if arn and addresses else None
        for address in addresses:
            sns.Subscription(
                self._scope,
                f"{id}Email{dlq_queue.digest(address)}",
                topic=topic,
                protocol=sns.SubscriptionProtocol.EMAIL,
                endpoint=address,
                region=region,
            )
        return topic

    def _other_region(self, id: str, region: str) -> str | None:
        """A topic's region, unless it is the stack's: adding that would disturb a deployed subscription."""
        home = self._stack.region
        if not Token.is_unresolved(home):
            return None if region == home else region
        here = CfnCondition(self._scope, f"{id}IsHere", expression=Fn.condition_equals(Aws.REGION, region))
        return Fn.condition_if(here.logical_id, Aws.NO_VALUE, region).to_string()
