"""Dead letters in the shapes that AWS writes."""

import itertools
import json
import time

from redrive.core.config import load
from redrive.core.letters.message import Attribute, Message
from redrive.core.policy.arrival import arrive
from redrive.core.util import units

ACCOUNT, REGION = "123456789012", "us-east-1"


def arn(service, resource, region=REGION, account=ACCOUNT, partition="aws"):
    return f"arn:{partition}:{service}:{region}:{account}:{resource}"


DLQ = arn("sqs", "redrive-default--shop")
RULE = arn("events", "rule/shop/placed")
QUEUE = arn("sqs", "fulfilment")
SIBLING = arn("sqs", "analytics")
FIFO = arn("sqs", "payments.fifo")
FUNCTION = arn("lambda", "function:charge")
DESTINATION = arn("events", "api-destination/crm/7f3c")

_numbers = itertools.count(1)


def event(detail="{}", *, id=None, at=None, source="shop.orders", detail_type="OrderPlaced"):
    """An envelope that changes if it is parsed and serialised again."""
    detail = detail if isinstance(detail, str) else json.dumps(detail)
    return (
        f'{{"version":"0","id":"{id or f"event-{next(_numbers)}"}","detail-type":"{detail_type}",'
        f'"source":"{source}","account":"{ACCOUNT}","time":"{units.iso(at or time.time())}",'
        f'"region":"{REGION}","resources":[],"note":"Zürich","total":19.90,"detail":{detail}}}'
    )


def message(body, attributes=None, *, queue=DLQ, id=None, **system):
    attributes = {k: Attribute("String", v) for k, v in (attributes or {}).items() if v is not None}
    return Message(id or f"message-{next(_numbers)}", queue, body, attributes, system)


def dead_letter(
    code="THROTTLING", text="Rate exceeded.", *, body=None, target=QUEUE, rule=RULE, exhausted=None, **more
):
    attributes = {
        "RULE_ARN": rule,
        "TARGET_ARN": target,
        "ERROR_CODE": code,
        "ERROR_MESSAGE": text,
        "EXHAUSTED_RETRY_CONDITION": exhausted,
        "RETRY_ATTEMPTS": more.pop("retries", "3" if exhausted else None),
    }
    return message(event() if body is None else body, attributes, **more)


def suffix(service, status, name, request="0b1c2d3e-0000-4000-8000-0123456789ab"):
    return (
        f"(Service: {service}; Status Code: {status}; Error Code: {name}; Request ID: {request}; Proxy: null)"
    )


def denial(
    principal="events.amazonaws.com", action="sqs:sendmessage", resource=QUEUE, kind="resource", **more
):
    return (
        f"User: {principal} is not authorized to perform: {action} on resource: {resource} because no "
        f"{kind}-based policy allows the {action} action {suffix('AmazonSQS', 403, 'AccessDenied', **more)}"
    )


def destination_record(
    payload='{"total": 19.90}', condition="RetriesExhausted", function=FUNCTION, request_id="r", **error
):
    context = {"requestId": request_id, "functionArn": f"{function}:$LATEST", "condition": condition}
    response = {"statusCode": 200, "functionError": "Unhandled"} if error else {"statusCode": 200}
    return message(
        f'{{"version":"1.0","timestamp":"{units.iso(time.time())}","requestContext":{json.dumps(context)},'
        f'"requestPayload":{payload},"responseContext":{json.dumps(response)},'
        f'"responsePayload":{json.dumps(error)}}}'
    )


def lambda_record(message):
    """As an event source mapping hands it over."""
    return {
        "messageId": message.id,
        "receiptHandle": "handle",
        "body": message.body,
        "attributes": dict(message.system),
        "messageAttributes": {
            name: {"stringValue": value, "stringListValues": [], "binaryListValues": [], "dataType": type_}
            for name, (type_, value) in message.attributes.items()
        },
        "eventSource": "aws:sqs",
        "eventSourceARN": message.queue,
    }


def letter_of(message, toml="", now=None):
    return arrive(message, load.parse(toml.encode()), time.time() if now is None else now)[0]
