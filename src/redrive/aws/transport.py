"""Spares the busiest calls botocore's walk over every field, which costs more than all of our own logic.

These operations speak plain JSON, so the walk changes nothing but blobs. In replies those stay in base64.
"""

import base64
import json
from typing import Any

from botocore.client import BaseClient

# No payload chooses the shape of a request to these, so checking each one would find nothing.
UNVALIDATED = frozenset({"sqs", "lambda", "dynamodb"})

_PLAIN_REPLIES = {
    "sqs": ("ReceiveMessage", "SendMessageBatch", "DeleteMessageBatch"),
    "dynamodb": ("BatchGetItem", "Query"),
}

_encode = json.JSONEncoder(separators=(",", ":"), default=lambda blob: base64.b64encode(blob).decode()).encode


def install(client: BaseClient, service: str) -> None:
    events, model = client.meta.events, client.meta.service_model
    # Lambda upgrades its botocore unasked, and AWS has moved services from one protocol to another.
    if getattr(model, "resolved_protocol", model.protocol) != "json":
        return
    for operation in _PLAIN_REPLIES.get(service, ()):
        events.register(f"before-parse.{service}.{operation}", _read_reply)
    if service == "dynamodb":
        # botocore uses what a handler of this event returns, which its stubs do not allow for.
        events.register("provide-client-params.dynamodb.TransactWriteItems", _keep_first_item)  # type: ignore[arg-type]
        events.register("before-call.dynamodb.TransactWriteItems", _restore_all_items)


def blob(value: bytes | str) -> bytes:
    """A blob from a reply, whether botocore parsed that or `_read_reply` did."""
    return value if isinstance(value, bytes) else base64.b64decode(value)


def _keep_first_item(params: dict[str, Any], context: dict[str, Any], **_: Any) -> dict[str, Any]:
    # botocore still sees a valid request, from which it chooses the endpoint and to which it adds a token.
    context["every_item"] = params["TransactItems"]
    return params | {"TransactItems": params["TransactItems"][:1]}


def _restore_all_items(params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    params["body"] = _encode(json.loads(params["body"]) | {"TransactItems": context["every_item"]}).encode()


def _read_reply(response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any) -> None:
    if response_dict["status_code"] == 200 and response_dict["body"].startswith(b"{"):
        customized_response_dict.update(json.loads(response_dict["body"]))
        response_dict["body"] = b""
