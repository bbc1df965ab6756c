"""A bus subscriber's letter. It lists events that the bus retains, and holds none of them."""

from dataclasses import replace

from redrive.core.letters.enums import Origin
from redrive.core.letters.reasons import Undeliverable
from redrive.core.origins.parsed import NO_ERROR, DecodedMessage, ParsedLetter, exhausted, valid_arn
from redrive.core.policy import classify
from redrive.core.util.exact_json import dig, text_at


def parse(decoded: DecodedMessage) -> ParsedLetter | None:
    record = decoded.document
    if not (text_at(record, "subscriberArn") and isinstance(dig(record, "failedMessages"), list)):
        return None
    code = text_at(record, "errorCode")
    error = classify.of_service(code, text_at(record, "errorMessage")) if code else NO_ERROR
    return ParsedLetter(
        Origin.SUBSCRIBER,
        replace(error, exhausted=exhausted(text_at(record, "exhaustedRetryCondition"))),
        decoded.message.body,
        record,
        valid_arn(record.get("targetArn")),
        valid_arn(record["subscriberArn"]),
        undeliverable=Undeliverable.RETAINED_ON_BUS,
        review_reason=Undeliverable.RETAINED_ON_BUS,
    )
