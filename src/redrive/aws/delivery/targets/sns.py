"""An SNS topic, standard or FIFO."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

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
from redrive.core.origins.scheduler_request import SchedulerRequest, Unwrapped
from redrive.core.target_types import TargetType

if TYPE_CHECKING:
    from types_boto3_sns import SNSClient


class SnsTarget(Target):
    """Sends letters to a topic with PublishBatch."""

    target_type = TargetType.SNS
    service = "sns"
    client: "SNSClient"
    # A topic takes 256 KiB unless its owner has raised that, so a larger letter is sent alone.
    max_bytes, batch_bytes = MIB, 256 * KIB
    batch_size = 10

    def build_request(self, request_input: RequestInput) -> RequestBody:
        return messages.build_request(request_input, self.arn, "Message")

    def send(self, bodies: Sequence[Any]) -> list[Result]:
        entries = numbered(bodies)
        reply = self.client.publish_batch(TopicArn=str(self.arn), PublishBatchRequestEntries=entries)
        return results_by_id(reply, len(bodies))

    def exists(self, caller_account: str) -> bool | None:
        return self.probe(caller_account, lambda: self.client.get_topic_attributes(TopicArn=str(self.arn)))

    @staticmethod
    def unwrap(request: SchedulerRequest) -> Unwrapped:
        request.allow_only("TopicArn", "TargetArn", "Message")
        return Unwrapped(request.text("Message"))
