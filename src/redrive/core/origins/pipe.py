"""A pipe's letter: it points at a batch of a stream, and holds no payload.

A Lambda function's event source mapping writes the same record, so this parses that too.
"""

from typing import Any

from redrive.core.letters.enums import Cause, Origin
from redrive.core.letters.failure import Failure
from redrive.core.letters.reasons import Undeliverable
from redrive.core.origins import lambda_
from redrive.core.origins.parsed import DecodedMessage, ParsedLetter, valid_arn
from redrive.core.policy import classify
from redrive.core.util import units
from redrive.core.util.exact_json import dig, text_at


def batch_of(record: Any) -> dict[str, Any] | None:
    batch = dig(record, "KinesisBatchInfo") or dig(record, "DDBStreamBatchInfo")
    return batch if isinstance(batch, dict) else None


def parse(decoded: DecodedMessage) -> ParsedLetter | None:
    record = decoded.document
    pipe, function = valid_arn(dig(record, "context", "partnerResourceArn")), lambda_.function_of(record)
    if not ((batch := batch_of(record)) and (pipe or function)):
        return None
    condition = text_at(record, "context" if pipe else "requestContext", "condition")
    cause = Cause.CRASHED if dig(record, "responseContext", "functionError") else Cause.UNKNOWN
    condition = condition if classify.is_name(condition) else ""
    return ParsedLetter(
        Origin.PIPE if pipe else Origin.LAMBDA,
        Failure(cause, f"stream batch {condition}".strip(), condition),
        decoded.message.body,
        record,
        pipe or function,
        valid_arn(batch.get("streamArn")),
        units.instant(batch.get("approximateArrivalOfFirstRecord")),
        undeliverable=Undeliverable.STREAM_POINTER,
        review_reason=Undeliverable.STREAM_POINTER,
    )
