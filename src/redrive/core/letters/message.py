"""An SQS message, whole, as it lay in its DLQ."""

import base64
import json
import re
from collections.abc import Mapping
from dataclasses import field, replace
from functools import lru_cache
from typing import Any, NamedTuple

from redrive.core.util import exact_json
from redrive.core.util.values import LONGEST_REMEMBERED, immutable

_TRACE_PART = re.compile(r"Root=1-[0-9a-f]{8}-[0-9a-f]{24}|Parent=[0-9a-f]{16}|Sampled=[01]")

MAX_BYTES = 1 << 20
MAX_ATTRIBUTES = 10

# Sending a message to another queue loses these, so they travel in an attribute of ours.
_CARRIER = "Redrive.System"
_CARRIED = ("SentTimestamp", "DeadLetterQueueSourceArn", "MessageGroupId", "SequenceNumber")


class Attribute(NamedTuple):
    """An SQS message attribute."""

    type: str
    value: str  # Base64 when the type is Binary.


@immutable
class Message:
    """An SQS message. `attributes` are its sender's, and `system` are those that SQS set."""

    id: str
    queue: str
    body: str
    attributes: Mapping[str, Attribute] = field(default_factory=dict)
    system: Mapping[str, str] = field(default_factory=dict)
    size: int = field(init=False, compare=False)  # Of the body, in bytes.
    sent_at: float | None = field(init=False, compare=False)

    def __post_init__(self) -> None:
        stamp = self.system.get("SentTimestamp", "")
        self.sent_at = int(stamp) / 1000 if is_count(stamp) else None  # type: ignore[misc]
        self.size = size_of(self.body)  # type: ignore[misc]

    @classmethod
    def from_wire(cls, record: Mapping[str, Any], queue: str = "") -> "Message":
        """Read a message as ReceiveMessage gives it, or as Lambda does, which differs in letter case."""
        fields = _lowered(record)
        return cls.from_wire_fields(
            str(fields.get("messageid") or ""),
            str(fields.get("eventsourcearn") or queue),
            str(fields.get("body") or ""),
            fields.get("messageattributes"),
            {name: str(value) for name, value in _items(fields.get("attributes"))},
        )

    @classmethod
    def from_wire_fields(
        cls, id_: str, queue: str, body: str, message_attributes: object, system: dict[str, str]
    ) -> "Message":
        attributes = _attributes(message_attributes)
        # A producer can set our attribute too. If SQS itself moved the message here, it was the producer.
        if _CARRIER in attributes and "DeadLetterQueueSourceArn" not in system:
            system = _with_carried(system, attributes.pop(_CARRIER))
        return cls(id_, queue, body, attributes, system)

    def to_wire(self) -> dict[str, Any]:
        return {
            "MessageId": self.id,
            "EventSourceARN": self.queue,
            "Body": self.body,
            "Attributes": dict(self.system),
            "MessageAttributes": {
                name: {
                    "DataType": type_,
                    "BinaryValue" if type_.startswith("Binary") else "StringValue": value,
                }
                for name, (type_, value) in self.attributes.items()
            },
        }

    def forwarded(self) -> "Message":
        """As it should be sent to another queue, from which `from_wire` will read the same letter."""
        carried = json.dumps({name: self.system[name] for name in _CARRIED if name in self.system})
        return replace(self, attributes={**self.attributes, _CARRIER: Attribute("String", carried)})

    def get(self, name: str) -> str:
        attribute = self.attributes.get(name)
        return attribute.value if attribute else ""

    @property
    def trace(self) -> str:
        """Its X-Ray trace header. `Lineage` is left out, or Lambda could take a redelivery for a loop."""
        if not (header := self.system.get("AWSTraceHeader")):
            return ""
        kept = [part for part in header.replace(" ", "").split(";") if _TRACE_PART.fullmatch(part)]
        return ";".join(kept[:3]) if any(part.startswith("Root=") for part in kept[:3]) else ""

    @property
    def fifo_sequence(self) -> float:
        """Orders a FIFO queue's messages that share a millisecond, as a batch does. Zero for any other."""
        if not (sequence := self.system.get("SequenceNumber")):
            return 0
        # The last digits are enough for such neighbours, and fit where an index entry holds a time.
        digits = sequence[-13:]
        return int(digits) / 1000 if is_count(digits) else 0


def is_count(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 13


def size_of(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


def _with_carried(system: dict[str, str], carrier: Attribute) -> dict[str, str]:
    """What SQS says stands, except for the time, which SQS wrote anew when the message was forwarded."""
    merged = dict(system)
    for name, value in _items(exact_json.parse_or_none(carrier.value)):
        if name == "SentTimestamp" or (name in _CARRIED and name not in system):
            merged[name] = str(value)
    return merged


def _items(value: object) -> Any:
    return value.items() if isinstance(value, dict) else ()


def _lowered(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in fields.items()}


def _attributes(wire: object) -> dict[str, Attribute]:
    attributes = {}
    for name, each in _items(wire):
        text = (each.get("StringValue") or each.get("stringValue")) if type(each) is dict else None
        is_short_text = type(text) is str and len(text) <= LONGEST_REMEMBERED
        if is_short_text and (each.get("DataType") or each.get("dataType")) == "String":
            attributes[name] = _string_attribute(text)
        else:
            attributes[name] = _attribute(each)
    return attributes


@lru_cache(maxsize=1024)  # The letters of an incident repeat all of theirs but the error's text.
def _string_attribute(text: str) -> Attribute:
    return Attribute("String", text)


def _attribute(value: object) -> Attribute:
    if not isinstance(value, dict):
        return Attribute("String", str(value))
    fields = _lowered(value)
    content = fields.get("stringvalue")
    if content is None:
        content = fields.get("binaryvalue") or ""
    text = base64.b64encode(content).decode() if isinstance(content, bytes) else str(content)
    return Attribute(str(fields.get("datatype") or "String"), text)
