"""Files of JSON records, in the forms that people have at hand."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from redrive.core.errors import InputError
from redrive.core.util import exact_json

MAX_BYTES = 1 << 30
# Each costs a pass over the text, in which the decoder counts lines, so their number must be bounded.
MAX_BREAKS = 100
HINT = "Save the output of `aws sqs receive-message --output json`"

_DECODER = json.JSONDecoder()
_NEXT_VALUE = re.compile(r"[^\s,\ufeff]")
# At the margin, or a whole object on one line: anything else that is indented is part of a larger value.
_NEXT_RECORD = re.compile(r'^(?:\ufeff?[{\[]|[ \t]++\{".*\}[ \t\r]*+$)', re.MULTILINE)
_LISTS = frozenset({"messages", "records"})
_CONTENTS = frozenset({"body", "payload"})
_TOO_DEEP = f"nested too deep: the limit is {exact_json.MAX_DEPTH} levels"

# By how they begin. They are refused whole, since a payload in them could pass for a record.
_OTHER_FORMS = {
    r'"?id"?[,;\t]"?state"?[,;\t]': "a CSV export, which is only for reading. Export to a .jsonl file",
    r"MESSAGES\t": f"the AWS CLI's text output, which does not keep a body's bytes. {HINT}",
    r"(---\s+)?(- )?(Messages|Attributes|Body):": f"YAML. {HINT}",
    r"-+\s+\|\s+ReceiveMessage": f"the AWS CLI's table output. {HINT}",
    r"Attributes +: |#TYPE ": "PowerShell's own layout. Pipe the messages to `ConvertTo-Json -Depth 10`",
}


class FileRecord(NamedTuple):
    """One JSON object of a file, or the problem that stands where one should be."""

    line: int  # Where the outermost value starts.
    record: dict[str, Any]
    problem: str = ""
    text: str = ""  # The record as it was written, if it stood alone or in a plain list.


def records(data: bytes, name: str) -> Iterator[FileRecord]:
    """Every record in JSON values that follow one another, alone or in lists. It reads on past a bad one."""
    text = _text(data, name)
    position, counted, line, breaks = 0, 0, 1, 0
    while start := _NEXT_VALUE.search(text, position):
        line, counted = line + text.count("\n", counted, start.start()), start.start()
        try:
            value, position = _DECODER.raw_decode(text, counted)
        except (ValueError, RecursionError) as error:
            if (breaks := breaks + 1) > MAX_BREAKS:
                raise InputError(
                    f"{name} is not JSON in more than {MAX_BREAKS} places, by line {line}. "
                    "Keep only its JSON lines, for example with `grep '^{'`."
                ) from None
            following = _NEXT_RECORD.search(text, counted + 1)
            position = following.start() if following else len(text)
            where = min(getattr(error, "pos", counted), position - 1)
            yield FileRecord(line + text.count("\n", counted, where), {}, _problem(error))
        else:
            yield from _within(value, text[counted:position], line)


def _text(data: bytes, name: str) -> str:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not Unicode text (byte {error.start:,}). Save it as UTF-8.") from None
    for pattern, form in _OTHER_FORMS.items():
        if re.match(pattern, text[:1000].lstrip()):
            raise InputError(f"{name} is {form}.")
    return text


def _problem(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return _TOO_DEEP
    detail = getattr(error, "msg", "a number too long").removesuffix(" at")
    return f"not JSON ({detail}). Mend or remove it, or {HINT[0].lower()}{HINT[1:]}"


def _within(value: Any, text: str, line: int) -> Iterator[FileRecord]:
    if exact_json.too_deep(value, text):
        yield FileRecord(line, {}, _TOO_DEEP)
        return
    parts = zip(value, exact_json.elements(text), strict=True) if isinstance(value, list) else [(value, text)]
    for part, written in parts:
        for found in _flatten(part, line):
            yield found._replace(text=written) if found.record is part else found


def _flatten(value: Any, line: int) -> Iterator[FileRecord]:
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += reversed(value)
        elif isinstance(value, dict):
            if key := _list_in(value):
                pending.append(value[key])
            elif value.keys() - {"ResponseMetadata", "$metadata"}:  # Else it is the reply of an empty queue.
                yield FileRecord(line, value)
        elif value is not None:
            yield FileRecord(line, {}, f"a bare value, not an SQS message. {HINT}, with no --query")


def _list_in(value: dict[str, Any]) -> str | None:
    """The key under which a wrapper holds its records."""
    if value.keys() == {"value", "Count"}:  # Windows PowerShell writes some arrays so.
        return "value"
    keys = {key.strip().lower(): key for key in value}
    return None if keys.keys() & _CONTENTS else next((keys[key] for key in keys if key in _LISTS), None)
