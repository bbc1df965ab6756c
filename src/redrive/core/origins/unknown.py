"""A producer's own record of a send that failed, brought in by `redrive import`."""

from redrive.core.letters.enums import Cause, Origin
from redrive.core.letters.failure import Failure
from redrive.core.origins.parsed import DecodedMessage, ParsedLetter, time_of, valid_arn
from redrive.core.policy import classify

TARGET, ERROR = "Redrive.Target", "Redrive.Error"


def parse(decoded: DecodedMessage) -> ParsedLetter | None:
    message = decoded.message
    if not (target := valid_arn(message.get(TARGET))):
        return None
    # The text is the producer's own, so only a leading name that AWS could have given is shown.
    text = message.get(ERROR)
    name = text.partition(":")[0].strip()
    cause = classify.cause_of_name(name) if classify.is_name(name) else None
    return ParsedLetter(
        Origin.UNKNOWN,
        Failure(
            cause or Cause.UNKNOWN,
            name if cause else "the producer could not send it",
            name if cause else "",
            text,
        ),
        message.body,
        decoded.document,
        target,
        time=time_of(decoded.document),
        review_reason="it comes from a producer's own log",
    )
