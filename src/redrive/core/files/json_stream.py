"""Files of JSON records, in the forms that people have at hand."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from redrive.core.errors import InputError
from redrive.core.files.text_window import TextWindow
from redrive.core.util import exact_json

# Each costs a pass over the text, in which the decoder counts lines, so their number must be bounded.
MAX_BREAKS = 100
HINT = "Save the output of `aws sqs receive-message --output json`"

_DECODER = json.JSONDecoder()
_NEXT_VALUE = re.compile(r"[^\s,\ufeff]")
# At the margin, or a whole object on one line: anything else that is indented is part of a larger value.
_NEXT_RECORD = re.compile(r'^(?:\ufeff?[{\[]|[ \t]++\{".*\}[ \t\r]*+$)', re.MULTILINE)
# The start of a list, alone or as the first member of a wrapper.
_LIST_START = re.compile(r'\[|\{\s*"\s*(?:messages|records|value)\s*"\s*:\s*\[', re.IGNORECASE)
_REST_OF_WRAPPER = re.compile(r'\s*(?:,\s*"(?:[^"\\]|\\.)*"\s*:\s*|(?P<end>\}))')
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

    line: int  # Where the outermost value starts or, in a long list, the element.
    record: dict[str, Any]
    problem: str = ""
    text: str = ""  # The record as it was written, if it stood alone or in a plain list.


def records(file: IO[bytes], name: str) -> Iterator[FileRecord]:
    """Every record in JSON values that follow one another, alone or in lists. It reads on past a bad one."""
    window, breaks = TextWindow(file, name), 0
    _refuse_other_forms(window)
    while _find_value(window):
        try:
            yield from _records_of_value(window)
        except (ValueError, RecursionError) as error:
            if (breaks := breaks + 1) > MAX_BREAKS:
                raise InputError(
                    f"{name} is not JSON in more than {MAX_BREAKS} places, by line {window.line}. "
                    "Keep only its JSON lines, for example with `grep '^{'`."
                ) from None
            line_of_error = window.line_at(getattr(error, "pos", window.position))
            first_line = window.line
            window.skip_to_line(_NEXT_RECORD)
            # A line that is cut short is found to be so only on the next.
            yield FileRecord(
                max(first_line, min(line_of_error, _last_line_passed(window))), {}, _problem(error)
            )


def _last_line_passed(window: TextWindow) -> int:
    return window.line - window.text.endswith("\n", 0, window.position)


def _refuse_other_forms(window: TextWindow) -> None:
    for pattern, form in _OTHER_FORMS.items():
        if re.match(pattern, window.text[:1000].lstrip()):
            raise InputError(f"{window.name} is {form}.")


def _find_value(window: TextWindow) -> bool:
    """Move to the start of the next value. False at the end of the file."""
    while not (found := _NEXT_VALUE.search(window.text, window.position)):
        if window.is_at_end:
            return False
        window.move_to(len(window.text))
    window.move_to(found.start())
    return True


def _records_of_value(window: TextWindow) -> Iterator[FileRecord]:
    line, start = window.line, _LIST_START.match(window.text, window.position)
    if (decoded := _decode(window, may_read_more=not start)) is not None:
        yield from _within(*decoded, line)
        return
    # A list that is too long to hold is read an element at a time.
    assert start
    window.move_to(start.end())
    while not (_find_value(window) and window.text[window.position] == "]"):
        yield from _records_of_value(window)
    window.move_to(window.position + 1)
    if start[0] != "[":
        _skip_rest_of_wrapper(window)


def _decode(window: TextWindow, *, may_read_more: bool = True) -> tuple[Any, str] | None:
    """The next value and its text. None if it goes on past what may be read."""
    while True:
        try:
            value, end = _DECODER.raw_decode(window.text, window.position)
        except json.JSONDecodeError as error:
            # No token goes over a line's end, so an error before one is not for want of more text.
            if window.is_at_end or window.text.find("\n", error.pos) >= 0:
                raise
            if not may_read_more:
                return None
            window.read_more()
        else:
            text = window.text[window.position : end]
            window.move_to(end)
            return value, text


def _skip_rest_of_wrapper(window: TextWindow) -> None:
    while between := _REST_OF_WRAPPER.match(window.text, window.position):
        window.move_to(between.end())
        if between["end"]:
            return
        _decode(window)
    raise json.JSONDecodeError("Expecting ',' delimiter", window.text, window.position)


def _problem(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return _TOO_DEEP
    detail = getattr(error, "msg", "a number too long").removesuffix(" at")
    return f"not JSON ({detail}). Fix or remove it, or {HINT[0].lower()}{HINT[1:]}"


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
