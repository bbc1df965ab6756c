"""The lines of an export, for a file or a download."""

import csv
import io
import json
from collections.abc import Iterable

from redrive.core.files import exports
from redrive.core.letters.letter import Letter
from redrive.core.util.text import printable


def csv_heading(*, labelled: bool = False) -> str:
    return _row([*exports.COLUMNS, *["where"] * labelled])


def line(letter: Letter, *, as_csv: bool, label: str = "") -> str:
    """`label` is that of its deployment, where there are several."""
    if not as_csv:
        return json.dumps(exports.dump(letter) | ({"Where": label} if label else {})) + "\n"
    cells = [*exports.row(letter), *([label] if label else [])]
    return _row(exports.inert(printable(cell, keep="\n")) for cell in cells)


def _row(cells: Iterable[str]) -> str:
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerow(cells)
    return text.getvalue()
