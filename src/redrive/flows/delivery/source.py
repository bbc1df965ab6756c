"""Where the letters to send come from."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from redrive.core.delivery.pacing import MAX_ROUND
from redrive.core.letters.change import Change
from redrive.core.letters.enums import HoldScope
from redrive.core.letters.failure import Failure
from redrive.core.letters.letter import IndexEntry, Letter
from redrive.core.origins import ParsedLetter

MAX_LOADED_LETTERS = 4000
FEWEST_LOADED = 20
MOST_PROBES = 8  # The letters behind a failing FIFO head that may be tried to see whether it is poison.


@dataclass(slots=True)
class LoadedLetter:
    """A letter in memory, with its message parsed once for all its attempts."""

    letter: Letter
    parsed: ParsedLetter | None  # None if the content is gone, or was not needed.
    group: str | None = None  # Its FIFO group, or empty if it has none. None until its request is built.
    problem: str = ""  # Why it cannot be sent, if that was known as it was loaded.

    @property
    def blocks_its_group(self) -> bool:
        """Nothing may overtake it, so the rest of its FIFO group would only take up room in a round."""
        return bool(self.letter.failed_sends or self.letter.attempts)

    @classmethod
    def of(cls, letter: Letter) -> "LoadedLetter":
        return cls(letter, letter.content.parse() if letter.content else None)


class Refusal(NamedTuple):
    """A refusal that applies to a letter, and what that letter holds back in its turn."""

    failure: Failure
    scope: HoldScope = HoldScope.NOTHING


class LetterSource(ABC):
    """Keeps the next letters for one target in memory, oldest first.

    There are three: a lane's backlog, a job's selection, and the messages that drain has received.
    """

    by_operator = False  # An operator chose these letters, and so answers for their age and mode.
    gives_up_early = False  # It stops after a few failures, so a failing FIFO head must be probed sooner.
    failures_between_probes = 10  # Of a FIFO head that has had all its attempts.
    to = ""  # Where they go, if not to their own target.
    token_suffix = ""  # So that a target does not take a send that is meant as a repeat of an earlier one.
    max_loaded_bytes = 48 << 20

    def __init__(self) -> None:
        self.loaded: dict[str, LoadedLetter] = {}
        self.has_groups = False  # A letter has turned out to be in a FIFO group.

    def __iter__(self) -> Iterator[LoadedLetter]:
        return iter(list(self.loaded.values()))

    @abstractmethod
    def load_more(self, wanted: int) -> bool:
        """Load up to this many more letters, and say whether any came."""

    @property
    def loaded_bytes(self) -> int:
        return sum(each.letter.size for each in self.loaded.values())

    def untried(self, wanted: int) -> list[LoadedLetter]:
        """Letters that have not been sent yet, oldest first. It loads more if there are too few."""
        if len(untried := self._loaded_untried()) >= wanted:
            return untried
        self._load_untried(MAX_ROUND if wanted > FEWEST_LOADED else FEWEST_LOADED)
        return self._loaded_untried()

    def untried_sample(self, wanted: int, random: Random) -> list[LoadedLetter]:
        """Letters that have not been sent yet, from as far and wide as it can reach, in no order."""
        untried = self.untried(MAX_LOADED_LETTERS)
        return random.sample(untried, min(len(untried), max(wanted, FEWEST_LOADED)))

    def note_refusal(self, refusal: Failure) -> None:
        """The target has refused Redrive's own calls for several letters, and accepted none."""
        return

    def refusal_for(self, letter: Letter) -> Refusal | None:
        """The refusal, if any, for which this letter is to be held without being tried."""
        return None

    def unload_blocked(self, groups: Sequence[Sequence[LoadedLetter]]) -> None:
        """Given the loaded letters of each FIFO group, it may forget for now those that cannot be sent."""
        return

    def unload_sample(self) -> None:
        """Forget any letters that were loaded out of turn."""
        return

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
        free_bytes = self.max_loaded_bytes - self.loaded_bytes
        entries = iter(entries)
        while len(taken) < wanted and free_bytes > 0 and (entry := next(entries, None)):
            taken.append(entry)
            free_bytes -= entry.size
        return taken

    def _load_untried(self, wanted: int) -> None:
        self.load_more(wanted)

    def _loaded_untried(self) -> list[LoadedLetter]:
        return [each for each in self.loaded.values() if not each.letter.has_failed]
