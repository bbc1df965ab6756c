"""Takes the payload out of the API request that Scheduler built.

A request is used only if every field in it is understood. The address in it is ignored.
"""

import base64
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from redrive.core.delivery.request import Unsendable
from redrive.core.origins import ParsedLetter
from redrive.core.target_types import target_type_of
from redrive.core.util import exact_json

_UNKNOWN_SHAPE = "Scheduler's request is not in a shape that Redrive knows; make the call yourself"


class Call(NamedTuple):
    payload: str
    parameters: Mapping[str, Any] = {}  # As a schedule's target names them.
    group: str = ""


def unwrap(parsed: ParsedLetter, live_input: str | None) -> Call:
    """`live_input` is the Input of the schedule, if it still exists."""
    if (read := _READERS.get(target_type_of(parsed.target).name)) is None:
        raise Unsendable(_UNKNOWN_SHAPE)
    return read(parsed.document, live_input)


def _only(request: Any, *names: str) -> dict[str, Any]:
    if not isinstance(request, dict) or request.keys() - names:
        raise Unsendable(_UNKNOWN_SHAPE)
    return request


def _text(request: dict[str, Any], name: str, default: str | None = None) -> str:
    if not isinstance(value := request.get(name, default), str):
        raise Unsendable(_UNKNOWN_SHAPE)
    return value


def _bytes(written: str, live_input: str | None) -> str:
    """AWS does not say whether it writes a binary field in base64, so the evidence must leave one reading."""
    candidates = [written]
    with suppress(ValueError):
        candidates.append(base64.b64decode(written, validate=True).decode())
    if live_input is not None and live_input in candidates:
        return live_input
    if len(sound := [each for each in candidates if exact_json.parse_or_none(each) is not None]) != 1:
        raise Unsendable("nothing shows whether Scheduler wrote the payload in base64; send it yourself")
    return sound[0]


def _queue(request: Any, _: str | None) -> Call:
    _only(request, "QueueUrl", "MessageBody", "MessageGroupId")
    return Call(_text(request, "MessageBody"), group=_text(request, "MessageGroupId", ""))


def _topic(request: Any, _: str | None) -> Call:
    return Call(_text(_only(request, "TopicArn", "TargetArn", "Message"), "Message"))


def _state_machine(request: Any, _: str | None) -> Call:
    return Call(_text(_only(request, "StateMachineArn", "Name", "Input"), "Input", "{}"))


def _function(request: Any, live_input: str | None) -> Call:
    _only(request, "FunctionName", "InvocationType", "Payload")
    return Call(_bytes(_text(request, "Payload"), live_input))


def _stream(request: Any, live_input: str | None) -> Call:
    _only(request, "StreamName", "StreamARN", "PartitionKey", "Data")
    parameters = {"KinesisParameters": {"PartitionKey": _text(request, "PartitionKey")}}
    return Call(_bytes(_text(request, "Data"), live_input), parameters)


def _firehose(request: Any, live_input: str | None) -> Call:
    record = _only(_only(request, "DeliveryStreamName", "Record").get("Record"), "Data")
    return Call(_bytes(_text(record, "Data"), live_input))


def _bus(request: Any, _: str | None) -> Call:
    entries = _only(request, "Entries").get("Entries")
    if not isinstance(entries, list) or len(entries) != 1:
        raise Unsendable(_UNKNOWN_SHAPE)
    entry = _only(entries[0], "EventBusName", "Source", "DetailType", "Resources", "Time", "Detail")
    heading = {name: _text(entry, name) for name in ("Source", "DetailType")}
    parameters = {"EventBridgeParameters": heading | {"Resources": entry.get("Resources", [])}}
    return Call(_text(entry, "Detail"), parameters)


def _start(*names: str) -> Callable[[Any, str | None], Call]:
    """A request that starts work by name, and overrides nothing."""

    def read(request: Any, _: str | None) -> Call:
        _only(request, *names)
        return Call("{}", {"Input": "{}"})

    return read


# By the names in core.kinds.
_READERS: dict[str, Callable[[Any, str | None], Call]] = {
    "sqs": _queue,
    "sns": _topic,
    "states": _state_machine,
    "lambda": _function,
    "kinesis": _stream,
    "firehose": _firehose,
    "bus": _bus,
    "codebuild": _start("ProjectName", "IdempotencyToken"),
    "codepipeline": _start("Name", "ClientRequestToken"),
}
