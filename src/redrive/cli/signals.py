"""Lets a command clean up when it is told to end."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn


@contextmanager
def exit_on_termination() -> Iterator[None]:
    """Turns SIGTERM and SIGHUP into SystemExit. By default they end Python at once, and no `finally` runs."""

    def exit_now(number: int, frame: object) -> NoReturn:
        raise SystemExit(128 + number)

    ending = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]  # Windows has no SIGHUP.
    # Only the main thread may set a handler, and a signal that `nohup` ignores must stay ignored.
    is_main = threading.current_thread() is threading.main_thread()
    handled = [each for each in ending if is_main and signal.getsignal(each) is signal.SIG_DFL]
    for each in handled:
        signal.signal(each, exit_now)
    try:
        yield
    finally:
        for each in handled:
            signal.signal(each, signal.SIG_DFL)
