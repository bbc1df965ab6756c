"""Any SQS queue, reached with the operator's own credentials."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Final, NamedTuple, cast

from botocore.exceptions import ClientError

from redrive.aws.clients import Clients
from redrive.aws.errors import code_of, date_of, if_missing
from redrive.aws.ledger.throttling import retry_delays
from redrive.aws.transport.compiled.direct import CompiledClient
from redrive.core import arn as arns
from redrive.core.errors import InputError, RedriveError
from redrive.core.letters.failure import Failure
from redrive.core.letters.message import Message
from redrive.core.util import exact_json
from redrive.flows.drain.in_flight import QueueCounts, QueueTime
from redrive.flows.ports import Clock

if TYPE_CHECKING:
    from types_boto3_sqs.literals import QueueAttributeFilterType, QueueAttributeNameType
    from types_boto3_sqs.type_defs import (
        ChangeMessageVisibilityBatchRequestEntryTypeDef,
        DeleteMessageBatchRequestEntryTypeDef,
        ReceiveMessageRequestTypeDef,
    )

_URL = re.compile(r"https?://(?P<host>[^/]+)/(?:.*/)?(?P<account>\d{12})/(?P<name>[\w.-]+)/?")
_REGION = re.compile(r"(?:^|\.)([a-z]{2,4}(?:-[a-z]+)+-\d)\.")
_VISIBLE: Final = "ApproximateNumberOfMessages"
_HIDDEN: Final = "ApproximateNumberOfMessagesNotVisible"
_LONG_POLL = 1  # Any long poll asks every SQS server; a short one can miss messages.


class QueueAddress(NamedTuple):
    """The parts of a queue's ARN, URL or name. One that it does not give is empty."""

    region: str
    account: str
    name: str

    def matches(self, queue: arns.Arn) -> bool:
        return (
            self.name == queue.resource
            and self.account in ("", queue.account)
            and self.region in ("", queue.region)
        )


def parse_queue_address(queue: str) -> QueueAddress:
    queue = queue.strip()
    if (arn := arns.parse(queue)) and arn.service == "sqs":
        return QueueAddress(arn.region, arn.account, arn.resource)
    if url := _URL.fullmatch(queue):
        region = _REGION.search(url["host"])
        return QueueAddress(region[1] if region else "", url["account"], url["name"])
    if re.fullmatch(r"[\w-]{1,80}(\.fifo)?", queue, re.ASCII):
        return QueueAddress("", "", queue)
    raise InputError(f"{queue!r} is not the name, URL or ARN of an SQS queue.")


