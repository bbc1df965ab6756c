"""A message that a queue's redrive policy moved. It is whole, and says nothing of why."""

from redrive.core import arn as arns
from redrive.core.letters.enums import Cause, Origin
from redrive.core.letters.failure import Failure
from redrive.core.origins.parsed import DecodedMessage, ParsedLetter, valid_arn
from redrive.core.target_types import TargetType, target_type_of

_RECEIVED_TOO_OFTEN = Failure(Cause.UNKNOWN, "received too often by the queue's consumer")


def parse(decoded: DecodedMessage) -> ParsedLetter | None:
    message = decoded.message
    if arns.parse(decoded.owner) and arns.of(decoded.owner).service == "sns":
        return None  # A raw message has its producer's attributes, which could name any queue as its source.
    source = valid_arn(message.system.get("DeadLetterQueueSourceArn")) or decoded.owner
    if target_type_of(source) is not TargetType.SQS:
        return None
    return ParsedLetter(
        Origin.SQS,
        _RECEIVED_TOO_OFTEN,
        message.body,
        decoded.document,
        source,
        source,
        attributes=message.attributes,
        review_reason="it names no error",
        group=message.system.get("MessageGroupId", ""),
    )
