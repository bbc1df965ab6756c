"""Finds text however JSON has spelt it."""

import base64
import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

# A run of escapes is decoded together, since two of them may be the halves of one character.
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
# Kinesis, Kafka and Scheduler put a whole payload in one such string.
_BASE64_STRING = re.compile(r'"([A-Za-z0-9+/]{8,}={0,2})(?=")')
_MAX_NESTING = 32  # Each level doubles its backslashes, so no payload of 1 MiB has more than twenty.
_CONTEXT = 30
_MEMBER = re.compile(r'"\s*:')
_LAYOUT = re.compile(r"(?:(?<!\s)\s++)?([:,{}\[\]])\s*+")


class Excerpt(NamedTuple):
    """Text that was searched for, with a little of what is around it."""

    before: str
    match: str
    after: str


def contains(text: str, wanted: str, *, ignore_case: bool = False) -> bool:
    """Whether `text` holds `wanted`: as it is, escaped, or nested in a JSON string as JSON or base64.

    The text is not parsed, so this also finds what is in broken JSON, or under a repeated key.
    """
    return _find(text, wanted, _without_case if ignore_case else str) is not None


def excerpt(text: str, wanted: str, *, ignore_case: bool = False) -> Excerpt | None:
    """The first place where `contains` finds it, decoded as far as that took."""
    fold: Callable[[str], str] = _without_case if ignore_case else str
    if (found := _find(text, wanted, fold)) is None:
        return None
    folded, match = map(fold, found)
    # Once "ß" has become "ss", a place in one is not the same place in the other.
    shown = found[0] if len(found[0]) == len(folded) else folded
    start = folded.index(match)
    end = start + len(match)
    return Excerpt(shown[:start][-_CONTEXT:], shown[start:end], shown[end : end + _CONTEXT])


def _find(text: str, wanted: str, fold: Callable[[str], str]) -> tuple[str, str] | None:
    """The spellings of both in which one holds the other, once `fold` is applied to each."""
    composed = unicodedata.normalize("NFC", wanted)  # An accent may be a character of its own.
    # JSON that is copied from a page has been laid out.
    compact = _without_layout(composed) if _MEMBER.search(wanted) else ""
    for _ in range(_MAX_NESTING):
        if fold(wanted) in (folded := fold(text)):
            return text, wanted
        if (
            compact
            and _with_any_layout(fold(compact)).search(folded)
            and fold(compact) in fold(squeezed := _without_layout(text))
        ):
            return squeezed, compact
        normal = unicodedata.normalize("NFC", text)
        if fold(composed) in (folded if normal == text else fold(normal)):
            return normal, composed
        text, decoded = _ESCAPES.subn(lambda escapes: json.loads(f'"{escapes[0]}"'), text)
        if not decoded:
            break
    return next(filter(None, (_find(inner, wanted, fold) for inner in _texts_in_base64(text))), None)


def _without_case(text: str) -> str:
    """Turkish pairs its dotted and dotless i with other capitals, which `casefold` does not know."""
    return text.replace("\u0130", "i").replace("\u0131", "i").casefold()


@lru_cache(maxsize=16)
def _with_any_layout(compact: str) -> re.Pattern[str]:
    """Searching for this is many times quicker than taking the layout out of a text that lacks it."""
    pieces = filter(None, re.split(r"([:,{}\[\]])", compact))
    return re.compile(r"\s*+".join(map(re.escape, pieces)))


def _without_layout(text: str) -> str:
    return _LAYOUT.sub(r"\1", text).strip()


def _texts_in_base64(text: str) -> Iterator[str]:
    for written in _BASE64_STRING.findall(text):
        if len(written) % 4 == 0:
            with suppress(ValueError):  # It only looked like base64, or holds no text.
                yield base64.b64decode(written).decode()
