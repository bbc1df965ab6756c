"""The one table of target types. CONTRIBUTING.md says how to add one."""

import math
from dataclasses import dataclass
from enum import Enum, unique
from functools import lru_cache
from typing import NamedTuple

from redrive.core import arn as arns

# Default rates, in letters a second.
_UNLIMITED = math.inf  # For a target that only buffers what it gets.
_MODERATE = 100.0  # For one that runs code for each letter.
_SLOW = 1.0  # For one that starts a task, a job or a build.

USE_KEY = ("kms:Decrypt", "kms:GenerateDataKey")
# Step Functions authorizes a version or an alias by its state machine's ARN, with the rest in this key.
STATE_MACHINE_QUALIFIER = "states:StateMachineQualifier"
STATE_MACHINE_ARN_PARTS = 7
LATEST = "$LATEST"  # The qualifier that an unqualified function's ARN stands for.

NEEDS_STACK = "API destinations need the deployed stack, which reaches them through their connection"


@dataclass(frozen=True, kw_only=True)
class TargetSpec:
    """The facts about one type of target. The calls to it are in its `Target` subclass, in `aws`."""

    # The service in its ARN, and how the ARN's resource begins.
    service: str
    resource_prefix: str = ""
    # The CloudFormation resources whose ARN is such a target.
    cloudformation_types: tuple[str, ...]
    # What EventBridge calls on it. Where there are two, either will do. Where none, `doctor` checks none.
    eventbridge_actions: tuple[str, ...]
    # What a delivery role may call on it.
    delivery_actions: tuple[str, ...]

    # The defaults of its `rate` and `mode` settings.
    rate: float = _MODERATE
    manual: bool = False
    # EventBridge's error for it quotes an HTTP status.
    http: bool = False
    # A resource policy on the target itself can admit EventBridge, with no role.
    own_policy: bool = False
    # The CDK property that gives it a KMS key, which a caller then needs too; or, always assume a key.
    key_property: str = ""
    assume_key: bool = False
    # What the caller then needs on the key, by way of the target's service.
    key_actions: tuple[str, ...] = USE_KEY

    # Why a `[[rule]]` cannot have it as a target.
    unfit_for_rule: str = ""
    # For a `[[queue]]`: what a delivery role must know and the ARN does not say, and the table that does.
    arn_lacks: str = ""
    details_table: str = ""


