"""Gives up on a handler that only hangs, which would otherwise take its timeout for every letter."""

from redrive.core.errors import RedriveError

_MOST_IN_A_ROW = 8


class Timeouts:
    """Counts the timeouts that come in a row, and raises RedriveError at too many."""

    def __init__(self, handler: str, remedy: str) -> None:
        self._handler, self._remedy, self._in_a_row = handler, remedy, 0

    def note(self, *, timed_out: bool) -> None:
        self._in_a_row = self._in_a_row + 1 if timed_out else 0
        if self._in_a_row >= _MOST_IN_A_ROW:
            raise RedriveError(
                f"{self._handler} timed out on {_MOST_IN_A_ROW} letters in a row, so no more were tried. "
                f"{self._remedy}, or give a longer --timeout."
            )
