"""A CloudWatch Logs group."""

from collections.abc import Sequence
from typing import Any

from botocore.exceptions import ClientError

from redrive.aws.delivery.targets.base import MIB, RequestBody, RequestInput, Result, Target
from redrive.aws.errors import code_of
from redrive.core.delivery.request import ACCEPTED, Unsendable
from redrive.core.letters.enums import Cause
from redrive.core.letters.failure import Failure
from redrive.core.util import exact_json, units

STREAM = "redrive"

_OVERHEAD = 26  # What Logs adds to the size of each event.
_DAY = 86_400_000
_ENDS = ("tooOldLogEventEndIndex", "expiredLogEventEndIndex")
_TOO_OLD = Failure(Cause.REJECTED, "older than the log group accepts")
_TOO_NEW = Failure(Cause.REJECTED, "further in the future than the log group accepts")


class LogGroup(Target):
    service = "logs"
    max_bytes = batch_bytes = MIB
    batch_size = 10_000

    def build_request(self, request_input: RequestInput) -> RequestBody:
        timestamp, message = _log_event(request_input)
        if timestamp is None or not message:
            raise Unsendable("a log group takes an event, or a payload with a timestamp and a message")
        return RequestBody({"timestamp": timestamp, "message": message}, len(message.encode()) + _OVERHEAD)

    def batch_key(self, request: Any) -> int:
        """One call may span 24 hours at most."""
        return int(request["timestamp"] // _DAY)

    def send(self, requests: Sequence[Any]) -> list[Result]:
        order = sorted(range(len(requests)), key=lambda n: requests[n]["timestamp"])
        rejected = self._put([requests[n] for n in order]).get("rejectedLogEventsInfo", {})
        # An end is exclusive, and is given only if at least one event lies before it.
        start = max((rejected[name] or 1 for name in _ENDS if name in rejected), default=0)
        end = rejected.get("tooNewLogEventStartIndex", len(order))
        refused = dict.fromkeys(order[:start], _TOO_OLD) | dict.fromkeys(order[end:], _TOO_NEW)
        return [refused.get(n, ACCEPTED) for n in range(len(requests))]

    def _put(self, events: list[Any]) -> Any:
        stream = {"logGroupName": self.arn.name.removesuffix(":*"), "logStreamName": STREAM}
        try:
            return self.client.put_log_events(**stream, logEvents=events)
        except ClientError as error:
            if code_of(error) != "ResourceNotFoundException":
                raise
        try:
            self.client.create_log_stream(**stream)
        except ClientError as error:
            if code_of(error) != "ResourceAlreadyExistsException":  # Another batch got there first.
                raise
        return self.client.put_log_events(**stream, logEvents=events)


def _log_event(request_input: RequestInput) -> tuple[int | None, str | None]:
    payload, document = request_input.parsed.payload, request_input.parsed.document
    if request_input.event is not None:
        return _milliseconds(document["time"]), payload
    if (message := exact_json.dig(document, "message")) is None:
        return None, None
    text = message if isinstance(message, str) else exact_json.member(payload, "message")
    return _milliseconds(document.get("timestamp")), text


def _milliseconds(value: object) -> int | None:
    if type(value) is int:
        return value if 0 <= value < 1 << 63 else None
    return None if (moment := units.instant(value)) is None else round(moment * 1000)
