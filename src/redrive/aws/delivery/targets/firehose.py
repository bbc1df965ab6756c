"""A Firehose stream."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from botocore.exceptions import ClientError

from redrive.aws.delivery.targets.base import KIB, RequestBody, RequestInput, Result, Target, results_in_order
from redrive.aws.errors import failure_of
from redrive.core.letters.enums import Cause
from redrive.core.letters.failure import Failure


class DeliveryStream(Target):
    service = "firehose"
    max_bytes, batch_bytes = 1000 * KIB, 4_000_000
    batch_size = 500

    def build_request(self, request_input: RequestInput) -> RequestBody:
        data = request_input.parsed.payload.encode()
        return RequestBody({"Data": data}, len(data))

    def send(self, requests: Sequence[Any]) -> list[Result]:
        try:
            reply = self.client.put_record_batch(DeliveryStreamName=self.arn.name, Records=list(requests))
        except ClientError as error:
            return [_as_meant(failure_of(error))] * len(requests)
        return [_as_meant(each) for each in results_in_order(reply["RequestResponses"], len(requests))]


def _as_meant(result: Result) -> Result:
    """Firehose says that it is unavailable when a stream is over its throughput."""
    if isinstance(result, Failure) and result.code == "ServiceUnavailableException":
        return replace(result, cause=Cause.THROTTLED)
    return result
