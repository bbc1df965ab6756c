"""A Firehose stream."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError

from redrive.aws.delivery.targets.base import KIB, RequestBody, RequestInput, Result, Target, results_in_order
from redrive.aws.errors import failure_of
from redrive.core.letters.enums import Cause
from redrive.core.letters.failure import Failure
from redrive.core.origins.scheduler_request import SchedulerRequest, Unwrapped
from redrive.core.target_types import TargetType

if TYPE_CHECKING:
    from types_boto3_firehose import FirehoseClient


class FirehoseTarget(Target):
    """Sends letters to a Firehose stream with PutRecordBatch."""

    target_type = TargetType.FIREHOSE
    service = "firehose"
    client: "FirehoseClient"
    max_bytes, batch_bytes = 1000 * KIB, 4_000_000
    batch_size = 500

    def build_request(self, request_input: RequestInput) -> RequestBody:
        data = request_input.parsed.payload.encode()
        return RequestBody({"Data": data}, len(data))

    def send(self, bodies: Sequence[Any]) -> list[Result]:
        try:
            reply = self.client.put_record_batch(DeliveryStreamName=self.arn.name, Records=list(bodies))
        except ClientError as error:
            if (failure := failure_of(error)).cause is Cause.REJECTED:
                raise  # So that the batch is split, since one record may be to blame.
            return [_reclassified(failure)] * len(bodies)
        return [_reclassified(each) for each in results_in_order(reply["RequestResponses"], len(bodies))]

    def exists(self, caller_account: str) -> bool | None:
        return self.probe(
            caller_account, lambda: self.client.describe_delivery_stream(DeliveryStreamName=self.arn.name)
        )

    @staticmethod
    def unwrap(request: SchedulerRequest) -> Unwrapped:
        request.allow_only("DeliveryStreamName", "Record")
        record = request.nested("Record")
        record.allow_only("Data")
        return Unwrapped(record.blob("Data"), "/Record/Data")


def _reclassified(result: Result) -> Result:
    """Firehose says that it is unavailable when a stream is over its throughput."""
    if isinstance(result, Failure) and result.code == "ServiceUnavailableException":
        return replace(result, cause=Cause.THROTTLED)
    return result
