"""A Kinesis data stream."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from redrive.aws.delivery.targets.base import MIB, RequestBody, RequestInput, Result, Target, results_in_order
from redrive.core.delivery.request import Unsendable
from redrive.core.origins.scheduler_request import SchedulerRequest, Unwrapped
from redrive.core.target_types import TargetType
from redrive.core.util import json_path
from redrive.core.util.exact_json import text_at

if TYPE_CHECKING:
    from types_boto3_kinesis import KinesisClient

_LONGEST_KEY = 256


class KinesisTarget(Target):
    """Sends letters to a data stream with PutRecords."""

    target_type = TargetType.KINESIS
    service = "kinesis"
    client: "KinesisClient"
    # A call may carry 10 MiB, but all of it could be for one shard, which takes 1 MiB a second.
    max_bytes, batch_bytes = 10 * MIB, MIB
    batch_size = 500

    def build_request(self, request_input: RequestInput) -> RequestBody:
        data, key = request_input.parsed.payload.encode(), _partition_key(request_input)
        if not 0 < len(key) <= _LONGEST_KEY:
            raise Unsendable(f"its partition key is empty, or over {_LONGEST_KEY} characters")
        return RequestBody({"Data": data, "PartitionKey": key}, len(data) + len(key.encode()))

    def send(self, bodies: Sequence[Any]) -> list[Result]:
        reply = self.client.put_records(StreamARN=str(self.arn), Records=list(bodies))
        return results_in_order(reply["Records"], len(bodies))

    def exists(self, caller_account: str) -> bool | None:
        return self.probe(
            caller_account, lambda: self.client.describe_stream_summary(StreamARN=str(self.arn))
        )

    @staticmethod
    def unwrap(request: SchedulerRequest) -> Unwrapped:
        request.allow_only("StreamName", "StreamARN", "PartitionKey", "Data")
        parameters = {"KinesisParameters": {"PartitionKey": request.text("PartitionKey")}}
        return Unwrapped(request.blob("Data"), "/Data", parameters)


def _partition_key(request_input: RequestInput) -> str:
    given = request_input.parameters.get("KinesisParameters", {})
    if path := given.get("PartitionKeyPath"):
        # EventBridge takes the value's JSON, so a string keeps its quotes.
        return json_path.json_at(request_input.event_for(path), path) or "{}"
    # The event's id only spreads records over shards, which the token does as well.
    return given.get("PartitionKey") or text_at(request_input.event, "id") or request_input.token
