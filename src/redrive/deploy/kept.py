"""What outlives a stack, and the settings that take it up again."""

import json
from collections.abc import Callable
from typing import Any

from botocore.exceptions import ClientError

from redrive.aws.errors import failure_of
from redrive.aws.ledger import schema
from redrive.aws.operator import residency
from redrive.aws.operator.deployment import Deployment
from redrive.core.config.schema import Reattach
from redrive.core.deployment.names import Names
from redrive.core.letters.enums import Cause


def as_toml(reattach: Reattach) -> list[str]:
    return ["[reattach]", *(f"{key} = {json.dumps(value)}" for key, value in vars(reattach).items() if value)]


def tables(deployment: Deployment) -> list[str]:
    dynamodb = deployment.clients("dynamodb")
    names = map(deployment.names.table, schema.TABLES)
    return [name for name in names if _exists(dynamodb.describe_table, TableName=name)]


def bucket_name(deployment: Deployment, region: str) -> str:
    home = deployment.names.bucket(deployment.identity["Account"], deployment.region)
    return home if region == deployment.region else Names.bucket_elsewhere(home, region)


def has_bucket(deployment: Deployment, region: str) -> bool:
    s3 = deployment.clients("s3", region)
    return _exists(s3.get_bucket_versioning, Bucket=bucket_name(deployment, region))


def regions_abroad(deployment: Deployment) -> list[str]:
    """Those that have a bucket of its payloads, also from a residency policy that has since changed."""
    pages = deployment.clients("s3").get_paginator("list_buckets")
    home = bucket_name(deployment, deployment.region)
    names = {each["Name"] for page in pages.paginate(Prefix=f"{home}-") for each in page["Buckets"]}
    found = {region for region in residency.known_regions() if bucket_name(deployment, region) in names}
    return sorted(found - {deployment.region} | {*deployment.residency.payload_regions(deployment.region)})


def has_queue(deployment: Deployment, name: str) -> bool:
    return _exists(deployment.clients("sqs").get_queue_url, QueueName=name)


def _exists(describe: Callable[..., Any], **name: str) -> bool:
    try:
        describe(**name)
    except ClientError as error:
        if (
            failure_of(error).cause is Cause.MISSING
            or error.response["ResponseMetadata"]["HTTPStatusCode"] == 404
        ):
            return False
        raise
    return True
