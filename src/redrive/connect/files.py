"""Writes a generated file, and never over a person's work."""

import hashlib
import os
import re
from enum import StrEnum
from pathlib import Path

from redrive.core.errors import InputError

_STAMP = re.compile(r"(?:#|//) Checksum: ([0-9a-f]{16})\n")


class Written(StrEnum):
    CREATED = "created"
    UPDATED = "updated"
    UNCHANGED = "unchanged"


def stamped(text: str, comment: str, command: str) -> str:
    """The text under a heading, by which a later run can tell that nobody has edited it."""
    heading = (
        f"{comment} Written by `{command}`.\n{comment} Commit it, and run that again after an upgrade.\n"
    )
    return f"{heading}{comment} Checksum: {_checksum(heading + text)}\n{text}"


def write(path: Path, text: str, *, dry_run: bool = False) -> Written:
    try:
        written = _effect_of_writing(path, text)
        if not dry_run and written is not Written.UNCHANGED:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x" if written is Written.CREATED else "w", encoding="utf-8") as file:
                file.write(text)
        return written
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check the path.") from None


def _effect_of_writing(path: Path, text: str) -> Written:
    if not os.path.lexists(path):
        return Written.CREATED
    # Git and editors may change line endings or add a byte order mark, and neither is an edit.
    present = path.read_text(encoding="utf-8-sig", errors="replace")
    if present == text:
        return Written.UNCHANGED
    if not _is_as_written(present):
        raise InputError(
            f"{path} was edited, or is not one of Redrive's files, so it was left as it is. "
            "Write the new one to another folder and compare them, or delete it first."
        )
    return Written.UPDATED


def _is_as_written(text: str) -> bool:
    stamp = _STAMP.search(text)
    return stamp is not None and stamp[1] == _checksum(_STAMP.sub("", text, count=1))


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
