"""The triage, dispatch and sweep functions."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from aws_cdk import Annotations, Duration, RemovalPolicy, Stack
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk import aws_sns as sns
from constructs import Construct

from redrive.aws.ledger import schema
from redrive.cdk.deployment import bundle
from redrive.cdk.deployment.storage import KeptStorage, Storage
from redrive.cdk.iam import function_roles
from redrive.cdk.iam.function_roles import OwnResource
from redrive.core.deployment.limits import DISPATCH_TIMEOUT, TRIAGE_TIMEOUT
from redrive.core.deployment.names import FunctionName, Names

_ONE_CORE = 1769  # Megabytes. A lane is one process, so its speed ends there.
# The least that Lambda allows. By then the next sweep has asked again, and under the default of six
# hours a throttled function would come back to every nudge that it had missed.
_NUDGE_AGE_SECONDS = 60


@dataclass(frozen=True)
class _FunctionSettings:
    """What differs between the three functions, apart from their permissions."""

    description: str
    seconds: int
    megabytes: int
    is_nudged: bool  # Invoked asynchronously.


_SETTINGS: dict[FunctionName, _FunctionSettings] = {
    "triage": _FunctionSettings("Classifies dead letters and stores them", TRIAGE_TIMEOUT, 1024, False),
    "dispatch": _FunctionSettings(
        "Delivers one lane's letters to its target", DISPATCH_TIMEOUT, _ONE_CORE, True
    ),
    "sweep": _FunctionSettings("Starts dispatch for lanes with due work, and sends alerts", 60, 512, True),
}


class Functions(Construct):
    """The three Lambda functions, with their roles and log groups, and the schedule of the sweep."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        names: Names,
        config: bytes,
        storage: Storage | KeptStorage,
        topic: sns.ITopic,
        key: kms.IKey | None,
    ) -> None:
        super().__init__(scope, id)
        self._names = names
        self._storage = storage
        self._topic = topic
        self._key = key
        self.roles: dict[FunctionName, iam.Role] = {}

        # CDK copies the zip into the cloud assembly as it binds the code to the first function.
        with tempfile.TemporaryDirectory(prefix="redrive-bundle-") as folder:
            zipped = Path(folder, "functions.zip")
            zipped.write_bytes(bundle.build(config))
            code = lambda_.Code.from_asset(str(zipped))
            self.triage = self._function("triage", code)
            self.dispatch = self._function("dispatch", code)
            self.sweep = self._function("sweep", code)
        if not bundle.has_bytecode():
            Annotations.of(self).add_warning_v2(
                "redrive:bytecode",
                "Lambda has no current runtime for this Python, so the functions get no bytecode, and their "
                "cold starts will be slow. Synthesize with CPython {}.{}.".format(*bundle.python()),
            )

        self.sweep.add_environment("REDRIVE_TOPIC_ARN", topic.topic_arn)
        # The DLQs of other stacks may each have a key of their own. One statement covers them all,
        # where one for each would fill the role; SQS decrypts only what the role may receive.
        self.triage.add_to_role_policy(
            function_roles.use_key_through(Stack.of(self), "sqs", actions=("kms:Decrypt",))
        )
        self.sweep.add_to_role_policy(function_roles.read_encrypted_rules(Stack.of(self)))
        age = Duration.seconds(_NUDGE_AGE_SECONDS)
        events.Rule(
            self,
            "EveryMinute",
            schedule=events.Schedule.rate(Duration.minutes(1)),
            targets=[targets.LambdaFunction(self.sweep, retry_attempts=0, max_event_age=age)],
        )

    def _function(self, function: FunctionName, code: lambda_.Code) -> lambda_.Function:
        scope, settings, name = (
            Construct(self, function.title()),
            _SETTINGS[function],
            self._names.function(function),
        )
        log_group = logs.LogGroup(
            scope,
            "Logs",
            log_group_name=f"/aws/lambda/{name}",
            retention=logs.RetentionDays.ONE_MONTH,
            removal_policy=RemovalPolicy.DESTROY,
        )
        role = self.roles[function] = self._role(scope, function)
        log_group.grant_write(role)
        return lambda_.Function(
            scope,
            "Function",
            function_name=name,
            description=settings.description,
            runtime=lambda_.Runtime("python{}.{}".format(*bundle.python()), lambda_.RuntimeFamily.PYTHON),
            architecture=lambda_.Architecture.ARM_64,
            code=code,
            handler=f"lambdas.{function}.handler",
            timeout=Duration.seconds(settings.seconds),
            memory_size=settings.megabytes,
            # The next sweep takes up whatever a failed run left, so Lambda's retries would only add to it.
            retry_attempts=0 if settings.is_nudged else None,
            max_event_age=Duration.seconds(_NUDGE_AGE_SECONDS) if settings.is_nudged else None,
            role=role,
            log_group=log_group,
            environment={
                "REDRIVE_DEPLOYMENT": self._names.deployment,
                "REDRIVE_BUCKET": self._storage.bucket.bucket_name,
                "POWERTOOLS_SERVICE_NAME": name,
            },
        )

    def _role(self, scope: Construct, function: FunctionName) -> iam.Role:
        stack, arns = Stack.of(self), self.arns()
        role = iam.Role(
            scope,
            "Role",
            role_name=self._names.function_role(function, stack.region),
            assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"),
        )
        for resource, actions in function_roles.FUNCTIONS[function].items():
            statement = function_roles.allow(actions, arns[resource])
            if resource is OwnResource.LETTERS and function != "dispatch":
                # A write can ask for the old item back, which would be a way to read it.
                statement.add_condition("StringEqualsIfExists", {"dynamodb:ReturnValues": "NONE"})
            role.add_to_policy(statement)
        if function == "sweep":
            role.add_to_policy(function_roles.read_statuses(arns[OwnResource.LETTERS]))
        for statement in function_roles.in_other_regions(
            stack, self._names, function_roles.FUNCTIONS[function]
        ):
            role.add_to_policy(statement)
        if self._key:
            services = function_roles.KEY_SERVICES[function]
            role.add_to_policy(
                function_roles.use_key_through(
                    stack, *services, actions=function_roles.USE_KEY, key_arn=self._key.key_arn
                )
            )
        return role

    def arns(self) -> dict[OwnResource, str]:
        stack, names, tables = Stack.of(self), self._names, self._storage.tables
        letters = tables[schema.LETTERS].table_arn

        def arn(service: str, resource: str, region: str = stack.region) -> str:
            return f"arn:{stack.partition}:{service}:{region}:{stack.account}:{resource}"

        return {
            OwnResource.QUEUES: arn("sqs", f"{names.queue_prefix}*"),
            OwnResource.LETTERS: letters,
            OwnResource.LETTERS_BY_INCIDENT: f"{letters}/index/{schema.BY_INCIDENT.name}",
            OwnResource.LETTERS_BY_EXPIRY: f"{letters}/index/{schema.BY_EXPIRY.name}",
            OwnResource.RULES: arn("events", "rule/*"),
            OwnResource.METRICS: "*",
            OwnResource.BOOKS_TABLE: tables[schema.BOOKS].table_arn,
            OwnResource.ORDERS_TABLE: tables[schema.ORDERS].table_arn,
            OwnResource.PAYLOADS: self._storage.bucket.arn_for_objects("letters/*"),
            OwnResource.ATTACHMENTS: self._storage.bucket.arn_for_objects("orders/*"),
            OwnResource.BUCKET: self._storage.bucket.bucket_arn,
            OwnResource.PARAMETERS: arn("ssm", f"parameter{names.path}*"),
            OwnResource.QUEUE_PARAMETERS: arn("ssm", f"parameter{names.path}queues"),
            OwnResource.RESIDENCY_PARAMETER: arn("ssm", f"parameter{names.residency_parameter}"),
            OwnResource.DELIVERY_ROLES: arn("iam", f"role{names.path}*", region=""),
            OwnResource.DISPATCH: arn("lambda", f"function:{names.function('dispatch')}"),
            OwnResource.SWEEP: arn("lambda", f"function:{names.function('sweep')}"),
            OwnResource.ALERTS: self._topic.topic_arn,
        }
