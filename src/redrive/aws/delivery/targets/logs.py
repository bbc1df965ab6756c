"""A CloudWatch Logs group."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError

from redrive.aws.delivery.targets.base import MIB, RequestBody, RequestInput, Result, Target
from redrive.aws.errors import code_of
from redrive.core.delivery.request import ACCEPTED, Unsendable
from redrive.core.letters.enums import Cause
from redrive.core.letters.failure import Failure
from redrive.core.target_types import TargetType
from redrive.core.util import exact_json, units

if TYPE_CHECKING:
    from types_boto3_logs import CloudWatchLogsClient

STREAM = "redrive"

_OVERHEAD = 26  # What Logs adds to the size of each event.
_DAY_MILLISECONDS = 86_400_000
_TOO_OLD_ENDS = ("tooOldLogEventEndIndex", "expiredLogEventEndIndex")
_TOO_OLD = Failure(Cause.REJECTED, "older than the log group accepts")
_TOO_NEW = Failure(Cause.REJECTED, "further in the future than the log group accepts")


class LogsTarget(Target):
    """Writes letters to a log group with PutLogEvents, in a log stream of Redrive's own."""

    target_type = TargetType.LOGS
    service = "logs"
    client: "CloudWatchLogsClient"
    max_bytes = batch_bytes = MIB
    batch_size = 10_000

    def build_request(self, request_input: RequestInput) -> RequestBody:
        timestamp, message = _log_event(request_input)
        if timestamp is None or not message:
            raise Unsendable("a log group takes an event, or a payload with a timestamp and a message")
        return RequestBody({"timestamp": timestamp, "message": message}, len(message.encode()) + _OVERHEAD)

    def batch_key(self, body: Any) -> int:
        """One call may span 24 hours at most."""
        return int(body["timestamp"] // _DAY_MILLISECONDS)

    def send(self, bodies: Sequence[Any]) -> list[Result]:
        by_time = sorted(range(len(bodies)), key=lambda n: bodies[n]["timestamp"])
        rejected = self._put([bodies[n] for n in by_time]).get("rejectedLogEventsInfo", {})
        # An end is exclusive, and is given only if at least one event lies before it.
        too_old_end = max((rejected[name] or 1 for name in _TOO_OLD_ENDS if name in rejected), default=0)
        too_new_start = rejected.get("tooNewLogEventStartIndex", len(by_time))
        results: list[Result] = [ACCEPTED] * len(bodies)
        for n in by_time[:too_old_end]:
            results[n] = _TOO_OLD
        for n in by_time[too_new_start:]:
            results[n] = _TOO_NEW
        return results

    def exists(self, caller_account: str) -> bool | None:
        return self.probe(
            caller_account, lambda: self.client.describe_log_streams(logGroupName=self._group, limit=1)
        )

    @property
    def _group(self) -> str:
        return self.arn.name.removesuffix(":*")

    def _put(self, events: list[Any]) -> Mapping[str, Any]:
        """PutLogEvents, creating the log stream if it is not there."""
        try:
            return self.client.put_log_events(
                logGroupName=self._group, logStreamName=STREAM, logEvents=events
            )
        except ClientError as error:
            if code_of(error) != "ResourceNotFoundException":
                raise
        try:
            self.client.create_log_stream(logGroupName=self._group, logStreamName=STREAM)
        except ClientError as error:
            if code_of(error) != "ResourceAlreadyExistsException":  # Another batch got there first.
                raise
        return self.client.put_log_events(logGroupName=self._group, logStreamName=STREAM, logEvents=events)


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
        return value if 0 <= value < 2**63 else None
    seconds = units.instant(value)
    return None if seconds is None else round(seconds * 1000)
