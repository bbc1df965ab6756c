"""More processes for a large drain, since one spends all of its core on its calls.

Each worker runs the same `Drain`, but only at full speed: it starts once the main process is sending so,
and as soon as anything limits a target it makes its messages visible and ends. So a failing target still
meets one breaker, a rate is kept in one place, and the main process alone accounts for what is left.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from redrive.flows.drain.counts import DrainCounts
from redrive.flows.drain.run import Drain


class Pipe(Protocol):
    """One end of a connection between the main process and a worker."""

    def send(self, obj: Any) -> None:
        """Raises OSError if the other process has ended."""

    def recv(self) -> Any:
        """Raises EOFError or OSError if the other process has ended."""

    def poll(self) -> bool: ...


class Order(NamedTuple):
    """From the main process: work, with these credentials. None in its place means stop."""

    healthy_targets: Sequence[str]
    credentials: Any


class Release(NamedTuple):
    """From the main process: it knows which letters have failed, so it may now be given their messages."""


class Report(NamedTuple):
    """From a worker."""

    delivered: int = 0  # So far.
    failed: Mapping[str, str] | None = None  # `Drain.failed_here`. It keeps them hidden until a Release.
    undeleted: Sequence[str] = ()  # The ids of messages that it delivered, and could not delete.
    fault: str = ""


@dataclass
class Worker:
    """The main process's view of one worker."""

    pipe: Pipe
    wait_for_exit: Callable[[], int | None]  # Returns its exit status.
    delivered: int = 0
    fault: str = ""
    is_stopping: bool = False
    has_ended: bool = False


class Workers:
    """The main process's side. A small, limited or FIFO drain has no workers."""

    def __init__(self, drain: Drain, workers: Sequence[Worker], credentials: Callable[[], Any]) -> None:
        """`credentials` gives the main process's own, which it renews before they expire."""
        self._drain, self._workers, self._credentials = drain, workers, credentials
        self._order: Order | None = None

    def update(self) -> None:
        """Read the reports, and keep the workers at work for as long as the drain is at full speed."""
        for worker in self._workers:
            while not worker.has_ended and worker.pipe.poll():
                self._read_report(worker)
        working = [worker for worker in self._workers if not (worker.is_stopping or worker.has_ended)]
        if working and (targets := self._drain.targets_at_full_speed):
            credentials = self._credentials()
            if not self._order or credentials != self._order.credentials:
                self._order = Order(targets, credentials)
                for worker in working:
                    _send(worker, self._order)
        elif self._order:
            for worker in working:
                _send(worker, None)
        self._drain.has_workers = bool(self._order) and not all(each.has_ended for each in self._workers)

    def stop(self) -> list[str]:
        """Wait for the workers to end. Returns why any of them failed."""
        for worker in self._workers:
            _send(worker, None)
        for worker in self._workers:
            while not worker.has_ended:
                self._read_report(worker)
            if status := worker.wait_for_exit():
                worker.fault = (
                    f"it exited with status {status}. Its last deliveries may be uncounted, "
                    "and those that it had not yet deleted may be sent twice."
                )
        return [worker.fault for worker in self._workers if worker.fault]

    def _read_report(self, worker: Worker) -> None:
        try:
            report: Report = worker.pipe.recv()
        except (EOFError, OSError):
            worker.has_ended = True
            return
        worker.delivered = max(worker.delivered, report.delivered)
        worker.fault = worker.fault or report.fault
        self._drain.counts.delivered_by_workers = sum(each.delivered for each in self._workers)
        self._drain.in_flight.delete_when_received(report.undeleted)
        if report.failed is not None:
            self._drain.failed_elsewhere |= report.failed
            worker.is_stopping = True
            with suppress(OSError):
                worker.pipe.send(Release())


def _send(worker: Worker, order: Order | None) -> None:
    if not worker.is_stopping:
        worker.is_stopping = order is None
        with suppress(OSError):  # It has ended, and `stop` will say why.
            worker.pipe.send(order)


def work(drain: Drain, pipe: Pipe, use_credentials: Callable[[Any], None]) -> None:
    """A worker's side. However the main process ends, even by SIGKILL, the pipe closes and this stops."""
    told_to_stop = may_release = False

    def read_order() -> None:
        nonlocal told_to_stop, may_release
        try:
            order: Order | Release | None = pipe.recv()
        except (EOFError, OSError):
            order = Release()
        if isinstance(order, Order):
            drain.healthy_targets = order.healthy_targets
            use_credentials(order.credentials)
        else:
            told_to_stop, may_release = True, isinstance(order, Release)
            drain.stop.set()

    def report(**news: Any) -> None:
        with suppress(OSError):
            pipe.send(Report(drain.counts.delivered, **news))

    def on_progress(counts: DrainCounts) -> None:
        report()
        while not told_to_stop and pipe.poll():
            read_order()

    read_order()
    if told_to_stop:
        return
    try:
        drain.run([], on_progress)
    finally:
        report(failed=drain.failed_here)
        while not may_release:
            read_order()
        drain.in_flight.close()
        report(undeleted=list(drain.in_flight.undeleted))
    if drain.in_flight.error:
        raise drain.in_flight.error