@unique
class TargetType(Enum):
    """A type of target, with its facts in `spec`. `OTHER` is any that Redrive cannot deliver to."""

    def __init__(self, spec: TargetSpec) -> None:
        self.spec = spec

    SQS = TargetSpec(
        service="sqs",
        cloudformation_types=("AWS::SQS::Queue",),
        eventbridge_actions=("sqs:SendMessage",),
        delivery_actions=("sqs:SendMessage", "sqs:GetQueueAttributes"),
        rate=_UNLIMITED,
        own_policy=True,
        key_property="kmsMasterKeyId",
    )
    LAMBDA = TargetSpec(
        service="lambda",
        resource_prefix="function:",
        cloudformation_types=(
            "AWS::Lambda::Function",
            "AWS::Lambda::Alias",
            "AWS::Lambda::Version",
            "AWS::Serverless::Function",
        ),
        eventbridge_actions=("lambda:InvokeFunction",),
        delivery_actions=("lambda:InvokeFunction", "lambda:GetFunctionConfiguration"),
        own_policy=True,
    )
    SNS = TargetSpec(
        service="sns",
        cloudformation_types=("AWS::SNS::Topic",),
        eventbridge_actions=("sns:Publish",),
        delivery_actions=("sns:Publish",),
        own_policy=True,
        key_property="kmsMasterKeyId",
    )
    STATES = TargetSpec(
        service="states",
        resource_prefix="stateMachine:",
        cloudformation_types=(
            "AWS::StepFunctions::StateMachine",
            "AWS::StepFunctions::StateMachineAlias",
            "AWS::StepFunctions::StateMachineVersion",
            "AWS::Serverless::StateMachine",
        ),
        eventbridge_actions=("states:StartExecution",),
        delivery_actions=("states:StartExecution",),
    )
    KINESIS = TargetSpec(
        service="kinesis",
        resource_prefix="stream/",
        cloudformation_types=("AWS::Kinesis::Stream",),
        eventbridge_actions=("kinesis:PutRecord", "kinesis:PutRecords"),
        delivery_actions=("kinesis:PutRecords",),
        rate=_UNLIMITED,
        # CDK encrypts a stream by default, under a condition that cannot be read at synthesis.
        assume_key=True,
    )
    FIREHOSE = TargetSpec(
        service="firehose",
        resource_prefix="deliverystream/",
        cloudformation_types=("AWS::KinesisFirehose::DeliveryStream",),
        eventbridge_actions=("firehose:PutRecord", "firehose:PutRecordBatch"),
        delivery_actions=("firehose:PutRecordBatch",),
        rate=_UNLIMITED,
        key_property="deliveryStreamEncryptionConfigurationInput",
    )
    LOGS = TargetSpec(
        service="logs",
        resource_prefix="log-group:",
        cloudformation_types=("AWS::Logs::LogGroup",),
        eventbridge_actions=("logs:PutLogEvents",),
        delivery_actions=("logs:CreateLogStream", "logs:PutLogEvents"),
        rate=_UNLIMITED,
        key_property="kmsKeyId",
        key_actions=(*USE_KEY, "kms:Encrypt", "kms:ReEncryptFrom", "kms:ReEncryptTo", "kms:DescribeKey"),
        unfit_for_rule="EventBridge writes to a log group under no role",
    )
    API_GATEWAY = TargetSpec(
        service="execute-api",
        cloudformation_types=(),  # A method's ARN is always put together as text.
        eventbridge_actions=("execute-api:Invoke",),
        delivery_actions=("execute-api:Invoke",),
        http=True,
    )
    API_DESTINATION = TargetSpec(
        service="events",
        resource_prefix="api-destination/",
        cloudformation_types=("AWS::Events::ApiDestination",),
        eventbridge_actions=("events:InvokeApiDestination",),
        delivery_actions=(),  # It is reached through the relay, which brings its own permissions.
        http=True,
        arn_lacks="its connection or endpoint",
        details_table="api_destination",
    )
    BUS = TargetSpec(
        service="events",
        resource_prefix="event-bus/",
        cloudformation_types=("AWS::Events::EventBus",),
        eventbridge_actions=("events:PutEvents",),
        delivery_actions=("events:PutEvents", "events:DescribeEventBus"),
        manual=True,
    )
    ECS = TargetSpec(
        service="ecs",
        resource_prefix="cluster/",
        cloudformation_types=("AWS::ECS::Cluster",),
        eventbridge_actions=(),  # They are on the task definition, and not on the target.
        delivery_actions=("ecs:RunTask",),
        rate=_SLOW,
        manual=True,
        unfit_for_rule="a task needs more settings than an ARN",
        arn_lacks="a task definition or its roles",
        details_table="ecs_task",
    )
    BATCH = TargetSpec(
        service="batch",
        resource_prefix="job-queue/",
        cloudformation_types=("AWS::Batch::JobQueue",),
        eventbridge_actions=(),  # They are on the job definition too.
        delivery_actions=("batch:SubmitJob",),
        rate=_SLOW,
        manual=True,
        unfit_for_rule="a job needs more settings than an ARN",
        arn_lacks="a job definition",
        details_table="batch_job",
    )
    CODEBUILD = TargetSpec(
        service="codebuild",
        resource_prefix="project/",
        cloudformation_types=("AWS::CodeBuild::Project",),
        eventbridge_actions=("codebuild:StartBuild",),
        delivery_actions=("codebuild:StartBuild",),
        rate=_SLOW,
        manual=True,
    )
    CODEPIPELINE = TargetSpec(
        service="codepipeline",
        cloudformation_types=("AWS::CodePipeline::Pipeline",),
        eventbridge_actions=("codepipeline:StartPipelineExecution",),
        delivery_actions=("codepipeline:StartPipelineExecution",),
        rate=_SLOW,
        manual=True,
    )
    OTHER = TargetSpec(
        service="",
        cloudformation_types=(),
        eventbridge_actions=(),
        delivery_actions=(),
        rate=_SLOW,
        manual=True,
        unfit_for_rule="Redrive cannot deliver to this type of target",
    )


DELIVERABLE_TYPES = tuple(each for each in TargetType if each is not TargetType.OTHER)


@lru_cache(maxsize=1024)
def target_type_of(target: str) -> TargetType:
    arn = arns.parse(target)
    return target_type_for(arn.service, arn.resource) if arn else TargetType.OTHER


class IamResource(NamedTuple):
    """What IAM checks a call to a target against."""

    arn: str
    qualifier: str = ""  # The value of STATE_MACHINE_QUALIFIER, if the call has one.


def iam_resource_of(target: str) -> IamResource:
    match target_type_of(target):
        case TargetType.LOGS:
            return IamResource(f"{target.removesuffix(':*')}:log-stream:*")
        case TargetType.STATES:
            return split_state_machine(target)
    return IamResource(target)


def split_state_machine(arn: str) -> IamResource:
    parts = arn.split(":", STATE_MACHINE_ARN_PARTS)
    return IamResource(":".join(parts[:STATE_MACHINE_ARN_PARTS]), *parts[STATE_MACHINE_ARN_PARTS:])


def is_unqualified(function_arn: str) -> bool:
    return arns.of(function_arn).resource.count(":") == 1


def target_type_for(service: str, resource: str) -> TargetType:
    """From those two parts of an ARN, for when the rest is not known yet."""
    for target_type in DELIVERABLE_TYPES:
        if service == target_type.spec.service and resource.startswith(target_type.spec.resource_prefix):
            return target_type
    return TargetType.OTHER
