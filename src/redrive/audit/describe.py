"""How each type of resource is read."""

import json
import time
from typing import Any

from redrive.audit.client import Calls
from redrive.audit.snapshot import (
    Key,
    Resource,
    Role,
    ScannedBus,
    ScannedDestination,
    ScannedFunction,
    ScannedQueue,
    ScannedTask,
    Traffic,
)
from redrive.aws.delivery.targets import api_destination
from redrive.aws.operator import probes
from redrive.core import arn as arns
from redrive.core.target_types import TargetType, target_type_of
from redrive.core.util import exact_json

_HOUR = 3600
_POLLED_HOURS = 3  # Of the last 24. A peek or a drain shows in fewer.
_METRICS = {
    "oldest": ("ApproximateAgeOfOldestMessage", "Maximum"),
    "polls": ("NumberOfEmptyReceives", "Sum"),
    "deletes": ("NumberOfMessagesDeleted", "Sum"),
}


def resource(calls: Calls, arn: str) -> Resource | None:
    """A target with its resource policies, where it has any. None if it is gone, or nothing can be told."""
    match target_type_of(arn):
        case TargetType.SQS:
            return _queue(calls, arn)
        case TargetType.SNS:
            return _topic(calls, arn)
        case TargetType.LAMBDA:
            return _function(calls, arn)
        case TargetType.LOGS:
            return _log_group(calls, arn)
        case TargetType.API_DESTINATION:
            return _destination(calls, arn)
    # Only a role can reach the other types, so there is nothing to read but whether the target exists.
    exists = probes.exists(calls.clients, calls.account, arn)
    if exists is False:
        calls.missing.add(arn)
    return Resource() if exists else None


def _queue(calls: Calls, queue: str) -> ScannedQueue:
    arn = arns.of(queue)
    where = {"QueueName": arn.resource, "QueueOwnerAWSAccountId": arn.account}
    url = calls.one("sqs:GetQueueUrl", arn.region, **where)["QueueUrl"]
    reply = calls.one("sqs:GetQueueAttributes", arn.region, QueueUrl=url, AttributeNames=["All"])
    found = reply["Attributes"]
    visible = int(found["ApproximateNumberOfMessages"])
    in_flight = int(found["ApproximateNumberOfMessagesNotVisible"])
    return ScannedQueue(
        (found.get("Policy", ""),),
        _key_arn(found, arn),
        _needs_deduplication_id(arn, found),
        url=url,
        retention=int(found["MessageRetentionPeriod"]),
        visibility=int(found["VisibilityTimeout"]),
        messages=visible + in_flight,
        age=time.time() - float(found["CreatedTimestamp"]),
    )


def _topic(calls: Calls, topic: str) -> Resource:
    arn = arns.of(topic)
    found = calls.one("sns:GetTopicAttributes", arn.region, TopicArn=topic)["Attributes"]
    return Resource((found.get("Policy", ""),), _key_arn(found, arn), _needs_deduplication_id(arn, found))


def _needs_deduplication_id(arn: arns.Arn, attributes: dict[str, str]) -> bool:
    return arn.resource.endswith(".fifo") and attributes.get("ContentBasedDeduplication") != "true"


def _function(calls: Calls, function: str) -> ScannedFunction:
    # An alias or version has a policy and destinations of its own.
    name, _, qualifier = arns.of(function).name.partition(":")
    which = {"FunctionName": name, **({"Qualifier": qualifier} if qualifier else {})}
    settings = calls.one("lambda:GetFunctionConfiguration", **which)
    asynchronous = calls.optional("lambda:GetFunctionEventInvokeConfig", **which)
    destinations = {
        when: to["Destination"]
        for when, to in asynchronous.get("DestinationConfig", {}).items()
        if to.get("Destination")
    }
    return ScannedFunction(
        (calls.optional("lambda:GetPolicy", **which).get("Policy", ""),),
        dlq=exact_json.text_at(settings, "DeadLetterConfig", "TargetArn"),
        destinations=destinations if asynchronous else None,
    )


def _log_group(calls: Calls, group: str) -> Resource:
    calls.one("logs:DescribeLogStreams", logGroupName=arns.of(group).name.removesuffix(":*"), limit=1)
    scopes: list[dict[str, str]] = [{}, {"policyScope": "RESOURCE", "resourceArn": group.removesuffix(":*")}]
    return Resource(
        tuple(
            each["policyDocument"]
            for scope in scopes
            for each in calls.pages("logs:DescribeResourcePolicies", "resourcePolicies", **scope)
        )
    )


def _destination(calls: Calls, arn: str) -> ScannedDestination | None:
    found = calls.one("events:DescribeApiDestination", Name=api_destination.name_of(arns.of(arn)))
    if api_destination.is_replaced(arn, found["ApiDestinationArn"]):
        calls.missing.add(arn)
        return None
    return ScannedDestination(connection=found.get("ConnectionArn", ""), endpoint=found["InvocationEndpoint"])


