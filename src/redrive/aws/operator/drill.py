"""The drill's bus and queues, as an operator reaches them."""

from typing import TYPE_CHECKING, Final

from redrive.aws.delivery.targets.sqs import queue_url
from redrive.aws.errors import if_missing
from redrive.aws.operator.deployment import Deployment
from redrive.core import arn as arns
from redrive.core.deployment import drills
from redrive.core.errors import RedriveError

if TYPE_CHECKING:
    from types_boto3_events.type_defs import PutEventsRequestEntryTypeDef

_DEPTHS: Final = ("ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible")


class AwsDrillResources:
    """The drill's calls to AWS: it puts an event on the drill's bus, and reads the drill's queues."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment, self._sqs = deployment, deployment.clients("sqs")
        names, caller = drills.DrillNames(deployment.names), arns.of(deployment.caller)
        self._bus = names.bus
        self.dlq, self.target, self.witness = (
            str(arns.Arn(caller.partition, "sqs", deployment.region, caller.account, name))
            for name in (names.dlq, names.target, names.witness)
        )
        self._check_deployed()

    def publish(self) -> str:
        entry: PutEventsRequestEntryTypeDef = {
            "EventBusName": self._bus,
            "Source": drills.SOURCE,
            "DetailType": drills.DETAIL_TYPE,
            "Detail": '{"greeting":"Grüße, 世界"}',  # Text that a wrong encoding would change.
        }
        (result,) = self._deployment.clients("events").put_events(Entries=[entry])["Entries"]
        if code := result.get("ErrorCode"):
            raise RedriveError(f"EventBridge refused the drill's event ({code}). Try again shortly.")
        return result["EventId"]

    def take(self, queue: str, event: str) -> str | None:
        url = self._url(queue)
        # A long poll, since a short one asks only some of SQS's servers.
        while batch := self._sqs.receive_message(QueueUrl=url, WaitTimeSeconds=1).get("Messages"):
            self._sqs.delete_message(QueueUrl=url, ReceiptHandle=batch[0]["ReceiptHandle"])
            if event in batch[0]["Body"]:
                return batch[0]["Body"]
        return None

    def unread(self) -> int:
        reply = self._sqs.get_queue_attributes(QueueUrl=self._url(self.dlq), AttributeNames=_DEPTHS)
        return sum(int(reply["Attributes"][name]) for name in _DEPTHS)

    def _check_deployed(self) -> None:
        # PutEvents accepts an event for a bus that does not exist.
        absent = RedriveError(
            f"{self.dlq} does not exist, or you may not use it. Check --region, --profile and "
            "--deployment, and that you have the operator policy."
        )
        with if_missing(absent):
            self.unread()

    def _url(self, queue: str) -> str:
        return queue_url(self._sqs, arns.of(queue))
