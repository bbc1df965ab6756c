"""How values become HTML. Text from a letter is never markup, and cannot hide or reverse other text."""

import re
import time
from collections.abc import Callable
from typing import Any

from markupsafe import Markup, escape

from redrive.core import arn as arns
from redrive.core.util import units
from redrive.core.util.json_text import indented, is_json
from redrive.core.util.text import ODD_SPACES, escaped, hidden_characters, printable

_LARGEST_COLOURED = 100_000  # Characters. Beyond this a browser labours over the spans.
_MOST_MARKS = 5000  # Each is a box, and tens of thousands freeze a browser.
_JSON_TOKEN = re.compile(
    r'(?P<key>"(?:[^"\\]|\\.)*"(?=:))|(?P<string>"(?:[^"\\]|\\.)*")|(?P<literal>[-+.\w]+)|[^-+.\w"]+'
)


def shown(value: object) -> object:
    """Jinja passes every value through this, and then escapes it."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value, keep="\n\t")
    return "" if value is None else value


def exact(text: str) -> Markup:
    """For a form's field, whose value must come back as it went."""
    return escape(text.encode(errors="backslashreplace").decode())


def marked(text: str) -> Markup:
    """Text to be read and copied as it is. A character that could deceive is kept, and labelled by style."""
    positions = _deceptive(text)
    parts: list[str] = []
    write: Callable[[str], str] = _marked_character
    if len(positions) > _MOST_MARKS:
        notice = f"{len(positions):,} characters that could deceive are written as escapes"
        parts, write = [Markup('<span class="mark" data-code="{}"></span>').format(notice)], escaped
    start = 0
    for position in positions:
        parts += text[start:position], write(text[position])
        start = position + 1
    return Markup().join([*parts, text[start:]])


def _deceptive(text: str) -> list[int]:
    """The position of each character that needs a mark."""
    odd_spaces = (each.start() for each in ODD_SPACES.finditer(text))
    return sorted({*hidden_characters(text, keep="\n\t"), *odd_spaces})


def _marked_character(character: str) -> Markup:
    if character == "\0" or "\ud800" <= character <= "\udfff":  # No page can hold these.
        return Markup('<span class="mark">{}</span>').format(escaped(character))
    # A parser would turn a bare carriage return into a line feed.
    written = Markup("&#13;") if character == "\r" else character
    return Markup('<span class="mark" data-code="U+{:04X}">{}</span>').format(ord(character), written)


def payload(text: str) -> Markup:
    """Laid out, with every token as it was written."""
    laid_out = indented(text)
    if len(laid_out) > _LARGEST_COLOURED or len(_deceptive(text)) > _MOST_MARKS or not is_json(text):
        return marked(laid_out)
    return Markup().join(
        Markup('<span class="{}">{}</span>').format(token.lastgroup, marked(token[0]))
        if token.lastgroup
        else token[0]
        for token in _JSON_TOKEN.finditer(laid_out)
    )


def sentence(text: str) -> Markup:
    """One of Redrive's messages, with what it puts in backticks as code."""
    parts = re.split(r"`((?:redrive|aws|cdk) [^`]+)`", text)
    return Markup().join(
        Markup("<code>{}</code>" if n % 2 else "{}").format(shown(part)) for n, part in enumerate(parts)
    )


def moment(at: float) -> Markup:
    iso = units.iso(at)
    return Markup('<time datetime="{}">{}</time>').format(iso, iso.replace("T", " ").rstrip("Z"))


def compact(number: int) -> str:
    """Short enough for a chart's axis."""
    for size, suffix in ((10**6, "M"), (1000, "k")):
        if number >= size:
            return f"{number / size:g}{suffix}"
    return f"{number:g}"


FILTERS: dict[str, Callable[..., Any]] = {
    "exact": exact,
    "marked": marked,
    "payload": payload,
    "sentence": sentence,
    "moment": moment,
    "age": lambda at: units.span(round(time.time() - at)),
    "compact": compact,
    "span": units.span,
    "counted": units.count,
    "number": "{:,}".format,
    "short": arns.short,
}
