"""A queue, whose redrive policy moves the messages that its consumer keeps failing."""

from typing import ClassVar

from aws_cdk import aws_sqs as sqs

from redrive.cdk import tokens
from redrive.cdk.protect import dlq_queue
from redrive.cdk.protect.destinations import Destinations
from redrive.cdk.protect.dlq import Dlq
from redrive.cdk.protect.properties import Properties
from redrive.cdk.protect.protections.base import Protection
from redrive.core.errors import InputError

# The least that Lambda advises, since a throttled receive counts too.
_DEFAULT_RECEIVES = 5


class QueueProtection(Protection):
    """Names the DLQ in a queue's redrive policy."""

    noun, service, resource_class = "queue", "SQS", sqs.CfnQueue
    takes: ClassVar = {"max_receive_count": range(1, 1001)}

    @property
    def fifo(self) -> bool:
        return dlq_queue.is_fifo(self.arn)

    def begin(self, dlq: Dlq) -> None:
        self.require_own_account(dlq)
        if tokens.refers_to(dlq.queue.queue_arn, self.resource):
            raise InputError(
                f"{dlq.queue.node.path} cannot be its own dead-letter queue. Protect the sources that "
                "write to it instead."
            )

    def outline(self) -> list[str]:
        return [Properties(self.resource).text("RedrivePolicy", "deadLetterTargetArn")]

    def finish(self, dlq: Dlq, destinations: Destinations) -> None:
        properties, count_path = Properties(self.resource), ("RedrivePolicy", "maxReceiveCount")
        if self.point(properties, dlq, ("RedrivePolicy", "deadLetterTargetArn")):
            count = self.options.get("max_receive_count") or properties.get(*count_path)
            properties.set(count_path, count or _DEFAULT_RECEIVES)
            dlq.delivery_role.allow_target(self.arn)
