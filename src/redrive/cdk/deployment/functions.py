"""The triage, dispatch and sweep functions."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from aws_cdk import Duration, RemovalPolicy, Stack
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
from redrive.cdk.iam.function_roles import On
from redrive.core.deployment.limits import DISPATCH_TIMEOUT, TRIAGE_TIMEOUT
from redrive.core.deployment.names import FunctionName, Names

_ONE_CORE = 1769  # Megabytes. A lane is one process, so its speed ends there.


@dataclass(frozen=True)
class _Shape:
    description: str
    seconds: int
    megabytes: int
    async_retries: int | None


# The next sweep takes up whatever a failed run left, so Lambda's own retries would only add to it.
_SHAPES: dict[FunctionName, _Shape] = {
    "triage": _Shape("Classifies dead letters and stores them", TRIAGE_TIMEOUT, 1024, None),
    "dispatch": _Shape("Delivers one lane's letters to its target", DISPATCH_TIMEOUT, _ONE_CORE, 0),
    "sweep": _Shape("Starts dispatch for lanes with due work, and sends alerts", 60, 512, 0),
}


class Functions(Construct):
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

        # CDK copies the folder into the cloud assembly as it binds the code to the first function.
        with tempfile.TemporaryDirectory(prefix="redrive-bundle-") as folder:
            bundle.stage(Path(folder), config)
            code = lambda_.Code.from_asset(folder)
            self.triage = self._function("triage", code)
            self.dispatch = self._function("dispatch", code)
            self.sweep = self._function("sweep", code)

        self.sweep.add_environment("REDRIVE_TOPIC_ARN", topic.topic_arn)
        # The DLQs of other stacks may each have a key of their own. One statement covers them all,
        # where one for each would fill the role; SQS decrypts only what the role may receive.
        self.triage.add_to_role_policy(
            function_roles.through(Stack.of(self), "sqs", actions=("kms:Decrypt",))
        )
        events.Rule(
            self,
            "EveryMinute",
            schedule=events.Schedule.rate(Duration.minutes(1)),
            targets=[targets.LambdaFunction(self.sweep, retry_attempts=0)],
        )

    def _function(self, duty: FunctionName, code: lambda_.Code) -> lambda_.Function:
        scope, shape, name = Construct(self, duty.title()), _SHAPES[duty], self._names.function(duty)
        log_group = logs.LogGroup(
            scope,
            "Logs",
            log_group_name=f"/aws/lambda/{name}",
            retention=logs.RetentionDays.ONE_MONTH,
            removal_policy=RemovalPolicy.DESTROY,
        )
        role = self.roles[duty] = self._role(scope, duty)
        log_group.grant_write(role)
        return lambda_.Function(
            scope,
            "Function",
            function_name=name,
            description=shape.description,
            runtime=lambda_.Runtime("python{}.{}".format(*bundle.PYTHON), lambda_.RuntimeFamily.PYTHON),
            architecture=lambda_.Architecture.ARM_64,
            code=code,
            handler=f"lambdas.{duty}.handler",
            timeout=Duration.seconds(shape.seconds),
            memory_size=shape.megabytes,
            retry_attempts=shape.async_retries,
            role=role,
            log_group=log_group,
            environment={
                "REDRIVE_DEPLOYMENT": self._names.deployment,
                "REDRIVE_BUCKET": self._storage.bucket.bucket_name,
                "POWERTOOLS_SERVICE_NAME": name,
            },
        )

    def _role(self, scope: Construct, duty: FunctionName) -> iam.Role:
        stack, arns = Stack.of(self), self.arns()
        role = iam.Role(
            scope,
            "Role",
            role_name=self._names.function_role(duty, stack.region),
            assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"),
        )
        for resource, actions in function_roles.FUNCTIONS[duty].items():
            statement = function_roles.allow(actions, arns[resource])
            if resource is On.LETTERS and duty != "dispatch":
                # A write can ask for the old item back, which would be a way to read it.
                statement.add_condition("StringEqualsIfExists", {"dynamodb:ReturnValues": "NONE"})
            role.add_to_policy(statement)
        for statement in function_roles.elsewhere(stack, self._names, function_roles.FUNCTIONS[duty]):
            role.add_to_policy(statement)
        if self._key:
            services = function_roles.KEY_SERVICES[duty]
            role.add_to_policy(
                function_roles.through(
                    stack, *services, actions=function_roles.USE_KEY, key_arn=self._key.key_arn
                )
            )
        return role

    def arns(self) -> dict[On, str]:
        stack, names, tables = Stack.of(self), self._names, self._storage.tables

        def arn(service: str, resource: str, region: str = stack.region) -> str:
            return f"arn:{stack.partition}:{service}:{region}:{stack.account}:{resource}"

        return {
            On.QUEUES: arn("sqs", f"{names.queue_prefix}*"),
            On.LETTERS: tables[schema.LETTERS].table_arn,
            On.LETTERS_BY_INCIDENT: f"{tables[schema.LETTERS].table_arn}/index/{schema.BY_INCIDENT.name}",
            On.LETTERS_BY_EXPIRY: f"{tables[schema.LETTERS].table_arn}/index/{schema.BY_EXPIRY.name}",
            On.RULES: arn("events", "rule/*"),
            On.METRICS: "*",
            On.BOOKS: tables[schema.BOOKS].table_arn,
            On.ORDERS: tables[schema.ORDERS].table_arn,
            On.PAYLOADS: self._storage.bucket.arn_for_objects("letters/*"),
            On.ATTACHMENTS: self._storage.bucket.arn_for_objects("orders/*"),
            On.BUCKET: self._storage.bucket.bucket_arn,
            On.PARAMETERS: arn("ssm", f"parameter{names.path}*"),
            On.QUEUE_PARAMETERS: arn("ssm", f"parameter{names.path}queues"),
            On.RESIDENCY_PARAMETER: arn("ssm", f"parameter{names.residency_parameter}"),
            On.DELIVERY_ROLES: arn("iam", f"role{names.path}*", region=""),
            On.DISPATCH: arn("lambda", f"function:{names.function('dispatch')}"),
            On.SWEEP: arn("lambda", f"function:{names.function('sweep')}"),
            On.ALERTS: self._topic.topic_arn,
        }
