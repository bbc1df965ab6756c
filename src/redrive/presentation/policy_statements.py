"""The IAM statement that would allow a refused call. `doctor` and the diagnosis both print these."""

from collections.abc import Sequence
from typing import Any

from redrive.core import arn as arns

EVENTBRIDGE = "events.amazonaws.com"
ASSUME_ROLE = "sts:AssumeRole"

_KEY_ACTIONS = ("kms:Decrypt", "kms:GenerateDataKey")

Statement = dict[str, Any]


def is_key_action(action: str) -> bool:
    return _service_of(action) == "kms"


def for_role(action: str, resource: str) -> Statement:
    """For the caller's own identity policy."""
    return _allow(action, resource)


def for_principal(principal_arn: str, action: str, resource: str) -> Statement:
    """For the resource's policy, to admit a role or user."""
    return _allow(action, resource, {"AWS": principal_arn})


def for_service(
    service: str, action: str, resource: str, *, rules: Sequence[str] = (), other_sender: str = ""
) -> Statement:
    """For the resource's policy, or a role's trust policy, to admit a service on behalf of these senders."""
    # In a key's own policy, * means that key.
    statement = _allow(action, "*" if is_key_action(action) else resource, {"Service": service})
    if _service_of(action) in ("kms", "sns"):
        return statement  # EventBridge gives SNS, and the KMS key behind a target, no source ARN to compare.
    if rules:
        statement["Condition"] = {
            "ArnEquals": {"aws:SourceArn": rules[0] if len(rules) == 1 else list(rules)}
        }
    elif other_sender:
        statement["Condition"] = {"StringEquals": {"aws:SourceAccount": arns.of(other_sender).account}}
    return statement


def _allow(action: str, resource: str, principal: dict[str, str] | None = None) -> Statement:
    statement: Statement = {
        "Effect": "Allow",
        "Action": list(_KEY_ACTIONS) if is_key_action(action) else action,
    }
    if principal:
        statement["Principal"] = principal
    if action != ASSUME_ROLE:  # A trust policy names no resource.
        statement["Resource"] = resource
    return statement


def _service_of(action: str) -> str:
    return action.partition(":")[0]
