"""Where ministack differs from AWS, mostly in IAM, the templates are changed to mean the same to it."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from redrive.local.emulator import Emulator
from redrive.local.isolation import ACCOUNT, REGION

# AWS authorizes a batch call under the single call's name. ministack wants the batch's own.
BATCH_ACTIONS = {
    "sqs:SendMessage": "sqs:SendMessageBatch",
    "sqs:DeleteMessage": "sqs:DeleteMessageBatch",
    "sqs:ChangeMessageVisibility": "sqs:ChangeMessageVisibilityBatch",
    "sns:Publish": "sns:PublishBatch",
}

# Where ministack checks an action on another resource than AWS does, that resource, given the statement.
# With a wildcard, the end-to-end tests show that the action is granted, and tests/cdk on what.
RESOURCES: dict[str, Callable[[dict[str, Any]], Any]] = {
    "events:ListTargetsByRule": lambda _: "arn:aws:events:*:*:event-bus/*",
    **dict.fromkeys(
        ("events:DescribeEventBus", "events:DescribeApiDestination", "events:DescribeConnection"),
        lambda _: "arn:aws:events:*:*:rule/default/*",
    ),
    "sns:GetSubscriptionAttributes": lambda _: "*",
    "ssm:GetParametersByPath": lambda _: "*",
    "batch:SubmitJob": lambda _: "*",
    "ecs:RunTask": lambda statement: statement["Condition"]["ArnEquals"]["ecs:cluster"],
    **dict.fromkeys(
        ("logs:CreateLogStream", "logs:PutLogEvents"),
        lambda statement: json.loads(json.dumps(statement["Resource"]).replace(':*"', '"')),
    ),
}


def adapt(assembly: Path) -> None:
    for template in assembly.glob("*.template.json"):
        template.write_text(json.dumps(json.loads(template.read_bytes(), object_hook=_adapt)))


def adapt_bootstrap(emulator: Emulator) -> None:
    """The CDK's bucket demands TLS, and the emulator speaks plain HTTP."""
    emulator.client("s3").delete_bucket_policy(Bucket=f"cdk-hnb659fds-assets-{ACCOUNT}-{REGION}")


def path_style(text: str) -> str:
    """ministack finds a template only by a URL whose path names the bucket."""
    return re.sub(r"https://([\w-]+)\.s3\.amazonaws\.com/", r"https://s3.amazonaws.com/\1/", text)


def _adapt(node: dict[str, Any]) -> dict[str, Any]:
    if isinstance(node.get("Statement"), list):
        node["Statement"] = [adapted for each in node["Statement"] for adapted in _equivalents(each)]
    if "aws:PrincipalArn" in node:
        node["aws:PrincipalArn"] = [node["aws:PrincipalArn"], _sessions_of(node["aws:PrincipalArn"])]
    # For BatchGetItem, ministack overlooks the projection, and takes the call to ask for every attribute.
    node.pop("dynamodb:Select", None)
    if str(node.get("Resource")).endswith(":states:::http:invoke"):
        # ministack has no HTTP Task, so the relay's output is the call that the task would have made.
        return {"Type": "Pass", "Parameters": node["Parameters"], "End": True}
    if node.get("Type") == "AWS::Lambda::Function":
        # StartSyncExecution goes to a host that starts with "sync-", and the emulator has only its address.
        variables = node["Properties"].setdefault("Environment", {}).setdefault("Variables", {})
        variables["AWS_DISABLE_HOST_PREFIX_INJECTION"] = "true"
    return node


def _sessions_of(role_arn: Any) -> dict[str, Any]:
    """AWS sets aws:PrincipalArn to the caller's role. ministack sets it to the role's session."""
    assumed = json.dumps(role_arn).replace(":iam::", ":sts::").replace(":role/", ":assumed-role/")
    return {"Fn::Join": ["", [json.loads(assumed), "/*"]]}


def _equivalents(statement: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if "Fn::If" in statement:
        yield statement  # For targets that the tests give no connected template.
        return
    if statement["Effect"] == "Deny" and "aws:SecureTransport" in json.dumps(statement.get("Condition")):
        return  # The emulator speaks plain HTTP.
    actions = statement["Action"] if isinstance(statement["Action"], list) else [statement["Action"]]
    yield statement | {"Action": actions + [BATCH_ACTIONS[each] for each in actions if each in BATCH_ACTIONS]}
    for action in actions:
        if action in RESOURCES and statement["Effect"] == "Allow" and "Principal" not in statement:
            yield {"Effect": "Allow", "Action": action, "Resource": RESOURCES[action](statement)}
