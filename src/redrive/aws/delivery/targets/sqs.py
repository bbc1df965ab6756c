"""An SQS queue, standard or FIFO."""

from collections.abc import Sequence
from typing import Any

from redrive.aws.clients import Client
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


def queue_url(client: Client, arn: Arn) -> str:
    return f"{client.meta.endpoint_url.rstrip('/')}/{arn.account}/{arn.resource}"


class Queue(Target):
    service = "sqs"
    max_bytes = batch_bytes = MIB
    batch_size = 10

    def build_request(self, request_input: RequestInput) -> RequestBody:
        return messages.build_request(request_input, self.arn, "MessageBody")

    def send(self, requests: Sequence[Any]) -> list[Result]:
        url = queue_url(self.client, self.arn)
        return results_by_id(
            self.client.send_message_batch(QueueUrl=url, Entries=numbered(requests)), len(requests)
        )

    def depth(self) -> int:
        name = "ApproximateNumberOfMessages"
        reply = self.client.get_queue_attributes(
            QueueUrl=queue_url(self.client, self.arn), AttributeNames=[name]
        )
        return int(reply["Attributes"][name])
