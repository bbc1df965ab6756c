"""A stranger's text, made safe to show. Only what can deceive a reader is touched."""

import json
import re
import unicodedata
from collections.abc import Iterator

# A subdivision's flag is spelt with tag characters, which could otherwise hide a whole sentence.
_FLAG_OR_NOT_ASCII = re.compile("\U0001f3f4[\U000e0061-\U000e007a]{4,6}\U000e007f|[^ -~]")
_HIDDEN_CATEGORIES = ("Cc", "Cf", "Cs", "Zl", "Zp")
_BLANK_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"
_JOINERS = "\u200c\u200d"
# They pass for a space. A terminal can show them as they are.
ODD_SPACES = re.compile("[\u00a0\u1680\u2000-\u200a\u202f\u205f]")


def hidden_characters(text: str, keep: str = "") -> Iterator[int]:
    """The positions of those that could move the cursor, hide text or reverse it."""
    for match in _FLAG_OR_NOT_ASCII.finditer(text):
        found, position = match[0], match.start()
        if len(found) > 1 or found in keep or (found in _JOINERS and _joins(text, position)):
            continue
        if found in _BLANK_LETTERS or unicodedata.category(found) in _HIDDEN_CATEGORIES:
            yield position


def printable(text: str, keep: str = "") -> str:
    """With those written as JSON escapes them, so that a payload which is copied keeps its value."""
    parts: list[str] = []
    start = 0
    for position in hidden_characters(text, keep):
        parts += text[start:position], escaped(text[position])
        start = position + 1
    return "".join(parts) + text[start:]


def escaped(character: str) -> str:
    return "\\u007f" if character == "\x7f" else json.dumps(character)[1:-1]


def _joins(text: str, position: int) -> bool:
    """Emoji and several scripts need a joiner between two of their characters."""
    neighbours = text[position - 1 : position] + text[position + 1 : position + 2]
    return len(neighbours) == 2 and not any(each.isascii() or each in _JOINERS for each in neighbours)
