"""More processes for a large drain, since one spends all of its core inside botocore.

Each worker runs the same `Drain`, but only at full speed: it starts once the main process is sending so,
and as soon as anything limits a target it makes its messages visible and ends. So a failing target still
meets one breaker, a rate is kept in one place, and the main process alone accounts for what is left.
"""

import contextlib
import ctypes
import functools
import gc
import multiprocessing
import os
import random
import signal
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple, cast

from botocore.credentials import Credentials

from redrive.aws.clients import Clients
from redrive.aws.delivery.target_client import AwsTargetClient
from redrive.aws.drain.dlq import SqsDlq
from redrive.aws.operator.explain_errors import explained
from redrive.aws.transport.session import Session
from redrive.cli import output
from redrive.core import arn as arns
from redrive.core.config.schema import Config
from redrive.core.errors import RedriveError
from redrive.flows.drain.counts import DrainCounts
from redrive.flows.drain.in_flight import InFlightMessages
from redrive.flows.drain.plan import DrainPlan
from redrive.flows.drain.run import Drain
from redrive.flows.ports import Clock

ATTEMPTS = 8  # At the DLQ itself, where no pacer retries for us.

_FEWEST_MESSAGES = 2000
_MOST_PROCESSES = 4
_MAX_FAULT_BYTES = 1000


class _WorkerArguments(NamedTuple):
    """What a worker needs in order to join the main process's drain."""

    profile: str | None
    credentials: tuple[str, str, str | None]
    queue: str
    plan: DrainPlan
    began: float
    core: int


class _WorkerReport(ctypes.Structure):
    """Shared memory that a worker writes and the main process reads."""

    _fields_ = (
        ("delivered", ctypes.c_int64),
        ("undeleted", ctypes.c_int64),
        ("fault", ctypes.c_char * _MAX_FAULT_BYTES),
    )


class _Worker(NamedTuple):
    """The main process's handles on one worker."""

    process: BaseProcess
    pipe: Connection  # Sending the healthy targets starts its work, and closing the pipe stops it.
    report: _WorkerReport


def target_clients(clients: Clients, config: Config) -> Callable[[str], AwsTargetClient]:
    clients_by_timeout = functools.cache(clients.for_targets)
    for service in ("events", "sqs"):
        # Made now, since later every sending thread would wait for them.
        clients_by_timeout(config.retry.attempt_timeout)(service, clients.session.region_name)

    def target_client(target: str) -> AwsTargetClient:
        timeout = config.for_target(target).retry.attempt_timeout
        return AwsTargetClient(functools.partial(clients_by_timeout, timeout), Clock())

    return target_client


def reduce_garbage_collection() -> None:
    # Letters hold no cycles, and looking for some among them takes a tenth of the time.
    gc.freeze()
    gc.set_threshold(20_000)


class Workers:
    """The worker processes of one drain. A small, limited or FIFO drain has none."""

    def __init__(self, clients: Clients, dlq: SqsDlq, plan: DrainPlan, began: float) -> None:
        self._workers: list[_Worker] = []
        self._working = False
        if dlq.first_counts.visible < _FEWEST_MESSAGES or plan.selectors.limit or dlq.arn.endswith(".fifo"):
            return
        session = clients.session
        profile = session.profile_name if session.profile_name in session.available_profiles else None
        # Handed over, so that nobody is asked for an MFA code twice. If they expire, the process ends.
        frozen: Any = cast(Credentials, session.get_credentials()).get_frozen_credentials()
        credentials = (frozen.access_key, frozen.secret_key, frozen.token)
        allowed = os.sched_getaffinity(0) if sys.platform == "linux" else range(os.cpu_count() or 1)
        own_core, *other_cores = random.sample(sorted(allowed), min(len(allowed), _MOST_PROCESSES))
        _pin_to(own_core)
        for core in other_cores:
            self._start_process(_WorkerArguments(profile, credentials, dlq.arn, plan, began, core))

    def _start_process(self, arguments: _WorkerArguments) -> None:
        # A fork saves the imports, and is safe on Linux because no thread has started yet.
        context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        reading_end, writing_end = context.Pipe(duplex=False)
        report = context.RawValue(_WorkerReport)
        inherited = [writing_end, *(worker.pipe for worker in self._workers)]
        process = context.Process(target=_main, args=(arguments, reading_end, report, inherited), daemon=True)
        process.start()
        reading_end.close()
        self._workers.append(_Worker(process, writing_end, report))

    def update(self, drain: Drain) -> None:
        """Count what the workers have delivered, and set them to work once the drain is at full speed."""
        drain.counts.delivered_by_workers = sum(worker.report.delivered for worker in self._workers)
        if not self._working and (targets := drain.targets_at_full_speed):
            self._working = True
            for worker in self._workers:
                with contextlib.suppress(OSError):  # It has ended, and `stop` will say why.
                    worker.pipe.send(targets)

    def stop(self, counts: DrainCounts) -> None:
        """Wait for the workers to end, add up what they did, and tell of any that failed."""
        for worker in self._workers:
            worker.pipe.close()
        for worker in self._workers:
            worker.process.join()
            if fault := _fault_of(worker):
                output.say((f"A worker process stopped early: {fault}", "yellow"), stderr=True)
        counts.delivered_by_workers = sum(worker.report.delivered for worker in self._workers)
        counts.undeleted_by_workers = sum(worker.report.undeleted for worker in self._workers)


def _fault_of(worker: _Worker) -> str:
    if worker.process.exitcode:
        return (
            f"it exited with status {worker.process.exitcode}. "
            "Letters that it had sent and not yet deleted may be sent twice."
        )
    return str(worker.report.fault.decode(errors="replace"))


def _pin_to(core: int) -> None:
    # Threads that pass the GIL from core to core cost half as much again as threads that share one.
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, {core})


def _main(
    arguments: _WorkerArguments, pipe: Connection, report: _WorkerReport, inherited: list[Connection]
) -> None:
    # The main process decides when to stop. However it ends, even by SIGKILL, the pipe closes.
    for end in inherited:
        end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        with explained():
            _work(arguments, pipe, report)
    except (EOFError, BrokenPipeError):
        pass  # The main process has closed the pipe, and so has no more need of this one.
    except Exception as error:
        report.fault = _describe(error).encode(errors="replace")[:_MAX_FAULT_BYTES]


def _describe(error: Exception) -> str:
    if isinstance(error, RedriveError):
        return str(error)
    # Where, and not its text, which could quote a payload.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {Path(frame.filename).name}, line {frame.lineno}."


def _work(arguments: _WorkerArguments, pipe: Connection, report: _WorkerReport) -> None:
    _pin_to(arguments.core)
    session = Session(
        *arguments.credentials, region_name=arns.of(arguments.queue).region, profile_name=arguments.profile
    )
    clients, plan = Clients(session, attempts=ATTEMPTS), arguments.plan
    in_flight = InFlightMessages(SqsDlq(clients, arguments.queue), Clock())
    drain = Drain(in_flight, plan, target_clients(clients, plan.config), full_speed_only=True)
    drain.began = arguments.began
    reduce_garbage_collection()
    drain.healthy_targets = pipe.recv()

    def on_progress(counts: DrainCounts) -> None:
        report.delivered = counts.delivered
        if pipe.poll():
            drain.stop.set()

    try:
        drain.run([], on_progress)
    finally:
        in_flight.close()
        report.delivered = drain.counts.delivered
        report.undeleted = in_flight.deleting
