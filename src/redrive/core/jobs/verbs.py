"""What a job can do to its letters. Each verb has a handler in `flows/jobs/handlers`."""

from redrive.core.letters.enums import State
from redrive.core.util.open_enum import OpenEnum


class Verb(OpenEnum):
    """The type of a job."""

    RETRY = "retry"
    RESEND = "resend"  # A letter that has been delivered.
    COPY = "copy"
    DISCARD = "discard"
    RESTORE = "restore"
    ERASE = "erase"
    IMPORT = "import"
    MOVE = "move"

    @property
    def acts_on(self) -> tuple[State, ...]:
        """The states of the letters that it can be applied to."""
        return _ACTS_ON.get(self, tuple(State))

    @property
    def sends(self) -> bool:
        return self is Verb.RETRY or self.is_extra_send

    @property
    def is_extra_send(self) -> bool:
        """It sends an event on purpose though it may have been delivered, and changes no letter's state."""
        return self in (Verb.RESEND, Verb.COPY)


_UNFINISHED = (State.HELD, State.PARKED, State.WAITING)
_ACTS_ON = {
    Verb.RETRY: _UNFINISHED,
    Verb.RESEND: (State.DELIVERED,),
    # A waiting letter would have to wait for its copy.
    Verb.COPY: (State.HELD, State.PARKED, State.DELIVERED, State.DISCARDED),
    Verb.DISCARD: _UNFINISHED,
    Verb.RESTORE: (State.DISCARDED,),
}
