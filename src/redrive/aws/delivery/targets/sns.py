"""An SNS topic, standard or FIFO."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from redrive.aws.delivery.targets import messages
from redrive.aws.delivery.targets.base import (
    KIB,
    MIB,
    RequestBody,
    RequestInput,
    Result,
    Target,
    numbered,
    results_by_id,
)
from redrive.aws.transport import tracing
from redrive.core.origins.scheduler_request import SchedulerRequest, Unwrapped
from redrive.core.target_types import TargetType

if TYPE_CHECKING:
    from types_boto3_sns import SNSClient


class _Entry(NamedTuple):
    """One message of a batch."""

    fields: dict[str, Any]
    trace: str


class SnsTarget(Target):
    """Sends letters to a topic with PublishBatch."""

    target_type = TargetType.SNS
    service = "sns"
    client: "SNSClient"
    # A topic takes 256 KiB unless its owner has raised that, so a larger letter is sent alone.
    max_bytes, batch_bytes = MIB, 256 * KIB
    batch_size = 10

    def build_request(self, request_input: RequestInput) -> RequestBody:
        request, trace = (
            messages.build_request(request_input, self.arn, "Message"),
            request_input.parsed.trace,
        )
        # A call has one trace for all its entries. One that nobody records is not worth a call of its own.
        return replace(request, body=_Entry(request.body, "" if "Sampled=0" in trace.split(";") else trace))

    def batch_key(self, body: Any) -> Hashable:
        return str(body.trace)

    def send(self, bodies: Sequence[Any]) -> list[Result]:
        entries = numbered(each.fields for each in bodies)
        with tracing.passing_on(bodies[0].trace):
            reply = self.client.publish_batch(TopicArn=str(self.arn), PublishBatchRequestEntries=entries)
        return results_by_id(reply, len(bodies))

    def exists(self, caller_account: str) -> bool | None:
        return self.probe(caller_account, lambda: self.client.get_topic_attributes(TopicArn=str(self.arn)))

    @staticmethod
    def unwrap(request: SchedulerRequest) -> Unwrapped:
        request.allow_only("TopicArn", "TargetArn", "Message")
        return Unwrapped(request.text("Message"), "/Message")
