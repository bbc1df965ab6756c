"""EventBridge's dynamic parameters: JSON paths into the original event."""

import json
import re
from typing import Any

from redrive.core.delivery.request import Unsendable

_PATH = re.compile(r"\$(?:\.[\w/-]+(?:\[(?:\d+|\*)\])*)+")
_STEP = re.compile(r"\.([\w/-]+)|\[(\d+)\]")


def is_path(text: str) -> bool:
    """A path must be the whole value; anything else is a constant."""
    return bool(_PATH.fullmatch(text))


def text_at(event: str, path: str) -> str:
    """The one value at a path, as text. A number keeps the digits it was written with."""
    if not is_path(path) or "*" in path:
        raise Unsendable(f"the target's parameter {path} does not name one value")
    value: Any = json.loads(event, parse_int=str, parse_float=str)
    for key, index in _STEP.findall(path):
        if key:
            value = value.get(key) if isinstance(value, dict) else None
        else:
            value = value[int(index)] if isinstance(value, list) and int(index) < len(value) else None
    if not isinstance(value, str | bool):
        raise Unsendable(f"the target reads {path}, and the event has no text or number there; patch it")
    return value if isinstance(value, str) else json.dumps(value)
