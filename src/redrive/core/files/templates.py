"""An input transformer's template, in the forms in which people have one at hand."""

from collections.abc import Iterator
from typing import Any

from redrive.core.util import exact_json


def templates_in(text: str) -> list[str]:
    """The template itself, or any that the AWS CLI's JSON holds. Raises ValueError."""
    if found := list(_within(document := exact_json.parse_or_none(text))):
        return found
    if '"InputTemplate"' in text:
        raise ValueError(
            "names an InputTemplate, but not as text in valid JSON. Save the AWS CLI's output anew"
        )
    if "<" not in text:
        raise ValueError("has no <placeholder>, so it is not an input transformer's template")
    # `--query` prints them as JSON strings, but a template may be a string too, as is "[<level>] <text>".
    strings = document if isinstance(document, list) else [document]
    quoted = [each for each in strings if isinstance(each, str) and each.lstrip().startswith(("{", "[", '"'))]
    return list(dict.fromkeys([*quoted, text, text.replace("\r\n", "\n")]))


def _within(document: Any) -> Iterator[str]:
    if isinstance(document, dict):
        if isinstance(template := document.get("InputTemplate"), str):
            yield template
        document = list(document.values())
    for each in document if isinstance(document, list) else ():
        yield from _within(each)
