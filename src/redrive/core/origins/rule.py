"""A rule's letter: the target's input, already transformed, with the error in six attributes."""

import re
from dataclasses import replace

from redrive.core import arn as arns
from redrive.core.letters.enums import Cause, Origin
from redrive.core.letters.message import MAX_BYTES, is_count, size_of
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

# The one rendering that is not JSON and yet is sound: a template of several quoted lines.
_QUOTED_LINES = re.compile(r'(?:"[^\n]*+(?<=["\r])(?:\n|\Z))++')


def parse(decoded: DecodedMessage) -> ParsedLetter | None:
    message = decoded.message
    if "RULE_ARN" not in message.attributes:
        return None
    target, rule = valid_arn(message.get("TARGET_ARN")), _rule_arn(message.get("RULE_ARN"))
    if target and message.system.get("DeadLetterQueueSourceArn") == target:
        # It did reach the target queue, attributes and all, and failed in that queue's consumer.
        return None

    code, retries = message.get("ERROR_CODE"), message.get("RETRY_ATTEMPTS")
    condition = exhausted(message.get("EXHAUSTED_RETRY_CONDITION"))
    error = classify.of_rule(
        code, message.get("ERROR_MESSAGE"), condition, http=target_type_of(target).spec.http
    )
    broken_rendering = code == "INVALID_JSON"
    malformed = first_reason(
        (not target, Undeliverable.BAD_TARGET_ARN), (not rule, Undeliverable.BAD_RULE_ARN)
    )
    if malformed:
        error = replace(error, cause=Cause.UNKNOWN, signature=malformed.value)
    undeliverable = malformed or first_reason(
        (broken_rendering, Undeliverable.BROKEN_RENDERING),
        (bus.is_wrapper(decoded.document), Undeliverable.ENCRYPTED),
    )
    should_be_json = decoded.json_error and not broken_rendering and not _QUOTED_LINES.fullmatch(message.body)
    review_reason = malformed or first_reason(
        (not code, "it has no ERROR_CODE"),
        (retries and not is_count(retries), "RETRY_ATTEMPTS is not a number"),
        ("SentTimestamp" in message.system and message.sent_at is None, "SentTimestamp is not a number"),
        (size_of(message.body) >= MAX_BYTES, "the body is too long for EventBridge to have written it"),
        (should_be_json, f"the body is {decoded.json_error}"),
    )
    return ParsedLetter(
        Origin.RULE,
        error,
        message.body,
        decoded.document,
        target,
        rule,
        time_of(decoded.document),
        undeliverable=undeliverable,
        review_reason=review_reason,
    )


def _rule_arn(text: str) -> str:
    arn = arns.parse(text)
    return text if arn and arn.service == "events" and re.fullmatch(r"rule/.*[^/]", arn.resource) else ""
