"""An SQS queue, standard or FIFO."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Final, cast

from redrive.aws.delivery.targets import messages
from redrive.aws.delivery.targets.base import (
    MIB,
    RequestBody,
    RequestInput,
    Result,
    Target,
    numbered,
    results_by_id,
)
from redrive.core.arn import Arn
from redrive.core.letters.failure import Failure
from redrive.core.origins.scheduler_request import SchedulerRequest, Unwrapped
from redrive.core.target_types import TargetType

if TYPE_CHECKING:
    from types_boto3_sqs import SQSClient

    from redrive.aws.transport.compiled.direct import CompiledClient


def queue_url(client: "SQSClient", arn: Arn) -> str:
    return f"{client.meta.endpoint_url.rstrip('/')}/{arn.account}/{arn.resource}"


class SqsTarget(Target):
    """Sends letters to a queue with SendMessageBatch."""

    target_type = TargetType.SQS
    service = "sqs"
    client: "SQSClient"
    max_bytes = batch_bytes = MIB
    batch_size = 10
    can_send_together = True

    def build_request(self, request_input: RequestInput) -> RequestBody:
        request = messages.build_request(request_input, self.arn, "MessageBody")
        if trace := request_input.parsed.trace:
            attribute = {"DataType": "String", "StringValue": trace}
            request.body["MessageSystemAttributes"] = {"AWSTraceHeader": attribute}
        return request

    def send(self, bodies: Sequence[Any]) -> list[Result]:
        url = queue_url(self.client, self.arn)
        reply = self.client.send_message_batch(QueueUrl=url, Entries=numbered(bodies))
        return results_by_id(reply, len(bodies))

    def send_together(self, batches: Sequence[Sequence[Any]]) -> list[list[Result] | Failure]:
        url = queue_url(self.client, self.arn)
        calls = [{"QueueUrl": url, "Entries": numbered(bodies)} for bodies in batches]
        replies = cast("CompiledClient", self.client).call_together("SendMessageBatch", calls)
        return [
            reply if isinstance(reply, Failure) else results_by_id(reply, len(bodies))
            for bodies, reply in zip(batches, replies, strict=True)
        ]

    def exists(self, caller_account: str) -> bool | None:
        name = self.arn.resource
        found = self.probe(
            caller_account,
            lambda: self.client.get_queue_url(QueueName=name, QueueOwnerAWSAccountId=self.arn.account),
        )
        if found is not False:
            return found
        # SQS calls a queue missing when it is only forbidden, but still lists it.
        urls = self.client.list_queues(QueueNamePrefix=name).get("QueueUrls", ())
        return any(url.endswith(f"/{name}") for url in urls)

    @staticmethod
    def unwrap(request: SchedulerRequest) -> Unwrapped:
        request.allow_only("QueueUrl", "MessageBody", "MessageGroupId")
        return Unwrapped(
            request.text("MessageBody"), "/MessageBody", group=request.text("MessageGroupId", "")
        )

    def depth(self) -> int:
        """How many messages are waiting in the queue."""
        name: Final = "ApproximateNumberOfMessages"
        reply = self.client.get_queue_attributes(
            QueueUrl=queue_url(self.client, self.arn), AttributeNames=[name]
        )
        return int(reply["Attributes"][name])
