"""An encrypted bus's letter: the event sealed inside an `Encrypted Events` wrapper."""

from typing import Any

from redrive.core.letters.enums import Exhausted, Origin
from redrive.core.letters.reasons import Undeliverable
from redrive.core.origins.parsed import NO_ERROR, DecodedMessage, ParsedLetter, time_of, valid_arn
from redrive.core.policy import classify
from redrive.core.util.exact_json import text_at


def is_wrapper(document: Any) -> bool:
    is_from_eventbridge = isinstance(document, dict) and document.get("source") == "aws.events"
    return is_from_eventbridge and document.get("detail-type") == "Encrypted Events"


def parse(decoded: DecodedMessage) -> ParsedLetter | None:
    if not is_wrapper(decoded.document):
        return None
    message, code = decoded.message, decoded.message.get("ERROR_CODE")
    bus = valid_arn(text_at(decoded.document, "detail", "event-bus-arn"))
    return ParsedLetter(
        Origin.BUS,
        classify.of_rule(code, message.get("ERROR_MESSAGE"), Exhausted.NONE, http=False)
        if code
        else NO_ERROR,
        message.body,
        decoded.document,
        target=bus,
        sender=bus,
        time=time_of(decoded.document),
        undeliverable=Undeliverable.ENCRYPTED,
        review_reason=None if code else "it names no error",
    )
