"""An SNS subscription's letter: the usual envelope or, with raw delivery, the bare message."""

import json
from typing import Any
from urllib.parse import parse_qs

from redrive.core.letters.enums import Cause, Origin
from redrive.core.letters.failure import Failure
from redrive.core.letters.message import Attribute
from redrive.core.letters.reasons import Undeliverable
from redrive.core.origins import lambda_
from redrive.core.origins.parsed import DecodedMessage, ParsedLetter, valid_arn
from redrive.core.target_types import TargetType, target_type_of
from redrive.core.util import units
from redrive.core.util.exact_json import dig, text_at

_UNDELIVERED = Failure(Cause.UNKNOWN, "SNS could not reach the subscriber")
_SPELT_FOR_LAMBDA = {"SigningCertURL": "SigningCertUrl", "UnsubscribeURL": "UnsubscribeUrl"}


def is_notification(document: Any) -> bool:
    return dig(document, "Type") == "Notification" and "TopicArn" in document and "Message" in document


def parse(decoded: DecodedMessage) -> ParsedLetter | None:
    message, envelope = decoded.message, decoded.document
    subscription = decoded.owner if target_type_of(decoded.owner) is TargetType.SNS else ""
    if is_notification(envelope) and not subscription:
        # A function's DLQ may be a topic, which wraps Lambda's attributes along with the payload.
        if inner := lambda_.parse_dlq_payload(
            text_at(envelope, "Message"), attributes_of(envelope), decoded.owner
        ):
            return inner
        query = parse_qs(text_at(envelope, "UnsubscribeURL").partition("?")[2])
        subscription = valid_arn(query.get("SubscriptionArn", [""])[0])
        subscription = subscription if target_type_of(subscription) is TargetType.SNS else ""
    elif not subscription:
        return None
    return ParsedLetter(
        Origin.SNS,
        _UNDELIVERED,
        message.body,
        envelope,
        subscription,
        subscription.rpartition(":")[0],
        units.instant(dig(envelope, "Timestamp")) if is_notification(envelope) else None,
        message.attributes,
        undeliverable=None if subscription else Undeliverable.NO_SUBSCRIPTION,
        review_reason="it names no error",
        group=message.system.get("MessageGroupId", ""),
    )


def attributes_of(envelope: dict[str, Any]) -> dict[str, Attribute]:
    attributes = envelope.get("MessageAttributes")
    if not isinstance(attributes, dict):
        return {}
    return {
        name: Attribute(text_at(each, "Type"), text_at(each, "Value")) for name, each in attributes.items()
    }


def lambda_event(envelope: dict[str, Any], subscription: str) -> str:
    """What SNS gives a function. Its DLQ gets the envelope instead."""
    renamed = {_SPELT_FOR_LAMBDA.get(key, key): value for key, value in envelope.items()}
    record = {
        "EventSource": "aws:sns",
        "EventVersion": "1.0",
        "EventSubscriptionArn": subscription,
        "Sns": {"Subject": None, "MessageAttributes": {}, **renamed},
    }
    return json.dumps({"Records": [record]}, ensure_ascii=False, separators=(",", ":"))


def message_in_lambda_event(event: Any) -> str:
    """Empty if it is not what `lambda_event` makes."""
    match event:
        case {"Records": [{"Sns": {"Message": str(message)}}]}:
            return message
    return ""
