"""An event bus, in any account and region. The event arrives with a new id."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from redrive.aws.delivery.targets.base import MIB, RequestBody, RequestInput, Result, Target, results_in_order
from redrive.core.delivery.request import Accepted, Unsendable
from redrive.core.origins.scheduler_request import SchedulerRequest, Unwrapped
from redrive.core.target_types import TargetType
from redrive.core.util import exact_json, units

if TYPE_CHECKING:
    from types_boto3_events import EventBridgeClient

_TIME_BYTES = 14  # What PutEvents counts for an entry's time.


class EventBusTarget(Target):
    """Sends letters to an event bus with PutEvents."""

    target_type = TargetType.BUS
    service = "events"
    client: "EventBridgeClient"
    max_bytes, batch_bytes = MIB - 1, 1_000_000
    batch_size = 10

    def check(self) -> None:
        # PutEvents to a bus that does not exist reports success, and drops the event.
        self.client.describe_event_bus(Name=str(self.arn))

    def build_request(self, request_input: RequestInput) -> RequestBody:
        entry = _entry(request_input)
        resources = entry["Resources"]
        texts = [entry["Source"], entry["DetailType"], entry["Detail"], *resources]
        if not (isinstance(resources, list) and all(isinstance(text, str) for text in texts)):
            raise Unsendable("the event's source, detail-type or resources are not text")
        if entry["Source"].startswith("aws."):
            raise Unsendable("only AWS may put an event with an aws.* source; redirect it to a consumer")
        event = request_input.event
        time = units.instant(event["time"]) if event else request_input.parsed.time
        if time is not None:
            entry["Time"] = datetime.fromtimestamp(time, UTC)
        if trace := request_input.parsed.trace:
            entry["TraceHeader"] = trace
        size = _TIME_BYTES + sum(len(text.encode()) for text in texts)
        return RequestBody({**entry, "EventBusName": str(self.arn)}, size)

    def send(self, bodies: Sequence[Any]) -> list[Result]:
        reply = self.client.put_events(Entries=list(bodies))
        return results_in_order(reply["Entries"], len(bodies), _accepted_as)

    def exists(self, caller_account: str) -> bool | None:
        return self.probe(caller_account, lambda: self.client.describe_event_bus(Name=str(self.arn)))

    @staticmethod
    def unwrap(request: SchedulerRequest) -> Unwrapped:
        request.allow_only("Entries")
        entry = request.single_entry("Entries")
        entry.allow_only("EventBusName", "Source", "DetailType", "Resources", "Time", "Detail")
        envelope = {
            "Source": entry.text("Source"),
            "DetailType": entry.text("DetailType"),
            "Resources": entry.value("Resources", []),
        }
        return Unwrapped(entry.text("Detail"), "/Entries/0/Detail", {"EventBridgeParameters": envelope})


def _entry(request_input: RequestInput) -> dict[str, Any]:
    payload = request_input.parsed.payload
    if envelope := request_input.parameters.get("EventBridgeParameters"):
        return {**envelope, "Detail": payload}  # A schedule's payload is the detail alone.
    if (event := request_input.event) is None:
        raise Unsendable("a bus takes only whole events, and this payload is not one")
    return {
        "Source": event["source"],
        "DetailType": event["detail-type"],
        "Resources": event.get("resources", []),
        "Detail": exact_json.member(payload, "detail"),
    }


def _accepted_as(entry: Mapping[str, Any]) -> Accepted:
    return Accepted(f"as event {entry['EventId']}")
