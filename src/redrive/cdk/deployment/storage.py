"""The ledger's tables and bucket."""

from typing import cast

from aws_cdk import CfnResource, Duration, RemovalPolicy, Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from constructs import Construct

from redrive.aws.ledger import schema
from redrive.cdk import tokens
from redrive.cdk.iam import function_roles
from redrive.cdk.protect.logical_ids import LogicalIds
from redrive.core.config.capacity import NEW_TABLE_WRITE_UNITS
from redrive.core.deployment.names import Names

# Whatever holds letters outlives its stack. A first deployment that rolls back holds none, and
# must free the fixed names or it could not be tried again.
KEEP = RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE


class Storage(Construct):
    """The DynamoDB tables and the payload bucket of a new ledger."""

    def __init__(
        self, scope: Construct, id: str, *, names: Names, key: kms.IKey | None, warm_write_units: int | None
    ) -> None:
        super().__init__(scope, id)
        stack = Stack.of(self)
        self.tables = {
            name: self._table(name, names, key, warm_write_units if name == schema.LETTERS else None)
            for name in schema.TABLES
        }
        self.bucket = payload_bucket(self, names.bucket(stack.account, stack.region), key)

    def _table(self, name: str, names: Names, key: kms.IKey | None, warm_units: int | None) -> dynamodb.Table:
        # A letter takes at most half as many units in an index, where writes are small and not doubled.
        warm_index_units = warm_units // 2 if warm_units else None
        table = dynamodb.Table(
            self,
            name.title(),
            table_name=names.table(name),
            partition_key=_string(schema.PARTITION_KEY),
            sort_key=_string(schema.SORT_KEY),
            billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
            point_in_time_recovery_specification=dynamodb.PointInTimeRecoverySpecification(
                point_in_time_recovery_enabled=True
            ),
            time_to_live_attribute=schema.TTL,
            warm_throughput=_warm_throughput(warm_units),
            encryption_key=key,
            removal_policy=KEEP,
        )
        for index in schema.TABLES[name]:
            table.add_global_secondary_index(
                index_name=index.name,
                partition_key=_string(index.partition_key),
                sort_key=_string(index.sort_key),
                projection_type=dynamodb.ProjectionType.KEYS_ONLY,
                warm_throughput=_warm_throughput(warm_index_units),
            )
        return table


def payload_bucket(scope: Construct, name: str, key: kms.IKey | None) -> s3.Bucket:
    bucket = s3.Bucket(
        scope,
        "Payloads",
        bucket_name=name,
        versioned=True,
        block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
        enforce_ssl=True,
        encryption=s3.BucketEncryption.KMS if key else s3.BucketEncryption.S3_MANAGED,
        encryption_key=key,
        bucket_key_enabled=True if key else None,
        # Never a current object: a parked letter needs its payload for as long as it is parked.
        lifecycle_rules=[
            s3.LifecycleRule(
                noncurrent_version_expiration=Duration.days(30),
                expired_object_delete_marker=True,
                abort_incomplete_multipart_upload_after=Duration.days(1),
            )
        ],
        removal_policy=KEEP,
    )
    _keep_id(bucket.policy, name)
    return bucket


class KeptStorage(Construct):
    """The ledger that a destroyed deployment has left behind. CloudFormation no longer manages it."""

    def __init__(self, scope: Construct, id: str, *, names: Names) -> None:
        super().__init__(scope, id)
        stack = Stack.of(self)
        self.tables = {
            name: dynamodb.Table.from_table_name(self, name.title(), names.table(name))
            for name in schema.TABLES
        }
        self.bucket = kept_bucket(self, names.bucket(stack.account, stack.region))


def kept_bucket(scope: Construct, name: str) -> s3.IBucket:
    """The bucket was kept, but its policy went with its stack."""
    bucket = s3.Bucket.from_bucket_name(scope, "KeptPayloads", name)
    policy = s3.BucketPolicy(scope, "Policy", bucket=bucket)
    policy.document.add_statements(
        function_roles.demand_tls("s3", bucket.bucket_arn, bucket.arn_for_objects("*"))
    )
    _keep_id(policy, name)
    return bucket


def _keep_id(policy: s3.BucketPolicy | None, bucket: str) -> None:
    """CloudFormation refuses a second policy, which reattaching a live bucket would otherwise ask for."""
    assert policy
    resource = cast(CfnResource, policy.node.default_child)
    LogicalIds.of(resource).keep(resource, f"policy of the bucket {tokens.readable(bucket)}")


def _warm_throughput(write_units: int | None) -> dynamodb.WarmThroughput | None:
    if write_units is None or write_units <= NEW_TABLE_WRITE_UNITS:
        return None
    return dynamodb.WarmThroughput(write_units_per_second=write_units)


def _string(name: str) -> dynamodb.Attribute:
    return dynamodb.Attribute(name=name, type=dynamodb.AttributeType.STRING)
