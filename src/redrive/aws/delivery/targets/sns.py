"""An SNS topic, standard or FIFO."""

from collections.abc import Sequence
from typing import Any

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


class Topic(Target):
    service = "sns"
    # A topic takes 256 KiB unless its owner has raised that, so a larger letter travels alone.
    max_bytes, batch_bytes = MIB, 256 * KIB
    batch_size = 10

    def build_request(self, request_input: RequestInput) -> RequestBody:
        return messages.build_request(request_input, self.arn, "Message")

    def send(self, requests: Sequence[Any]) -> list[Result]:
        entries = numbered(requests)
        reply = self.client.publish_batch(TopicArn=str(self.arn), PublishBatchRequestEntries=entries)
        return results_by_id(reply, len(requests))
