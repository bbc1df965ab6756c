"""EventBridge's dynamic parameters: JSON paths into the original event."""

import json
import re

from redrive.core.delivery.request import Unsendable
from redrive.core.util import json_text

_PATH = re.compile(r"\$(?:\.[\w/-]+(?:\[(?:\d+|\*)\])*)+")
_STEP = re.compile(r"\.([\w/-]+)|\[(\d+)\]")


def is_path(text: str) -> bool:
    """A path must be the whole value; anything else is a constant."""
    return bool(_PATH.fullmatch(text))


def json_at(event: str, path: str) -> str | None:
    """The one value at a path, as compact JSON with its tokens as they were. None if it is absent or null."""
    if not is_path(path) or "*" in path:
        raise Unsendable(f"the target's parameter {path} does not name one value")
    value = json_text.Value(event.strip())
    for key, index in _STEP.findall(path):
        if key:
            found = [each for each in value.members if each.key == key] if value.is_object else []
        else:
            found = value.members[int(index) : int(index) + 1] if value.is_array else []
        if not found:
            return None
        value = found[-1].value  # Of a repeated key, a parser keeps the last.
    return None if str(value) == "null" else json_text.compact(str(value))


def text_at(event: str, path: str) -> str:
    """The one value at a path, as text. A number keeps the digits it was written with."""
    written = json_at(event, path)
    if written is None or written[0] in "{[":
        raise Unsendable(f"the target reads {path}, and the event has no text or number there; patch it")
    return str(json.loads(written)) if written[0] == '"' else written
