"""Which service wrote a dead letter, and what it says."""

from collections.abc import Callable

from redrive.core.letters.enums import Cause, Origin
from redrive.core.letters.failure import Failure
from redrive.core.letters.message import Message
from redrive.core.letters.reasons import Undeliverable
from redrive.core.origins import bus, lambda_, pipe, rule, scheduler, sns, sqs, subscriber, unknown
from redrive.core.origins.parsed import NO_ERROR, DecodedMessage, ParsedLetter
from redrive.core.util import exact_json

__all__ = ["ParsedLetter", "parse", "unrecognised"]

# Attributes come first, because the service wrote them. A body is anyone's text: a queue's
# ordinary traffic may well be SNS envelopes or Lambda's records.
_PARSERS: tuple[Callable[[DecodedMessage], ParsedLetter | None], ...] = (
    scheduler.parse,
    rule.parse,
    lambda_.parse_dlq_message,
    sqs.parse,
    unknown.parse,
    bus.parse,
    subscriber.parse,
    pipe.parse,
    lambda_.parse_destination_record,
    sns.parse,
)


def parse(message: Message, owner: str = "") -> ParsedLetter:
    try:
        decoded = DecodedMessage(message, exact_json.parse(message.body), "", owner)
    except exact_json.InvalidJson as json_error:
        decoded = DecodedMessage(message, None, str(json_error), owner)
    for parser in _PARSERS:
        if parsed := parser(decoded):
            return parsed
    problem = f"the body is {decoded.json_error}" if decoded.json_error else ""
    return unrecognised(message, problem, decoded.document)


def unrecognised(message: Message, problem: str, document: object = None) -> ParsedLetter:
    """The letter of a message that no origin claims. `problem` is anything else that is wrong with it."""
    no_origin = "it has no attributes of a known origin"
    return ParsedLetter(
        Origin.UNKNOWN,
        Failure(Cause.UNKNOWN, problem) if problem else NO_ERROR,
        message.body,
        document,
        attributes=message.attributes,
        undeliverable=Undeliverable.NO_TARGET,
        group=message.system.get("MessageGroupId", ""),
        review_reason=f"{no_origin}, and {problem}" if problem else no_origin,
    )