def task(calls: Calls, definition: str) -> ScannedTask:
    found = calls.one("ecs:DescribeTaskDefinition", taskDefinition=definition)["taskDefinition"]
    given = (found[key] for key in ("taskRoleArn", "executionRoleArn") if found.get(key))
    # ECS takes a role's name in place of its ARN.
    in_account = arns.of(definition)._replace(service="iam", region="")
    roles = (
        role if arns.parse(role) else str(in_account._replace(resource=f"role/{role}")) for role in given
    )
    return ScannedTask(tuple(dict.fromkeys(roles)))


def role_of_relay(calls: Calls, relay: str) -> str:
    return str(calls.one("states:DescribeStateMachine", stateMachineArn=relay)["roleArn"])


def _key_arn(attributes: dict[str, str], owner: arns.Arn) -> str:
    """A key's id or alias means one in the account of whatever it encrypts."""
    key = attributes.get("KmsMasterKeyId", "")
    if not key or key.startswith("arn:"):
        return key
    return str(owner._replace(service="kms", resource=key if key.startswith("alias/") else f"key/{key}"))


def key(calls: Calls, name: str) -> Key:
    if ":alias/aws/" in name:
        return Key(name, aws_managed=True)
    found = calls.one("kms:DescribeKey", KeyId=name)["KeyMetadata"]
    if found["KeyManager"] == "AWS":
        return Key(found["Arn"], aws_managed=True)
    policy = calls.one("kms:GetKeyPolicy", KeyId=found["Arn"], PolicyName="default")["Policy"]
    return Key(found["Arn"], state=found["KeyState"], policy=policy)


def role(calls: Calls, arn: str) -> Role:
    def managed(policy: str) -> str:
        version = calls.one("iam:GetPolicy", PolicyArn=policy)["Policy"]["DefaultVersionId"]
        reply = calls.one("iam:GetPolicyVersion", PolicyArn=policy, VersionId=version)
        return json.dumps(reply["PolicyVersion"]["Document"])

    which = {"RoleName": arn.rpartition("/")[2]}
    found = calls.one("iam:GetRole", **which)["Role"]
    inline = [
        json.dumps(calls.one("iam:GetRolePolicy", PolicyName=name, **which)["PolicyDocument"])
        for name in calls.pages("iam:ListRolePolicies", "PolicyNames", **which)
    ]
    attached = calls.pages("iam:ListAttachedRolePolicies", "AttachedPolicies", **which)
    boundary = exact_json.text_at(found, "PermissionsBoundary", "PermissionsBoundaryArn")
    return Role(
        found["Arn"],
        json.dumps(found["AssumeRolePolicyDocument"]),
        (*inline, *(managed(each["PolicyArn"]) for each in attached)),
        managed(boundary) if boundary else "",
    )


def bus(calls: Calls, arn: str) -> ScannedBus:
    found = calls.one("events:DescribeEventBus", Name=arns.of(arn).name)
    kept = {
        name: found[name]
        for name in ("Name", "KmsKeyIdentifier", "Description", "LogConfig")
        if found.get(name)
    }
    return ScannedBus(arn, exact_json.text_at(found, "DeadLetterConfig", "Arn"), kept)


def traffic(calls: Calls, queue: str) -> Traffic:
    # Receiving a message would show its age too, but would hide it and count against it.
    of_queue = {"Namespace": "AWS/SQS", "Dimensions": [{"Name": "QueueName", "Value": arns.of(queue).name}]}
    queries = [
        {"Id": id, "MetricStat": {"Metric": {**of_queue, "MetricName": name}, "Period": _HOUR, "Stat": stat}}
        for id, (name, stat) in _METRICS.items()
    ]
    now = int(time.time())
    values: dict[str, list[Any]] = {id: [] for id in _METRICS}
    for result in calls.pages(
        "cloudwatch:GetMetricData",
        "MetricDataResults",
        MetricDataQueries=queries,
        StartTime=now - 24 * _HOUR,
        EndTime=now,
        ScanBy="TimestampDescending",
    ):
        values[result["Id"]] += result["Values"]
    hours_with_polls = sum(1 for count in values["polls"] if count)
    hours_with_deletes = sum(1 for count in values["deletes"] if count)
    oldest_now = values["oldest"][0] if values["oldest"] else None
    return Traffic(oldest_now, max(hours_with_polls, hours_with_deletes) >= _POLLED_HOURS)


def subscribers(calls: Calls, topic: str) -> int:
    found = calls.pages(
        "sns:ListSubscriptionsByTopic", "Subscriptions", arns.of(topic).region, TopicArn=topic
    )
    # Until it is confirmed, a subscription has a word in place of its ARN.
    return sum(each["SubscriptionArn"].startswith("arn:") for each in found)


def secret_exists(calls: Calls, secret: str) -> bool:
    """Its value is not read. One that is scheduled for deletion gives none."""
    region = arn.region if (arn := arns.parse(secret)) else ""
    described = calls.optional("secretsmanager:DescribeSecret", region, SecretId=secret)
    return bool(described.get("VersionIdsToStages")) and "DeletedDate" not in described
