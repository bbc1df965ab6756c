"""Loads many letters with their payloads, a bounded number at a time."""

from collections.abc import Iterable, Iterator

from redrive.core.letters.letter import IndexEntry, Letter
from redrive.flows.ports import Ledger

_LETTERS_AT_ONCE, _BYTES_AT_ONCE = 400, 16 << 20


def letters_of(ledger: Ledger, entries: Iterable[IndexEntry]) -> Iterator[Letter]:
    ids, size = [], 0
    for entry in entries:
        ids.append(entry.id)
        size += entry.size
        if len(ids) == _LETTERS_AT_ONCE or size >= _BYTES_AT_ONCE:
            yield from ledger.get(ids)
            ids, size = [], 0
    yield from ledger.get(ids) if ids else ()
