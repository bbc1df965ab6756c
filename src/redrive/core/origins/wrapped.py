"""Lambda's record of an invocation, where its destination is a topic or a bus that feeds the queue."""

from dataclasses import replace
from typing import Any

from redrive.core.letters.enums import Origin
from redrive.core.letters.message import Message
from redrive.core.origins import lambda_, sns
from redrive.core.origins.parsed import DecodedMessage, ParsedLetter
from redrive.core.target_types import TargetType, target_type_of
from redrive.core.util import exact_json
from redrive.core.util.exact_json import text_at

_DETAIL_TYPES = tuple(f"Lambda Function Invocation Result - {result}" for result in ("Failure", "Success"))
_WRAPPING_ORIGINS = (Origin.SNS, Origin.UNKNOWN)
_MOST_WRAPPERS = 2  # A bus, and then a topic.


def may_wrap_a_record(parsed: ParsedLetter, owner: str) -> bool:
    """In a subscription's own DLQ, or with a service's attributes, the wrapper's delivery has failed."""
    return parsed.origin in _WRAPPING_ORIGINS and target_type_of(owner) is not TargetType.SNS


def lambda_record_in(message: Message) -> ParsedLetter | None:
    text, document = message.body, exact_json.parse_or_none(message.body)
    for _ in range(_MOST_WRAPPERS):
        if (inner := _unwrap(text, document)) is None:
            return None
        text, document = inner, exact_json.parse_or_none(inner)
        if parsed := lambda_.parse_destination_record(
            DecodedMessage(replace(message, body=text), document, "", "")
        ):
            return parsed
    return None


def _unwrap(text: str, document: Any) -> str | None:
    if sns.is_notification(document):
        return text_at(document, "Message")
    if text_at(document, "source") == "lambda" and text_at(document, "detail-type") in _DETAIL_TYPES:
        return exact_json.member(text, "detail")
    return None