class SqsDlq:
    """The SQS calls of peek and drain on one queue, and its attributes as they were at the start."""

    def __init__(self, clients: Clients, queue: str, clock: Clock | None = None) -> None:
        self._clock = clock or Clock()
        region, account, name = parse_queue_address(queue)
        self.sqs = clients("sqs", region)
        owner = {"QueueOwnerAWSAccountId": account} if account else {}
        absent = InputError(
            f"No queue named {name!r} is in {self.sqs.meta.region_name}, or you may not see it. "
            "Check the name, --region and --profile."
        )
        with if_missing(absent):
            reply = self.sqs.get_queue_url(QueueName=name, **owner)
        self.url: str = reply["QueueUrl"]
        date = date_of(reply["ResponseMetadata"]["HTTPHeaders"].get("date", ""))
        self.time = QueueTime.from_reply(date, self._clock.now())
        attributes = self._attributes("All")
        self.arn: str = attributes["QueueArn"]
        self.first_counts = QueueCounts(int(attributes[_VISIBLE]), int(attributes[_HIDDEN]))
        self.retention = int(attributes["MessageRetentionPeriod"])
        self.redrive_policy: dict[str, Any] | None = exact_json.parse_or_none(
            attributes.get("RedrivePolicy", "")
        )

    def counts(self) -> QueueCounts:
        attributes = self._attributes(_VISIBLE, _HIDDEN)
        return QueueCounts(int(attributes[_VISIBLE]), int(attributes[_HIDDEN]))

    def receive(self, visibility: int) -> list[tuple[Message, str]]:
        try:
            reply = self.sqs.receive_message(**self._receive_parameters(visibility, _LONG_POLL))
        except ClientError as error:
            if code_of(error) != "OverLimit":
                raise
            self._clock.sleep(_LONG_POLL)
            return []
        return self._messages_in(reply)

    def receive_together(self, visibility: int, calls: int) -> list[tuple[Message, str]]:
        # A long poll that found nothing would keep the messages of the others waiting.
        replies = self._call_together("ReceiveMessage", [self._receive_parameters(visibility, 0)] * calls)
        return [each for reply in replies for each in self._messages_in(reply)]

    def delete_together(self, batches: Sequence[Sequence[str]]) -> set[str]:
        calls = [{"QueueUrl": self.url, "Entries": _delete_entries(handles)} for handles in batches]
        replies = self._call_together("DeleteMessageBatch", calls)
        return {
            handles[int(entry["Id"])]
            for handles, reply in zip(batches, replies, strict=True)
            for entry in reply.get("Successful", ())
        }

    def delete(self, handles: Sequence[str]) -> None:
        entries = _delete_entries(handles)
        for delay in retry_delays():
            if delay:
                self._clock.sleep(delay)
            failed = self.sqs.delete_message_batch(QueueUrl=self.url, Entries=entries).get("Failed")
            if not failed:
                return
            entries = [entry for entry in entries if any(each["Id"] == entry["Id"] for each in failed)]
            if any(each.get("SenderFault") for each in failed):
                break
        raise RedriveError(
            f"SQS would not delete a message ({failed[0].get('Code')}). Run the command again."
        )

    def change_visibility(self, handles: Sequence[str], seconds: int) -> dict[str, str]:
        entries: list[ChangeMessageVisibilityBatchRequestEntryTypeDef] = [
            {"Id": str(n), "ReceiptHandle": each, "VisibilityTimeout": seconds}
            for n, each in enumerate(handles)
        ]
        reply = self.sqs.change_message_visibility_batch(QueueUrl=self.url, Entries=entries)
        return {handles[int(each["Id"])]: each["Code"] for each in reply.get("Failed", ())}

    def _attributes(self, *names: "QueueAttributeFilterType") -> dict["QueueAttributeNameType", str]:
        return self.sqs.get_queue_attributes(QueueUrl=self.url, AttributeNames=list(names))["Attributes"]

    def _receive_parameters(self, visibility: int, wait: int) -> "ReceiveMessageRequestTypeDef":
        return {
            "QueueUrl": self.url,
            "MaxNumberOfMessages": 10,
            "WaitTimeSeconds": wait,
            "VisibilityTimeout": visibility,
            "MessageAttributeNames": ["All"],
            "MessageSystemAttributeNames": ["All"],
        }

    def _messages_in(self, reply: Mapping[str, Any]) -> list[tuple[Message, str]]:
        return [(self._message(each), each["ReceiptHandle"]) for each in reply.get("Messages", ())]

    def _message(self, record: Mapping[str, Any]) -> Message:
        attributes, system = record.get("MessageAttributes"), record.get("Attributes") or {}
        return Message.from_wire_fields(record["MessageId"], self.arn, record["Body"], attributes, system)

    def _call_together(self, operation: str, calls: Sequence[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
        """A call that fails has an empty reply."""
        replies = cast(CompiledClient, self.sqs).call_together(operation, calls)
        return ({} if isinstance(reply, Failure) else reply for reply in replies)


def _delete_entries(handles: Sequence[str]) -> "list[DeleteMessageBatchRequestEntryTypeDef]":
    return [{"Id": str(n), "ReceiptHandle": handle} for n, handle in enumerate(handles)]
