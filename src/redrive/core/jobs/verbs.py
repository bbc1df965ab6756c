"""What a job can do to its letters. Each verb has a handler in `flows/jobs/handlers`."""

from redrive.core.letters.enums import State
from redrive.core.util.open_enum import OpenEnum


class Verb(OpenEnum):
    """The type of a job."""

    RETRY = "retry"
    DISCARD = "discard"
    RESTORE = "restore"
    ERASE = "erase"
    IMPORT = "import"
    MOVE = "move"

    @property
    def acts_on(self) -> tuple[State, ...]:
        """The states of the letters that it can be applied to."""
        return _ACTS_ON.get(self, tuple(State))


_UNFINISHED = (State.HELD, State.PARKED, State.WAITING)
_ACTS_ON = {Verb.RETRY: _UNFINISHED, Verb.DISCARD: _UNFINISHED, Verb.RESTORE: (State.DISCARDED,)}
