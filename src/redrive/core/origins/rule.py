"""A rule's letter: the target's input, already transformed, with the error in six attributes."""

import re
from dataclasses import replace

from redrive.core import arn as arns
from redrive.core.letters.enums import Cause, Exhausted, Origin
from redrive.core.letters.message import MAX_BYTES, is_count
from redrive.core.letters.reasons import Undeliverable
from redrive.core.origins import bus
from redrive.core.origins.parsed import (
    DecodedMessage,
    ParsedLetter,
    exhausted,
    first_reason,
    time_of,
    valid_arn,
)
from redrive.core.policy import classify
from redrive.core.target_types import target_type_of
from redrive.core.util.values import immutable, remembered

# The one rendering that is not JSON and yet is sound: a template of several quoted lines.
_QUOTED_LINES = re.compile(r'(?:"[^\n]*+(?<=["\r])(?:\n|\Z))++')


@immutable
class _Attributes:
    """What those attributes say that are the same for every letter of an incident."""

    target: str
    rule: str
    code: str
    exhausted: Exhausted
    is_http: bool
    malformed: Undeliverable | None
    review_reason: str | None


def parse(decoded: DecodedMessage) -> ParsedLetter | None:
    message, document = decoded.message, decoded.document
    if "RULE_ARN" not in message.attributes:
        return None
    given = _read_attributes(
        message.get("TARGET_ARN"),
        message.get("RULE_ARN"),
        message.get("ERROR_CODE"),
        message.get("RETRY_ATTEMPTS"),
        message.get("EXHAUSTED_RETRY_CONDITION"),
    )
    if given.target and message.system.get("DeadLetterQueueSourceArn") == given.target:
        # It did reach the target queue, attributes and all, and failed in that queue's consumer.
        return None

    error = classify.of_rule(given.code, message.get("ERROR_MESSAGE"), given.exhausted, http=given.is_http)
    broken_rendering = given.code == "INVALID_JSON"
    undeliverable = given.malformed
    if undeliverable:
        error = replace(error, cause=Cause.UNKNOWN, signature=undeliverable.value)
    elif broken_rendering:
        undeliverable = Undeliverable.BROKEN_RENDERING
    elif bus.is_wrapper(document):
        undeliverable = Undeliverable.ENCRYPTED
    return ParsedLetter(
        Origin.RULE,
        error,
        message.body,
        document,
        given.target,
        given.rule,
        time_of(document),
        {},  # A rule gives its target no attributes.
        undeliverable,
        given.review_reason or _reason_to_review(decoded, broken_rendering),
    )


@remembered
def _read_attributes(target_arn: str, rule_arn: str, code: str, retries: str, condition: str) -> _Attributes:
    target, rule = valid_arn(target_arn), _rule_arn(rule_arn)
    malformed = first_reason(
        (not target, Undeliverable.BAD_TARGET_ARN), (not rule, Undeliverable.BAD_RULE_ARN)
    )
    review_reason = malformed or first_reason(
        (not code, "it has no ERROR_CODE"),
        (retries and not is_count(retries), "RETRY_ATTEMPTS is not a number"),
    )
    is_http = target_type_of(target).spec.http
    return _Attributes(target, rule, code, exhausted(condition), is_http, malformed, review_reason)


def _reason_to_review(decoded: DecodedMessage, broken_rendering: bool) -> str | None:
    message = decoded.message
    if message.sent_at is None and "SentTimestamp" in message.system:
        return "SentTimestamp is not a number"
    if message.size >= MAX_BYTES:
        return "the body is too long for EventBridge to have written it"
    if decoded.json_error and not broken_rendering and not _QUOTED_LINES.fullmatch(message.body):
        return f"the body is {decoded.json_error}"
    return None


def _rule_arn(text: str) -> str:
    arn = arns.parse(text)
    return text if arn and arn.service == "events" and re.fullmatch(r"rule/.*[^/]", arn.resource) else ""
