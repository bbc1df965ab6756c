"""Lets a command clean up when it is told to end."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NoReturn

# SIGHUP comes when the terminal closes, or its SSH connection drops. Windows does not have it.
TERMINATION = tuple(each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP"))


@contextmanager
def on_first_signal(signals: Iterable[signal.Signals], react: Callable[[int], None]) -> Iterator[None]:
    """Calls `react` with the signal's number. A second Ctrl-C or SIGTERM ends the process at once."""

    def handle(number: int, frame: object) -> None:
        # One hang-up arrives twice: from the terminal, and from the shell.
        signal.signal(number, signal.SIG_DFL if number in (signal.SIGINT, signal.SIGTERM) else signal.SIG_IGN)
        react(number)

    # Only the main thread may set a handler, and a signal that `nohup` ignores must stay ignored.
    is_main = threading.current_thread() is threading.main_thread()
    previous = {
        each: signal.signal(each, handle)
        for each in signals
        if is_main and (each is signal.SIGINT or signal.getsignal(each) is not signal.SIG_IGN)
    }
    try:
        yield
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)


@contextmanager
def exit_on_termination() -> Iterator[None]:
    """Turns SIGTERM and SIGHUP into SystemExit. By default they end Python at once, and no `finally` runs."""

    def exit_now(number: int) -> NoReturn:
        raise SystemExit(128 + number)

    with on_first_signal(TERMINATION, exit_now):
        yield
