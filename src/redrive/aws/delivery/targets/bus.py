"""An event bus, in any account and region. The event arrives with a new id."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from redrive.aws.delivery.targets.base import MIB, RequestBody, RequestInput, Result, Target, results_in_order
from redrive.core.delivery.request import Accepted, Unsendable
from redrive.core.util import exact_json, units

_TIME_BYTES = 14


class Bus(Target):
    service = "events"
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
        time = (
            units.instant(request_input.event["time"]) if request_input.event else request_input.parsed.time
        )
        if time is not None:
            entry["Time"] = datetime.fromtimestamp(time, UTC)
        size = _TIME_BYTES + sum(len(text.encode()) for text in texts)
        return RequestBody({**entry, "EventBusName": str(self.arn)}, size)

    def send(self, requests: Sequence[Any]) -> list[Result]:
        reply = self.client.put_events(Entries=list(requests))
        return results_in_order(reply["Entries"], len(requests), _receipt)


def _entry(request_input: RequestInput) -> dict[str, Any]:
    payload = request_input.parsed.payload
    if heading := request_input.parameters.get("EventBridgeParameters"):
        return {**heading, "Detail": payload}  # A schedule's payload is the detail alone.
    if (event := request_input.event) is None:
        raise Unsendable("a bus takes only whole events, and this payload is not one")
    return {
        "Source": event["source"],
        "DetailType": event["detail-type"],
        "Resources": event.get("resources", []),
        "Detail": exact_json.member(payload, "detail"),
    }


def _receipt(entry: Mapping[str, Any]) -> Accepted:
    return Accepted(f"as event {entry['EventId']}")
