"""What the three functions may do. A delivery role's rights are in grants.py."""

from collections.abc import Mapping
from enum import Enum, auto

from aws_cdk import Stack
from aws_cdk import aws_iam as iam

from redrive.core.deployment.names import FunctionName, Names


class On(Enum):
    """What a right applies to."""

    QUEUES = auto()
    LETTERS = auto()
    LETTERS_BY_INCIDENT = auto()
    LETTERS_BY_EXPIRY = auto()
    BOOKS = auto()
    ORDERS = auto()
    PAYLOADS = auto()
    ATTACHMENTS = auto()
    BUCKET = auto()
    PARAMETERS = auto()
    QUEUE_PARAMETERS = auto()
    RESIDENCY_PARAMETER = auto()
    DELIVERY_ROLES = auto()
    DISPATCH = auto()
    SWEEP = auto()
    ALERTS = auto()
    RULES = auto()
    METRICS = auto()


CONSUME = ("sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes")
USE_KEY = ("kms:Decrypt", "kms:GenerateDataKey")

# No function has a right on a target. Dispatch borrows those from the delivery role of one DLQ.
FUNCTIONS: dict[FunctionName, dict[On, tuple[str, ...]]] = {
    "triage": {
        On.QUEUES: CONSUME,
        On.LETTERS: ("dynamodb:PutItem",),
        On.BOOKS: ("dynamodb:Query", "dynamodb:UpdateItem"),
        On.PAYLOADS: ("s3:PutObject",),
        On.DISPATCH: ("lambda:InvokeFunction",),
        On.SWEEP: ("lambda:InvokeFunction",),
    },
    "dispatch": {
        On.LETTERS: ("dynamodb:BatchGetItem", "dynamodb:PutItem", "dynamodb:UpdateItem"),
        On.LETTERS_BY_INCIDENT: ("dynamodb:Query",),
        On.BOOKS: ("dynamodb:Query", "dynamodb:PutItem", "dynamodb:UpdateItem"),
        On.ORDERS: ("dynamodb:Query", "dynamodb:DeleteItem"),
        On.PAYLOADS: ("s3:GetObject", "s3:PutObject", "s3:DeleteObjectVersion"),
        On.ATTACHMENTS: ("s3:GetObject", "s3:DeleteObjectVersion"),
        # Without ListBucket, S3 reports a missing payload as a denial.
        On.BUCKET: ("s3:ListBucket", "s3:ListBucketVersions"),
        On.PARAMETERS: ("ssm:GetParameter",),
        On.DELIVERY_ROLES: ("sts:AssumeRole",),
        On.SWEEP: ("lambda:InvokeFunction",),
    },
    "sweep": {
        On.BOOKS: ("dynamodb:Query", "dynamodb:PutItem", "dynamodb:UpdateItem", "dynamodb:DeleteItem"),
        On.ORDERS: ("dynamodb:Query", "dynamodb:PutItem"),  # auto_release starts a job.
        On.LETTERS_BY_INCIDENT: ("dynamodb:Query",),
        On.DISPATCH: ("lambda:InvokeFunction",),
        On.ALERTS: ("sns:Publish",),
        # To see whether a rule looks mended.
        On.RULES: ("events:ListTargetsByRule",),
        On.METRICS: ("cloudwatch:GetMetricData",),
        # To remove finished letters.
        On.LETTERS_BY_EXPIRY: ("dynamodb:Query",),
        On.LETTERS: ("dynamodb:UpdateItem", "dynamodb:DeleteItem"),
        On.PAYLOADS: ("s3:DeleteObjectVersion",),
        On.BUCKET: ("s3:ListBucketVersions",),
    },
}

# The services through which each function uses the deployment's customer key, if there is one.
KEY_SERVICES: dict[FunctionName, tuple[str, ...]] = {
    "triage": ("dynamodb", "s3"),
    "dispatch": ("dynamodb", "s3"),
    "sweep": ("dynamodb", "sns"),
}


def function_role_arn(stack: Stack, names: Names, duty: FunctionName) -> str:
    role = names.function_role(duty, stack.region)
    return f"arn:{stack.partition}:iam::{stack.account}:role/{role}"


def allow(actions: tuple[str, ...], *arns: str) -> iam.PolicyStatement:
    return iam.PolicyStatement(actions=list(actions), resources=list(arns))


def elsewhere(stack: Stack, names: Names, granted: Mapping[On, tuple[str, ...]]) -> list[iam.PolicyStatement]:
    """The same rights on the buckets in other regions: also those of past policies, whose letters remain."""
    buckets = f"arn:{stack.partition}:s3:::{names.bucket(stack.account, stack.region)}-*"
    paths = {On.BUCKET: "", On.PAYLOADS: "/letters/*", On.ATTACHMENTS: "/orders/*"}
    return [
        iam.PolicyStatement(
            actions=list(granted[resource]),
            resources=[buckets + path],
            # Anyone can make a bucket of any name.
            conditions={"StringEquals": {"aws:ResourceAccount": stack.account}},
        )
        for resource, path in paths.items()
        if resource in granted
    ]


def demand_tls(service: str, *arns: str) -> iam.PolicyStatement:
    """What `enforce_ssl` adds to the policy of a resource that CDK makes."""
    return iam.PolicyStatement(
        effect=iam.Effect.DENY,
        principals=[iam.AnyPrincipal()],
        actions=[f"{service}:*"],
        resources=list(arns),
        conditions={"Bool": {"aws:SecureTransport": "false"}},
    )


def through(stack: Stack, *services: str, actions: tuple[str, ...], key_arn: str = "") -> iam.PolicyStatement:
    """Use of a key (by default, any in the region) only by way of services that the caller may call."""
    return iam.PolicyStatement(
        actions=list(actions),
        resources=[key_arn or f"arn:{stack.partition}:kms:{stack.region}:*:key/*"],
        conditions={
            "StringEquals": {"kms:ViaService": [f"{name}.{stack.region}.amazonaws.com" for name in services]}
        },
    )
