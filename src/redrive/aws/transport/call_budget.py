"""Bounds the calls to targets that a drain makes together, since each of them needs a connection."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_MOST_FROM_ONE_THREAD = 50
_MOST_IN_ALL = 160  # A little more than one target can take.


class CallBudget:
    """Nobody waits for it: a thread may always make one call, so targets that hang only slow others."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._under_way = 0

    @contextmanager
    def take(self, wanted: int) -> Iterator[int]:
        """Yields how many of these calls to make now."""
        with self._lock:
            granted = max(1, min(wanted, _MOST_FROM_ONE_THREAD, _MOST_IN_ALL - self._under_way))
            self._under_way += granted
        try:
            yield granted
        finally:
            with self._lock:
                self._under_way -= granted
