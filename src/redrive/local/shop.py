"""Plays EventBridge's part in the sample shop, since no emulator dead-letters a failed delivery."""

import json
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from redrive.core import arn as arns
from redrive.core.errors import RedriveError
from redrive.local.deployment import LocalDeployment, ShopTarget
from redrive.local.isolation import ACCOUNT, REGION
from redrive.local.waiting import until

# What EventBridge says of each failure. It adds the retry attributes only to errors that it retries.
THROTTLED = {
    "ERROR_CODE": "THROTTLING",
    "ERROR_MESSAGE": "Rate exceeded",
    "EXHAUSTED_RETRY_CONDITION": "MaximumRetryAttempts",
    "RETRY_ATTEMPTS": "3",
}
DENIED = {
    "ERROR_CODE": "NO_PERMISSIONS",
    "ERROR_MESSAGE": "User: events.amazonaws.com is not authorized to perform: lambda:InvokeFunction "
    "(Service: AWSLambdaInternal; Status Code: 403; Error Code: AccessDeniedException; "
    "Request ID: 00000000-0000-4000-8000-000000000000; Proxy: null)",
}
INVALID_JSON = {"ERROR_CODE": "INVALID_JSON", "ERROR_MESSAGE": "Invalid input for target."}


@dataclass(frozen=True)
class Shop:
    """The sample shop's targets, one of each kind that the demo and the tests need."""

    deployment: LocalDeployment
    queue: ShopTarget
    sibling: ShopTarget  # Another queue of the same rule.
    function: ShopTarget
    transformed: ShopTarget

    @classmethod
    def of(cls, deployment: LocalDeployment) -> Self:
        plain = [target for target in deployment.targets if not target.transformed]
        queues = [target for target in plain if arns.of(target.target_arn).service == "sqs"]
        queue, sibling = next((a, b) for a in queues for b in queues if a != b and a.rule_arn == b.rule_arn)
        function = next(target for target in plain if arns.of(target.target_arn).service == "lambda")
        transformed = next(target for target in deployment.targets if target.transformed)
        return cls(deployment, queue, sibling, function, transformed)

    def dead_letter(self, target: ShopTarget, failure: Mapping[str, str], bodies: Iterable[str]) -> None:
        values = {"RULE_ARN": target.rule_arn, "TARGET_ARN": target.target_arn, **failure}
        attributes = {name: {"DataType": "String", "StringValue": value} for name, value in values.items()}
        sqs = self.deployment.emulator.client("sqs")
        for body in bodies:
            sqs.send_message(QueueUrl=target.dlq_url, MessageBody=body, MessageAttributes=attributes)

    def status_when(self, **totals: int) -> dict[str, Any]:
        """Wait until `redrive status` shows these totals, and return all that it says."""
        status: dict[str, Any] = {}

        def reached() -> bool:
            status.update(*self.deployment.records("status"))
            return totals.items() <= status.items()

        try:
            until(reached, " and ".join(f"{count} {state}" for state, count in totals.items()))
        except RedriveError as error:
            raise RedriveError(f"{error} The last status was {json.dumps(status)}") from None
        return status


def order(number: int, **detail: object) -> str:
    """An event as a target would receive it."""
    envelope = {
        "version": "0",
        "id": str(uuid.uuid4()),
        "detail-type": "OrderPlaced",
        "source": "shop",
        "account": ACCOUNT,
        "time": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "region": REGION,
        "resources": [],
        "detail": {"orderId": f"order-{number}", "customer": "Zoë", **detail},
    }
    return json.dumps(envelope, separators=(",", ":"), ensure_ascii=False)
