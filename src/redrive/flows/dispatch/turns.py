"""A lane's backlog and its jobs take turns, a round each, so that none waits for another to end."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from redrive.flows.dispatch.leased_lane import AT_ONCE

LOOK_AGAIN_WITHIN = 2.0  # How long a pause, a new job or a new letter may go unnoticed.

_SHORT_WAIT = 1.0  # Not worth reading the counters before and after.
_LONG_TURN = 5.0  # After a longer one, such as a wait for a slow function, the others get as much time.
_IDLE_SHARE = 0.1  # Of the lane's time, the most that goes on finding that there is nothing to do.


class Work(ABC):
    """The backlog of a lane, or one job in it."""

    again_at = AT_ONCE  # What its last step returned.
    last_turn_at = 0.0
    idle_until = 0.0
    gives_way_until = 0.0  # To any other that has more to do.

    @abstractmethod
    def ready_at(self) -> float:
        """When its pacer allows another round."""

    @abstractmethod
    def step(self) -> float:
        """Do a piece of work if there is one. Returns when there may be another."""


def next_in_turn(works: Sequence[Work], now: float) -> Work | None:
    """None if all of them have to wait."""
    may_go = [work for work in _not_giving_way(works, now) if _turn_at(work, works, now) <= now]
    return min(may_go, key=lambda work: work.last_turn_at, default=None)


def take_turn(work: Work, now: Callable[[], float]) -> None:
    started = now()
    work.again_at = work.step()
    work.last_turn_at = ended = now()
    took = ended - started
    work.idle_until = min(work.again_at, ended + max(LOOK_AGAIN_WITHIN, took / _IDLE_SHARE))
    work.gives_way_until = ended + took if took > _LONG_TURN else 0


def due(works: Sequence[Work], now: float) -> float:
    """When any of them may have more to do."""
    return min(_short_wait(work, now) or work.again_at for work in _not_giving_way(works, now))


def _not_giving_way(works: Sequence[Work], now: float) -> Sequence[Work]:
    others = [work for work in works if work.gives_way_until <= now]
    have_more_to_do = any(work.again_at <= now + _SHORT_WAIT for work in others)
    return others if have_more_to_do else works


def _turn_at(work: Work, works: Sequence[Work], now: float) -> float:
    return _short_wait(work, now) or (work.idle_until if len(works) > 1 else now)


def _short_wait(work: Work, now: float) -> float | None:
    ready_at = work.ready_at()
    return ready_at if now < ready_at <= now + _SHORT_WAIT else None
