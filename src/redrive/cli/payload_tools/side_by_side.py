"""Works through many letters, a few at once, and shows how far it has come."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import click

from redrive.cli import options, output
from redrive.core.config import validators
from redrive.core.util import units

T = TypeVar("T")
R = TypeVar("R")

_LOG_EVERY = 10.0
_QUEUED_PER_THREAD = 8  # So that one slow letter does not leave the other threads idle.

running_options = options.together(
    click.option(
        "--timeout",
        type=options.Parsed("TIME", validators.duration("1s", "1h")),
        default="60s",
        show_default=True,
        help="The longest that your command may take on one payload.",
    ),
    click.option(
        "--parallel",
        type=click.IntRange(1, 64),
        default=4,
        show_default=True,
        metavar="N",
        help="How many payloads it gets at once.",
    ),
)


def mapped(
    work: Callable[[T], R], items: Iterable[T], total: int | None, *, threads: int, stop: threading.Event
) -> Generator[R, None, None]:
    """As `map`, in order and in bounded memory. However it ends, it sets `stop` for the work under way."""
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[R]] = deque()

    def results() -> Iterator[R]:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= threads * _QUEUED_PER_THREAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    try:
        yield from with_progress(results(), total)
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def with_progress(results: Iterable[R], total: int | None) -> Iterator[R]:
    """A bar on a terminal, and elsewhere a line now and then."""
    began = logged_at = time.monotonic()
    with output.progress_bar() as bar:
        task = bar.add_task("", total=total, note="")
        for done, result in enumerate(results, 1):
            bar.update(task, completed=done)
            if bar.disable and (now := time.monotonic()) > logged_at + _LOG_EVERY:
                logged_at, of_total = now, f" of {total:,}" if total else ""
                output.verbatim(f"{units.span(now - began)}: {done:,}{of_total}", stderr=True)
            yield result
