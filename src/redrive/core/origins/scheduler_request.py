"""The API request that Scheduler built for a target, which is the body of its letter.

Each `Target` subclass takes its payload out of one. A request is used only if every field in it is
understood. The address in it is ignored.
"""

import base64
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from redrive.core.delivery.request import Unsendable
from redrive.core.util import exact_json

UNKNOWN_SHAPE = "Scheduler's request is not in a shape that Redrive knows; make the call yourself"


class Unwrapped(NamedTuple):
    """What a Scheduler request gives its target."""

    payload: str
    pointer: str | None  # Where the request has the payload, as a JSON Pointer.
    parameters: Mapping[str, Any] = {}  # As a schedule's target names them.
    group: str = ""


# Of a request that starts work by name, and overrides nothing.
NO_OVERRIDES = Unwrapped("{}", None, {"Input": "{}"})


@dataclass(frozen=True)
class SchedulerRequest:
    """A request's JSON, or an object within it. Each method raises Unsendable if its shape is unexpected."""

    document: Any
    live_input: str | None  # The Input of the schedule, if it still exists.

    def allow_only(self, *names: str) -> None:
        if self._fields.keys() - names:
            raise Unsendable(UNKNOWN_SHAPE)

    def value(self, name: str, default: object = None) -> Any:
        return self._fields.get(name, default)

    def text(self, name: str, default: str | None = None) -> str:
        value = self.value(name, default)
        if not isinstance(value, str):
            raise Unsendable(UNKNOWN_SHAPE)
        return value

    def blob(self, name: str) -> str:
        """AWS does not say whether it writes a binary field in base64, so the evidence must decide."""
        written = self.text(name)
        candidates = [written]
        with suppress(ValueError):
            candidates.append(base64.b64decode(written, validate=True).decode())
        if self.live_input is not None and self.live_input in candidates:
            return self.live_input
        valid_json = [each for each in candidates if exact_json.parse_or_none(each) is not None]
        if len(valid_json) != 1:
            raise Unsendable("nothing shows whether Scheduler wrote the payload in base64; send it yourself")
        return valid_json[0]

    def nested(self, name: str) -> "SchedulerRequest":
        return SchedulerRequest(self.value(name), self.live_input)

    def single_entry(self, name: str) -> "SchedulerRequest":
        entries = self.value(name)
        if not isinstance(entries, list) or len(entries) != 1:
            raise Unsendable(UNKNOWN_SHAPE)
        return SchedulerRequest(entries[0], self.live_input)

    @property
    def _fields(self) -> dict[str, Any]:
        if not isinstance(self.document, dict):
            raise Unsendable(UNKNOWN_SHAPE)
        return self.document
