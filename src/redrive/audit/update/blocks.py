"""A TOML file cut at its table headers, so that one table can be rewritten and the rest keep their bytes.

tomlkit alone would gather the tables of an array in one place, and give a comment to the table before it.
"""

import re
import tomllib
from typing import NamedTuple

_HEADER = re.compile(r"[ \t]*\[")


class Block(NamedTuple):
    """A header with the comments just above it, and all down to the next. The first block has no header."""

    path: tuple[str, ...]  # The header's keys, as they are spelt.
    text: str


def split(text: str) -> list[Block]:
    """The text must be valid TOML."""
    blocks: list[Block] = []
    path: tuple[str, ...] = ()
    lines: list[str] = []
    for line in re.findall(r"[^\n]*\n|[^\n]+", text):
        # Within a string or an array, a line may only look like a header.
        if _HEADER.match(line) and (keys := _keys_of(line)) and _is_whole("".join(lines)):
            start = len(lines)
            while start and lines[start - 1].lstrip().startswith("#"):
                start -= 1
            # With no blank line above them, they are more likely the end of the table before.
            if (start and lines[start - 1].strip()) or (not start and not blocks):
                start = len(lines)
            blocks.append(Block(path, "".join(lines[:start])))
            path, lines = keys, lines[start:]
        lines.append(line)
    return [*blocks, Block(path, "".join(lines))]


def _is_whole(text: str) -> bool:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return False
    return True


def _keys_of(header: str) -> tuple[str, ...]:
    table = tomllib.loads(header) if _is_whole(header) else {}
    keys = []
    while table and isinstance(table, dict):
        ((key, table),) = table.items()
        keys.append(key)
    return tuple(keys)
