"""Reads what arrived in the emulator's queues."""

from dataclasses import dataclass
from typing import Any, Self

from redrive.core import arn as arns
from redrive.local.waiting import until


@dataclass(frozen=True)
class LocalQueue:
    """An SQS queue of the emulator."""

    sqs: Any
    url: str

    @classmethod
    def from_arn(cls, sqs: Any, arn: str) -> Self:
        return cls(sqs, sqs.get_queue_url(QueueName=arns.of(arn).name)["QueueUrl"])

    def drain(self) -> list[str]:
        """Remove and return every body that is there now."""
        bodies = []
        while batch := self.sqs.receive_message(QueueUrl=self.url, MaxNumberOfMessages=10).get("Messages"):
            entries = [{"Id": str(n), "ReceiptHandle": each["ReceiptHandle"]} for n, each in enumerate(batch)]
            self.sqs.delete_message_batch(QueueUrl=self.url, Entries=entries)
            bodies += [each["Body"] for each in batch]
        return bodies

    def take(self, count: int) -> list[str]:
        """Wait for `count` bodies. A surplus is returned too, so that the caller sees duplicates."""
        bodies: list[str] = []

        def enough() -> bool:
            bodies.extend(self.drain())
            return len(bodies) >= count

        until(enough, f"{count} message(s) in {self.url}")
        return bodies
