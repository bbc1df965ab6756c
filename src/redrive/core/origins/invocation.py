"""What Lambda's letter says of the invocation that failed. It counts as payload."""

import json
from typing import Any, NamedTuple

from redrive.core.origins.parsed import ParsedLetter
from redrive.core.util import units
from redrive.core.util.exact_json import dig, text_at


class Invocation(NamedTuple):
    """A function's own DLQ gives only the request id."""

    request_id: str
    invoke_count: int | None
    version: str
    ended_at: float | None
    stack_trace: str


def of(parsed: ParsedLetter) -> Invocation | None:
    if not (parsed.request_id or parsed.record):
        return None
    count, reply = (
        dig(parsed.record, "requestContext", "approximateInvokeCount"),
        dig(parsed.record, "responsePayload"),
    )
    frames = dig(reply, "stackTrace") or dig(reply, "trace")  # The second is Node's.
    return Invocation(
        parsed.request_id,
        count if isinstance(count, int) else None,
        text_at(parsed.record, "responseContext", "executedVersion"),
        units.instant(dig(parsed.record, "timestamp")),
        "\n".join(map(_frame, frames if isinstance(frames, list) else [frames] if frames else [])),
    )


def _frame(frame: Any) -> str:
    match frame:
        case str():
            return frame.rstrip("\n")
        case {"path": path, "line": line, "label": label}:  # Go's.
            return f"{path}:{line} {label}"
    return json.dumps(frame, ensure_ascii=False)
