"""Searches that have further pages. Letters move between two pages, so only the same scan can go on."""

import secrets
import threading
import time
from typing import NamedTuple

from redrive.console.recent import Recent
from redrive.core.errors import InputError, PayloadsMissing
from redrive.core.letters.selectors import Selectors
from redrive.flows.ports import Ledger
from redrive.flows.queries import search
from redrive.flows.queries.scan import SearchResult

_KEPT = 32  # Each holds the id of every letter that it has looked at.
_EXPIRED = "This search has expired; search again."


class Bookmark(NamedTuple):
    """A place in a search's matches."""

    search: str
    position: int


class OpenSearch:
    """A scan that is under way, with its matches so far, so that a page can be shown again."""

    def __init__(self, ledger: Ledger, selectors: Selectors) -> None:
        self.key = secrets.token_hex(16)
        self.matches: list[SearchResult] = []
        self.letters_read = 0
        self.has_ended = self.is_in_doubt = False
        self.incomplete = ""  # Names the letters that could not be searched, if there are any.
        self._candidates = search.candidates(ledger, selectors, None, self._note_doubt)
        self._has_failed = False
        self._reading = threading.Lock()

    def read_on(self, wanted: int, seconds: float) -> None:
        """Until it has this many matches in all, or the time is up."""
        with self._reading:
            if self._has_failed:  # A generator that has raised would seem to have ended.
                raise InputError(_EXPIRED)
            try:
                self._read_on(wanted, seconds)
            except PayloadsMissing as error:
                self.has_ended, self.incomplete = True, str(error)
            except Exception:
                self._has_failed = True
                raise

    def _read_on(self, wanted: int, seconds: float) -> None:
        deadline = None
        while len(self.matches) < wanted:
            if (candidate := next(self._candidates, None)) is None:
                self.has_ended = True
                return
            result, matches = candidate
            self.letters_read += 1
            if matches:
                self.matches.append(result)
            # From the first letter, so that a slow index cannot keep a search from advancing.
            deadline = deadline or time.monotonic() + seconds
            if time.monotonic() > deadline:
                return

    def _note_doubt(self) -> None:
        self.is_in_doubt = True


class OpenSearches:
    """The searches that were last used."""

    def __init__(self) -> None:
        self._kept = Recent[OpenSearch](_KEPT)

    def keep(self, open_search: OpenSearch) -> None:
        self._kept.put(open_search.key, open_search)

    def find(self, key: str) -> OpenSearch:
        if (found := self._kept.get(key)) is None:
            raise InputError(_EXPIRED)
        return found
