"""The threads and waits of a drain, which the simulation replaces with its own."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass


def _start(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


@dataclass(frozen=True)
class Threads:
    """Makes all that runs at the same time as its caller, or blocks it."""

    start: Callable[[Callable[[], None]], threading.Thread] = _start
    pool: Callable[[int], Executor] = ThreadPoolExecutor
    event: Callable[[], threading.Event] = threading.Event
    condition: Callable[[], threading.Condition] = threading.Condition
