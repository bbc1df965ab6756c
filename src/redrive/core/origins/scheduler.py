"""Scheduler's letter: the API request that it built, with the target service's own error code."""

from dataclasses import replace

from redrive.core import arn as arns
from redrive.core.letters.enums import Cause, Exhausted, Origin
from redrive.core.letters.message import is_count
from redrive.core.letters.reasons import Undeliverable
from redrive.core.origins.parsed import (
    NO_ERROR,
    DecodedMessage,
    ParsedLetter,
    exhausted,
    first_reason,
    valid_arn,
)
from redrive.core.policy import classify
from redrive.core.util import units


def parse(decoded: DecodedMessage) -> ParsedLetter | None:
    message = decoded.message
    if "SCHEDULE_ARN" not in message.attributes:
        return None
    target, schedule = valid_arn(message.get("TARGET_ARN")), valid_arn(message.get("SCHEDULE_ARN"))
    code, retries = message.get("ERROR_CODE"), message.get("RETRY_ATTEMPTS")
    condition = exhausted(message.get("EXHAUSTED_RETRY_CONDITION"))
    error = replace(classify.of_service(code, message.get("ERROR_MESSAGE")), exhausted=condition)
    # Scheduler names a condition on permanent errors too, so only a retry shows what it thought.
    if error.cause is Cause.UNKNOWN and condition is not Exhausted.NONE and retries.strip("0"):
        error = replace(error, cause=Cause.TRANSIENT)
    malformed = first_reason(
        (not target, Undeliverable.BAD_TARGET_ARN),
        (not schedule, Undeliverable.BAD_SCHEDULE_ARN),
    )
    return ParsedLetter(
        Origin.SCHEDULER,
        error if code else NO_ERROR,
        message.body,
        decoded.document,
        target,
        schedule,
        units.instant(message.get("SCHEDULED_TIME")),
        undeliverable=malformed
        or first_reason(
            (message.get("IS_PAYLOAD_TRUNCATED").lower() == "true", Undeliverable.SCHEDULER_TRUNCATED),
            (message.get("CONTAINS_INVALID_PAYLOAD").lower() == "true", Undeliverable.SCHEDULER_INVALID),
            (not isinstance(decoded.document, dict), Undeliverable.NOT_AN_API_REQUEST),
            (arns.of(target).service == "scheduler", Undeliverable.UNIVERSAL_TARGET),
        ),
        review_reason=malformed
        or first_reason(
            (not code, "it names no error"),
            (retries and not is_count(retries), "RETRY_ATTEMPTS is not a number"),
        ),
    )
