"""A write to one letter, and the record that keeps its event from being delivered twice."""

from collections.abc import Sequence
from typing import NamedTuple

from redrive.core.letters.letter import Letter


class DedupeRecord(NamedTuple):
    """Says which letter delivered the event that has a deduplication key, and the event's time."""

    letter: str
    since: float


class Change(NamedTuple):
    """Replaces one revision of a letter with the next. The ledger makes it only if `before` is current."""

    before: Letter | None  # None for a new letter.
    after: Letter
    dedupe_keys: tuple[str, ...] = ()  # Each gets a DedupeRecord in the same transaction.
    stays_loaded: bool = False  # Its source should offer the letter again, as after a failure that may pass.


def left_out(changes: Sequence[Change], made: Sequence[Change]) -> list[Change]:
    """The changes that a commit did not make."""
    made_ids = {change.after.id for change in made}
    return [change for change in changes if change.after.id not in made_ids]
