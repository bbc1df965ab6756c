"""What the three functions may do. A delivery role's permissions are in grants.py."""

from collections.abc import Mapping
from enum import Enum, auto

from aws_cdk import Stack
from aws_cdk import aws_iam as iam

from redrive.aws.ledger import orphans
from redrive.core import target_types
from redrive.core.deployment import contract
from redrive.core.deployment.names import FunctionName, Names


class OwnResource(Enum):
    """A resource of the deployment that a statement can name. `Functions.arns` has each one's ARN."""

    QUEUES = auto()
    LETTERS = auto()
    LETTERS_BY_INCIDENT = auto()
    LETTERS_BY_EXPIRY = auto()
    BOOKS_TABLE = auto()  # Counters, and the records that the functions write.
    ORDERS_TABLE = auto()  # Jobs, pauses and mutes: what operators write.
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
# The second is for a preview, which asks whether a redirect is within the role.
USE_DELIVERY_ROLE = ("sts:AssumeRole", "iam:SimulatePrincipalPolicy")
USE_KEY = target_types.USE_KEY

# No function has a permission on a target. Dispatch borrows those from the delivery role of one DLQ.
FUNCTIONS: dict[FunctionName, dict[OwnResource, tuple[str, ...]]] = {
    "triage": {
        OwnResource.QUEUES: CONSUME,
        OwnResource.LETTERS: ("dynamodb:PutItem",),
        OwnResource.BOOKS_TABLE: ("dynamodb:Query", "dynamodb:UpdateItem"),
        OwnResource.PAYLOADS: ("s3:PutObject",),
        OwnResource.PARAMETERS: ("ssm:GetParameter",),  # For the function that a DLQ serves.
        OwnResource.DISPATCH: ("lambda:InvokeFunction",),
        OwnResource.SWEEP: ("lambda:InvokeFunction",),
    },
    "dispatch": {
        OwnResource.LETTERS: ("dynamodb:BatchGetItem", "dynamodb:PutItem", "dynamodb:UpdateItem"),
        OwnResource.LETTERS_BY_INCIDENT: ("dynamodb:Query",),
        OwnResource.BOOKS_TABLE: ("dynamodb:Query", "dynamodb:PutItem", "dynamodb:UpdateItem"),
        OwnResource.ORDERS_TABLE: ("dynamodb:Query", "dynamodb:DeleteItem"),
        OwnResource.PAYLOADS: ("s3:GetObject", "s3:PutObject", "s3:DeleteObjectVersion"),
        OwnResource.ATTACHMENTS: ("s3:GetObject", "s3:DeleteObjectVersion"),
        # Without ListBucket, S3 reports a missing payload as a denial.
        OwnResource.BUCKET: ("s3:ListBucket", "s3:ListBucketVersions"),
        OwnResource.PARAMETERS: ("ssm:GetParameter",),
        OwnResource.DELIVERY_ROLES: USE_DELIVERY_ROLE,
        OwnResource.SWEEP: ("lambda:InvokeFunction",),
    },
    "sweep": {
        OwnResource.BOOKS_TABLE: (
            "dynamodb:Query",
            "dynamodb:PutItem",
            "dynamodb:UpdateItem",
            "dynamodb:DeleteItem",
        ),
        # auto_release starts a job, and the record of a pause or a mute is moved to the books.
        OwnResource.ORDERS_TABLE: ("dynamodb:Query", "dynamodb:PutItem", "dynamodb:DeleteItem"),
        OwnResource.LETTERS_BY_INCIDENT: ("dynamodb:Query",),
        OwnResource.DISPATCH: ("lambda:InvokeFunction",),
        OwnResource.ALERTS: ("sns:Publish",),
        # To see whether a rule looks mended.
        OwnResource.RULES: ("events:ListTargetsByRule",),
        OwnResource.METRICS: ("cloudwatch:GetMetricData",),
        # To remove finished letters, and orphaned objects.
        OwnResource.LETTERS_BY_EXPIRY: ("dynamodb:Query",),
        OwnResource.LETTERS: ("dynamodb:UpdateItem", "dynamodb:DeleteItem"),
        OwnResource.PAYLOADS: ("s3:DeleteObjectVersion",),
        OwnResource.ATTACHMENTS: ("s3:DeleteObjectVersion",),
        OwnResource.BUCKET: ("s3:ListBucketVersions",),
    },
}

# The services through which each function uses the deployment's customer key, if there is one.
KEY_SERVICES: dict[FunctionName, tuple[str, ...]] = {
    "triage": ("dynamodb", "s3"),
    "dispatch": ("dynamodb", "s3"),
    "sweep": ("dynamodb", "sns"),
}


def function_role_arn(stack: Stack, names: Names, function: FunctionName) -> str:
    return names.function_role_arn(function, stack.partition, stack.account, stack.region)


def allow(actions: tuple[str, ...], *arns: str) -> iam.PolicyStatement:
    return iam.PolicyStatement(actions=list(actions), resources=list(arns))


def read_statuses(letters_table_arn: str) -> iam.PolicyStatement:
    """Lets the sweep see whether an object in S3 belongs to its letter, and no payload."""
    return iam.PolicyStatement(
        actions=["dynamodb:BatchGetItem"],
        resources=[letters_table_arn],
        conditions={
            "ForAllValues:StringEquals": {"dynamodb:Attributes": list(orphans.READABLE)},
            "StringEqualsIfExists": {"dynamodb:Select": "SPECIFIC_ATTRIBUTES"},
        },
    )


def in_other_regions(
    stack: Stack, names: Names, granted: Mapping[OwnResource, tuple[str, ...]]
) -> list[iam.PolicyStatement]:
    """The same permissions on the buckets in other regions, also those of a past residency policy."""
    buckets = f"arn:{stack.partition}:s3:::{names.bucket(stack.account, stack.region)}-*"
    paths = {
        OwnResource.BUCKET: "",
        OwnResource.PAYLOADS: "/letters/*",
        OwnResource.ATTACHMENTS: "/orders/*",
    }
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
        conditions=contract.WITHOUT_TLS,
    )


def read_encrypted_rules(stack: Stack) -> iam.PolicyStatement:
    """A bus's key also encrypts its rules, which EventBridge decrypts as whoever reads them."""
    return use_key_through(stack, "events", actions=("kms:Decrypt",))


def use_key_through(
    stack: Stack, *services: str, actions: tuple[str, ...], key_arn: str = ""
) -> iam.PolicyStatement:
    """Use of a key (by default, any in the region) only by way of services that the caller may call."""
    return iam.PolicyStatement(
        actions=list(actions),
        resources=[key_arn or f"arn:{stack.partition}:kms:{stack.region}:*:key/*"],
        conditions={
            "StringEquals": {"kms:ViaService": [f"{name}.{stack.region}.amazonaws.com" for name in services]}
        },
    )
