"""Loads many letters with their payloads, a bounded number at a time."""

from collections.abc import Iterable, Iterator

from redrive.core.letters.letter import IndexEntry, Letter
from redrive.flows.ports import Ledger

LETTERS_AT_ONCE, _BYTES_AT_ONCE = 400, 16 << 20


def letters_of(ledger: Ledger, entries: Iterable[IndexEntry]) -> Iterator[Letter]:
    for page in pages(entries):
        yield from ledger.get([entry.id for entry in page])


def pages(entries: Iterable[IndexEntry], most: int = LETTERS_AT_ONCE) -> Iterator[list[IndexEntry]]:
    """Each page is few enough letters to load at once."""
    page: list[IndexEntry] = []
    size = 0
    for entry in entries:
        page.append(entry)
        size += entry.size
        if len(page) >= most or size >= _BYTES_AT_ONCE:
            yield page
            page, size = [], 0
    if page:
        yield page
