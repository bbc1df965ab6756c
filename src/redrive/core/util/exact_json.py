"""JSON from strangers: parsed within limits, searched safely, and cut up without changing a byte."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import jmespath

MAX_DEPTH = 500

_DECODER = json.JSONDecoder()
_WHITESPACE = " \t\r\n"
_NEXT_PART = re.compile(f"[^{_WHITESPACE}:,]")


class InvalidJson(ValueError):
    """Says what is wrong with the text, and quotes none of it."""


def parse(text: str) -> Any:
    text = text.strip(_WHITESPACE)
    try:
        document, end = _DECODER.raw_decode(text)
    except RecursionError:
        raise InvalidJson(f"nested more than {MAX_DEPTH} deep") from None
    except ValueError:
        raise InvalidJson("not JSON") from None
    if end < len(text):
        raise InvalidJson("not JSON")
    if too_deep(document, text):
        raise InvalidJson(f"nested more than {MAX_DEPTH} deep")
    return document


def parse_or_none(text: str) -> Any:
    try:
        return parse(text)
    except InvalidJson:
        return None


def too_deep(document: Any, text: str) -> bool:
    # Each level takes two brackets.
    if len(text) <= 2 * MAX_DEPTH or text.count("{") + text.count("[") <= MAX_DEPTH:
        return False
    level = [document] if isinstance(document, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True


def member(text: str, name: str) -> str | None:
    """The exact text of one member of a JSON object. Serialising it again would turn 19.90 into 19.9."""
    parts = _parts(text, text.index("{"))
    for (key, _), (_, written) in zip(parts, parts, strict=True):
        if key == name:
            return written
    return None


def elements(text: str) -> Iterator[str]:
    """The exact text of each element of a JSON array."""
    return (written for _, written in _parts(text, text.index("[")))


def _parts(text: str, opening: int) -> Iterator[tuple[Any, str]]:
    position = opening + 1
    while (start := _NEXT_PART.search(text, position)) and start[0] not in "]}":
        value, position = _DECODER.raw_decode(text, start.start())
        yield value, text[start.start() : position]


def dig(document: Any, *path: str) -> Any:
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def text_at(document: Any, *path: str) -> str:
    value = dig(document, *path)
    return value if isinstance(value, str) else ""


@lru_cache(maxsize=256)
def _compiled(expression: str) -> Any:
    return jmespath.compile(expression)


def search(expression: str, document: Any) -> Any:
    """The value of a JMESPath expression, or None where this document has the wrong shape for it."""
    try:
        return _compiled(expression).search(document)
    except (ValueError, TypeError, ArithmeticError, RecursionError):
        return None


def satisfies(expression: str, document: Any) -> bool:
    found = search(expression, document)
    # JMESPath's truth, in which zero is true.
    return not (found is None or found is False or found in ("", [], {}))
