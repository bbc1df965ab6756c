"""botocore's exceptions, as failures."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from email.utils import parsedate_to_datetime

from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError

from redrive.core.delivery.request import Refused
from redrive.core.errors import RedriveError
from redrive.core.letters.enums import Cause
from redrive.core.letters.failure import Failure
from redrive.core.letters.signatures import RouteCheck
from redrive.core.policy import classify

AWS_ERRORS = (ClientError, BotoCoreError)


def code_of(error: ClientError) -> str:
    # SQS puts its legacy name in Code, and the modelled one beside it.
    detail = error.response.get("Error", {})
    return str(detail.get("QueryErrorCode") or detail.get("Code") or "")


def failure_of(error: ClientError | BotoCoreError) -> Failure:
    if isinstance(error, ParamValidationError):
        return Failure(Cause.REJECTED, "the request is not valid", text=str(error))
    if not isinstance(error, ClientError):
        return Failure(Cause.TRANSIENT, type(error).__name__, type(error).__name__)
    detail, meta = error.response.get("Error", {}), error.response.get("ResponseMetadata", {})
    names = (str(detail.get("Code") or ""), code_of(error))
    return classify.of_service(
        next((name for name in names if classify.cause_of_name(name)), names[0]),
        str(detail.get("Message") or ""),
        meta.get("HTTPStatusCode", 0),
        retry_after(meta.get("HTTPHeaders", {})),
    )


def retry_after(headers: Mapping[str, str]) -> float:
    """The Retry-After header in seconds, whether it gives those or a date."""
    value = next((value for name, value in headers.items() if name.lower() == "retry-after"), "").strip()
    return seconds_until(value)


def seconds_until(header: str) -> float:
    """A header's number of seconds, or the time to its date. Zero if that is past, or it is neither."""
    if not header[:1].isdigit():
        return max(0, (date_of(header) or 0) - time.time())
    try:
        return float(header)
    except ValueError:
        return 0


def date_of(header: str) -> float | None:
    try:
        return parsedate_to_datetime(header).timestamp()
    except (ValueError, OverflowError):
        return None


@contextmanager
def refusing(check: RouteCheck) -> Iterator[None]:
    """Turns the failure of a call that every letter depends on into a refusal of them all."""
    try:
        yield
    except AWS_ERRORS as error:
        found = failure_of(error)
        raise Refused(
            Failure(found.cause, check.failed_with(found.signature), found.code, found.text)
        ) from None


@contextmanager
def if_missing(explanation: RedriveError) -> Iterator[None]:
    """Raises the explanation in place of AWS's error that a resource does not exist."""
    try:
        yield
    except ClientError as error:
        if failure_of(error).cause is not Cause.MISSING:
            raise
        raise explanation from None
