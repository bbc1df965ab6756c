"""Lambda's letters: an on-failure destination's record, or the bare payload in a function's DLQ."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from redrive.core.letters.enums import Cause, Exhausted, Origin
from redrive.core.letters.failure import Failure
from redrive.core.letters.message import Attribute, is_count
from redrive.core.letters.reasons import Undeliverable
from redrive.core.letters.signatures import KnownFailure
from redrive.core.origins.parsed import (
    NO_ERROR,
    DecodedMessage,
    ParsedLetter,
    first_reason,
    time_of,
    valid_arn,
)
from redrive.core.policy import classify
from redrive.core.target_types import TargetType, target_type_of
from redrive.core.util import exact_json, units
from redrive.core.util.exact_json import dig, text_at

_DLQ_ATTRIBUTES = frozenset({"RequestID", "ErrorCode", "ErrorMessage"})
SUCCESS = Failure(Cause.UNKNOWN, "Success", "Success")
_CONDITIONS = {
    "Success": SUCCESS,
    # Someone has switched the function off, which is as much a refusal as a policy is.
    "ZeroReservedConcurrency": replace(
        Failure.of(KnownFailure.ZERO_CONCURRENCY), code="ZeroReservedConcurrency"
    ),
}

# A type as the runtimes spell it: Ruby's `Function<Billing::Declined>`, Java's `Outer$Inner`,
# PHP's `App\Declined`, .NET's `Outer+Inner`, Go's `*net.OpError`, Node's `TypeError [ERR_X]`,
# and Rust's `Box<dyn Error + Send>`.
_IDENTIFIER = r"[A-Za-z_$][\w$]*(?:`\d)?"
_PATH = rf"[&*]?(?:dyn )?{_IDENTIFIER}(?:(?:[.+\\]|::){_IDENTIFIER})*"
_BETWEEN_ARGUMENTS = r"(?:[<\[]|[>\]]*(?:, ?| \+ ))"
_TYPE = re.compile(rf"{_PATH}(?: ?[<\[]{_PATH}(?:{_BETWEEN_ARGUMENTS}{_PATH})*[>\]]+)?", re.ASCII)
_LONGEST_TYPE = 200


def _is_type(name: str) -> bool:
    """Whether it is safe to show. A handler can put anything here, such as an order's number."""
    if classify.is_name(name):
        return True
    return len(name) <= _LONGEST_TYPE and bool(_TYPE.fullmatch(name)) and not re.search(r"\d{4}", name)


def crash(reply: Any) -> Failure:
    """A handler's error. Its type tells bugs apart; its message is the handler's own text."""
    name = text_at(reply, "errorType")
    signature = f"handler raised {name}" if _is_type(name) else "handler failed"
    return Failure(Cause.CRASHED, signature, name, text_at(reply, "errorMessage"))


def function_of(record: Any) -> str:
    # Lambda qualifies the ARN even when the caller did not, and grants name it unqualified.
    arn = valid_arn(text_at(record, "requestContext", "functionArn").removesuffix(":$LATEST"))
    return arn if target_type_of(arn) is TargetType.LAMBDA else ""


def failure_of(record: Any) -> Failure:
    condition = text_at(record, "requestContext", "condition")
    status = dig(record, "responseContext", "statusCode")
    too_old = condition == "EventAgeExceeded"
    if condition in _CONDITIONS:
        return _CONDITIONS[condition]
    if dig(record, "responseContext", "functionError"):
        error = crash(dig(record, "responsePayload"))
    elif isinstance(status, int) and 300 <= status < 600:
        error = classify.of_service("", status=status)
    elif too_old:
        # It never ran, and waiting for concurrency is what keeps an event in Lambda's queue.
        error = Failure(Cause.THROTTLED, condition, condition)
    else:
        return NO_ERROR
    return replace(error, exhausted=Exhausted.AGE if too_old else Exhausted.ATTEMPTS)


def parse_destination_record(decoded: DecodedMessage) -> ParsedLetter | None:
    record = decoded.document
    if not (
        text_at(record, "requestContext", "functionArn") and text_at(record, "requestContext", "condition")
    ):
        return None
    function, error = function_of(record), failure_of(record)
    payload = exact_json.member(decoded.message.body, "requestPayload")
    malformed = first_reason((not function, Undeliverable.BAD_FUNCTION_ARN))
    return ParsedLetter(
        Origin.LAMBDA,
        error,
        decoded.message.body if payload is None else payload,
        record.get("requestPayload", record),
        function,
        function,
        time_of(record.get("requestPayload")) or units.instant(record.get("timestamp")),
        undeliverable=malformed or first_reason((payload is None, Undeliverable.NO_PAYLOAD)),
        review_reason=malformed or first_reason((error is NO_ERROR, "it names no error")),
        succeeded=error is SUCCESS,
        request_id=text_at(record, "requestContext", "requestId"),
        record=record,
    )


def has_dlq_attributes(attributes: Mapping[str, Attribute]) -> bool:
    return attributes.keys() >= _DLQ_ATTRIBUTES


def parse_dlq_message(decoded: DecodedMessage) -> ParsedLetter | None:
    return parse_dlq_payload(decoded.message.body, decoded.message.attributes, decoded.owner)


def parse_dlq_payload(payload: str, attributes: Mapping[str, Attribute], owner: str) -> ParsedLetter | None:
    if not has_dlq_attributes(attributes):
        return None
    status, text = attributes["ErrorCode"].value, attributes["ErrorMessage"].value
    if status == "200":
        error = crash({"errorMessage": text})
    else:
        error = replace(classify.of_service("", text, int(status) if is_count(status) else 0), code=status)
    function = owner if target_type_of(owner) is TargetType.LAMBDA else ""
    document = exact_json.parse_or_none(payload)
    return ParsedLetter(
        Origin.LAMBDA,
        error,
        payload,
        document,
        function,
        function,
        time_of(document),
        undeliverable=None if function else Undeliverable.NO_FUNCTION,
        review_reason=None if is_count(status) else "ErrorCode is not a number",
        request_id=attributes["RequestID"].value,
    )
