"""What a delivery role may do to each type of target. An ARN may be plain text or hold tokens."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from aws_cdk import Aws

from redrive.cdk import tokens
from redrive.cdk.iam.function_roles import USE_KEY
from redrive.cdk.protect.sources import field
from redrive.core.target_types import TARGET_TYPES

READ_RULE = ("events:DescribeRule", "events:ListTargetsByRule")
READ_SCHEDULE = ("scheduler:GetSchedule",)
READ_SUBSCRIPTION = ("sns:GetSubscriptionAttributes",)
READ_DESTINATION = ("events:DescribeApiDestination", "events:DescribeConnection")
RUN_RELAY = ("states:StartSyncExecution",)
DECRYPT = ("kms:Decrypt",)

Actions = tuple[str, ...]


class Condition(NamedTuple):
    operator: str
    key: str
    values: tuple[str, ...]


class Right(NamedTuple):
    actions: Actions
    resource: str
    condition: Condition | None = None


def _on_target(actions: Actions, arn: str, _definition: str) -> Iterator[Right]:
    yield Right(actions, arn)


def _on_streams(actions: Actions, group: str, _definition: str) -> Iterator[Right]:
    # CloudFormation's form of the ARN already ends in :*, and EventBridge's does not.
    yield Right(actions, group if tokens.referent(group) else f"{group.removesuffix(':*')}:*")


def _on_task(actions: Actions, cluster: str, definition: str) -> Iterator[Right]:
    if not definition:
        return
    for arn in _revisions(definition, "ecs", "task-definition", cluster):
        yield Right(actions, arn, Condition("ArnEquals", "ecs:cluster", (cluster,)))
    tasks = _beside(cluster, "ecs", f"task/{tokens.name_in(cluster)}/*")
    yield Right(("ecs:TagResource",), tasks, Condition("StringEquals", "ecs:CreateAction", ("RunTask",)))
    only_to_tasks = Condition("StringEquals", "iam:PassedToService", ("ecs-tasks.amazonaws.com",))
    for role in _roles_of(definition):
        yield Right(("iam:PassRole",), role, only_to_tasks)


def _on_job(actions: Actions, queue: str, definition: str) -> Iterator[Right]:
    if definition:
        for arn in (queue, *_revisions(definition, "batch", "job-definition", queue)):
            yield Right(actions, arn)


def _if_it_has(key_property: str) -> Callable[[str], bool]:
    return lambda arn: may_have(arn, key_property)


@dataclass(frozen=True)
class Grant:
    types: str
    """The CloudFormation types of such a target, without AWS::."""
    actions: Actions
    needs_key: Callable[[str], bool] = lambda _arn: False
    """Whether a caller may also need the target's KMS key."""
    on: Callable[[Actions, str, str], Iterable[Right]] = _on_target


# By the names in core.kinds. A delivery role gets nothing on a target of any other type.
TARGETS: dict[str, Grant] = {
    "sqs": Grant("SQS::Queue", ("sqs:SendMessage", "sqs:GetQueueAttributes"), _if_it_has("kmsMasterKeyId")),
    "lambda": Grant(
        "Lambda::Function Lambda::Alias Lambda::Version",
        ("lambda:InvokeFunction", "lambda:GetFunctionConfiguration"),
    ),
    "sns": Grant("SNS::Topic", ("sns:Publish",), _if_it_has("kmsMasterKeyId")),
    "states": Grant(
        "StepFunctions::StateMachine StepFunctions::StateMachineAlias StepFunctions::StateMachineVersion",
        ("states:StartExecution",),
    ),
    # CDK encrypts a stream by default, under a condition that cannot be read at synthesis.
    "kinesis": Grant("Kinesis::Stream", ("kinesis:PutRecords",), lambda _arn: True),
    "firehose": Grant(
        "KinesisFirehose::DeliveryStream",
        ("firehose:PutRecordBatch",),
        _if_it_has("deliveryStreamEncryptionConfigurationInput"),
    ),
    "logs": Grant("Logs::LogGroup", ("logs:CreateLogStream", "logs:PutLogEvents"), on=_on_streams),
    "api-gateway": Grant("", ("execute-api:Invoke",)),
    "api-destination": Grant("Events::ApiDestination", ()),  # Reached through the relay.
    "bus": Grant("Events::EventBus", ("events:PutEvents", "events:DescribeEventBus")),
    "ecs": Grant("ECS::Cluster", ("ecs:RunTask",), on=_on_task),
    "batch": Grant("Batch::JobQueue", ("batch:SubmitJob",), on=_on_job),
    "codebuild": Grant("CodeBuild::Project", ("codebuild:StartBuild",)),
    "codepipeline": Grant("CodePipeline::Pipeline", ("codepipeline:StartPipelineExecution",)),
}
_SERVICES = {kind.name: kind.service for kind in TARGET_TYPES}


def kinds_of(arn: str) -> list[str]:
    """The types of target that this may be: one, none, or all where the whole ARN is an import."""
    if (service := tokens.service(arn)) is None:
        return list(TARGETS)
    if resource := tokens.referent(arn):
        type_ = resource.cfn_resource_type.removeprefix("AWS::")
        return [name for name, grant in TARGETS.items() if type_ in grant.types.split()]
    path = arn.split(":", 5)[-1]
    return [
        kind.name
        for kind in TARGET_TYPES
        if kind.service == service and path.startswith(kind.resource_prefix)
    ]


def to_deliver(arn: str, definition: str = "") -> Iterator[Right]:
    """`definition` is that of the ECS task or Batch job, without which neither may be started."""
    # The actions of the other types grant nothing on an ARN of unknown type.
    for name in kinds_of(arn):
        grant = TARGETS[name]
        if grant.actions:
            yield from grant.on(grant.actions, arn, definition)
        if grant.needs_key(arn):
            yield to_use_keys(USE_KEY, _SERVICES[name], tokens.region(arn))


def to_use_keys(actions: Actions, service: str, region: str) -> Right:
    """Use of any key, but only by way of a service, which uses it only for what the caller may call."""
    # This suffix is the same in every partition.
    via = Condition("StringEquals", "kms:ViaService", (f"{service}.{region}.amazonaws.com",))
    return Right(actions, f"arn:{Aws.PARTITION}:kms:{region}:*:key/*", via)


def may_have(arn: str, name: str) -> bool:
    """Whether a resource has this property, or is imported and so cannot be known not to."""
    resource = tokens.defined(arn)
    return resource is None or field(resource, name) is not None


def _revisions(definition: str, service: str, type_: str, neighbour: str) -> list[str]:
    """A definition may be given by name or ARN, and without a revision it means the latest."""
    if tokens.is_opaque(definition):
        return [definition]
    arn = (
        definition if definition.startswith("arn:") else _beside(neighbour, service, f"{type_}/{definition}")
    )
    return [arn] if re.search(r":\d+$", arn) else [arn, f"{arn}:*"]


def _beside(arn: str, service: str, resource: str) -> str:
    return f"arn:{Aws.PARTITION}:{service}:{tokens.region(arn)}:*:{resource}"


def _roles_of(definition: str) -> list[str]:
    if (resource := tokens.defined(definition)) is None:
        return []
    # CDK's own class gives the resource an execution role that is lazy, and may come to nothing.
    if field(owner := resource.node.scope, "taskRole"):
        return [role.role_arn for name in ("taskRole", "executionRole") if (role := field(owner, name))]
    return [arn for name in ("taskRoleArn", "executionRoleArn") if (arn := field(resource, name))]
