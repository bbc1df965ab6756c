"""What SQS and SNS have in common: attributes, groups and deduplication."""

import base64
from collections.abc import Mapping
from typing import Any

from redrive.aws.delivery.targets.base import RequestBody, RequestInput
from redrive.core.arn import Arn
from redrive.core.delivery.request import Unsendable
from redrive.core.letters.message import Attribute


def build_request(request_input: RequestInput, arn: Arn, body_field: str) -> RequestBody:
    parsed, fifo = request_input.parsed, arn.resource.endswith(".fifo")
    entry: dict[str, Any] = {body_field: parsed.payload}
    size, group = len(parsed.payload.encode()), parsed.group
    if parsed.attributes:
        entry["MessageAttributes"], added = attributes_of(parsed.attributes)
        size += added
    if not group and "SqsParameters" in request_input.parameters:
        group = request_input.resolve(request_input.parameters["SqsParameters"].get("MessageGroupId", ""))
    if group:
        entry["MessageGroupId"] = group
    if fifo:
        if not group:
            raise Unsendable("the target is FIFO, and nothing names a message group")
        entry["MessageDeduplicationId"] = request_input.token
    return RequestBody(entry, size, group if fifo else "")


def attributes_of(attributes: Mapping[str, Attribute]) -> tuple[dict[str, Any], int]:
    """As a request takes them, and the bytes that they add to the message."""
    request: dict[str, Any] = {}
    size = 0
    for name, (type_, text) in attributes.items():
        if type_.startswith("Binary"):
            data = base64.b64decode(text, validate=True)
            request[name] = {"DataType": type_, "BinaryValue": data}
        else:
            data = text.encode()
            request[name] = {"DataType": type_, "StringValue": text}
        size += len(name.encode()) + len(type_.encode()) + len(data)
    return request, size
