"""Whether a target exists and whom it admits, as far as the caller's own credentials can tell."""

import json

from redrive.aws.clients import Clients
from redrive.aws.delivery import reach
from redrive.aws.delivery.targets import TARGET_CLASSES
from redrive.aws.delivery.targets.sqs import queue_url
from redrive.aws.errors import AWS_ERRORS
from redrive.core import arn as arns
from redrive.core.target_types import TargetType, target_type_of


def exists(clients: Clients, account: str, target: str) -> bool | None:
    """None if it cannot be told. `account` is the caller's own."""
    target_class = TARGET_CLASSES.get(target_type_of(target))
    if target_class is None:
        return None
    try:
        return target_class(arns.of(target), clients).exists(account)
    except AWS_ERRORS:
        return None


def exists_for_sender(clients: Clients, account: str, target: str) -> bool | None:
    """As `exists`, for a caller who may have no more than the permissions that sending takes."""
    found = reach.look_up(clients, account, target).exists
    return exists(clients, account, target) if found is None else found


def admits_no_role(clients: Clients, target: str) -> bool:
    """Whether the target's own policy could be read, and allows nothing to any but AWS's services."""
    try:
        policy = _policy_of(clients, target)
    except AWS_ERRORS:
        return False
    if policy is None:
        return False
    statements = json.loads(policy or "{}").get("Statement", [])
    return all(
        each.get("Effect") == "Deny" or list(each.get("Principal", ())) == ["Service"]
        for each in (statements if isinstance(statements, list) else [statements])
    )


def _policy_of(clients: Clients, target: str) -> str | None:
    """Empty if it has none. None for a type of target whose policy is not read."""
    arn = arns.of(target)
    match target_type_of(target):
        case TargetType.SQS:
            sqs = clients("sqs", arn.region)
            reply = sqs.get_queue_attributes(QueueUrl=queue_url(sqs, arn), AttributeNames=["Policy"])
            return reply.get("Attributes", {}).get("Policy", "")
        case TargetType.SNS:
            topic = clients("sns", arn.region).get_topic_attributes(TopicArn=target)
            return topic["Attributes"].get("Policy", "")
        case TargetType.LAMBDA:
            lambda_ = clients("lambda", arn.region)
            try:
                return lambda_.get_policy(FunctionName=target)["Policy"]
            except lambda_.exceptions.ResourceNotFoundException:
                return ""
    return None
