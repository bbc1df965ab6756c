"""A Kinesis data stream."""

from collections.abc import Sequence
from typing import Any

from redrive.aws.delivery.targets.base import MIB, RequestBody, RequestInput, Result, Target, results_in_order
from redrive.core.delivery.request import Unsendable
from redrive.core.util.exact_json import text_at

_LONGEST_KEY = 256


class Stream(Target):
    service = "kinesis"
    # A call may carry 10 MiB, but all of it could be for one shard, which takes 1 MiB a second.
    max_bytes, batch_bytes = 10 * MIB, MIB
    batch_size = 500

    def build_request(self, request_input: RequestInput) -> RequestBody:
        data, key = request_input.parsed.payload.encode(), _partition_key(request_input)
        if not 0 < len(key) <= _LONGEST_KEY:
            raise Unsendable(f"its partition key is empty, or over {_LONGEST_KEY} characters")
        return RequestBody({"Data": data, "PartitionKey": key}, len(data) + len(key.encode()))

    def send(self, requests: Sequence[Any]) -> list[Result]:
        reply = self.client.put_records(StreamARN=str(self.arn), Records=list(requests))
        return results_in_order(reply["Records"], len(requests))


def _partition_key(request_input: RequestInput) -> str:
    given = request_input.parameters.get("KinesisParameters", {})
    if "PartitionKeyPath" in given:
        return request_input.at(given["PartitionKeyPath"])
    # The event's id only spreads records over shards, which the token does as well.
    return given.get("PartitionKey") or text_at(request_input.event, "id") or request_input.token
