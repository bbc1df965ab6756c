"""Where the letters to send come from."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from redrive.core.letters.change import Change
from redrive.core.letters.failure import Failure
from redrive.core.letters.letter import IndexEntry, Letter
from redrive.core.origins import ParsedLetter

MAX_LOADED_LETTERS = 2000
MAX_LOADED_BYTES = 48 << 20


@dataclass(slots=True)
class LoadedLetter:
    """A letter in memory, with its message parsed once for all its attempts."""

    letter: Letter
    parsed: ParsedLetter | None  # None if the content is gone, or was not needed.

    @classmethod
    def of(cls, letter: Letter) -> "LoadedLetter":
        return cls(letter, letter.content.parse() if letter.content else None)


class LetterSource(ABC):
    """Keeps the next letters for one target in memory, oldest first.

    There are three: a lane's backlog, a job's selection, and the messages that drain has received.
    """

    by_operator = False  # An operator chose these letters, and so answers for their age and mode.
    to = ""  # Where they go, if not to their own target.

    def __init__(self) -> None:
        self.loaded: dict[str, LoadedLetter] = {}

    def __iter__(self) -> Iterator[LoadedLetter]:
        return iter(list(self.loaded.values()))

    @abstractmethod
    def load_more(self, wanted: int) -> bool:
        """Load up to this many more letters, and say whether any came."""

    @abstractmethod
    def note_refusal(self, refusal: Failure) -> None:
        """The target has refused Redrive's own call."""

    @property
    def refusal(self) -> Failure | None:
        """The target's refusal, if it should hold these letters without their being tried."""
        return None

    def canary_from_elsewhere(self, backoff_step: int) -> LoadedLetter | None:
        """A letter from beyond those that are loaded, in case all of those are poison."""
        return None

    def apply(self, changes: Iterable[Change]) -> None:
        """Drop the letters that these changes have dealt with, and keep the latest revision of the others."""
        for change in changes:
            letter = change.after
            if not change.stays_loaded:
                self.loaded.pop(letter.id, None)
            elif letter.id in self.loaded:
                self.loaded[letter.id].letter = letter

    def take_what_fits(self, entries: Iterable[IndexEntry], wanted: int) -> list[IndexEntry]:
        """As many of these entries as there is memory for. It takes no more from them than it returns."""
        taken: list[IndexEntry] = []
        wanted = min(wanted, MAX_LOADED_LETTERS - len(self.loaded))
        free_bytes = MAX_LOADED_BYTES - sum(each.letter.size for each in self.loaded.values())
        entries = iter(entries)
        while len(taken) < wanted and free_bytes > 0 and (entry := next(entries, None)):
            taken.append(entry)
            free_bytes -= entry.size
        return taken
