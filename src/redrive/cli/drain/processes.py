"""Starts the worker processes of a large drain, and makes each process fast."""

import contextlib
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
from pathlib import Path
from typing import Any, NamedTuple, cast

from botocore.credentials import Credentials, ReadOnlyCredentials

from redrive.aws.clients import Clients
from redrive.aws.delivery.target_client import AwsTargetClient
from redrive.aws.drain.dlq import SqsDlq
from redrive.aws.operator.explain_errors import explained
from redrive.aws.transport.compiled import COMPILED
from redrive.aws.transport.credentials import SharedCredentials
from redrive.aws.transport.session import Session
from redrive.cli.signals import TERMINATION
from redrive.core import arn as arns
from redrive.core.config.schema import Config
from redrive.core.errors import RedriveError
from redrive.flows.drain import workers
from redrive.flows.drain.in_flight import InFlightMessages
from redrive.flows.drain.plan import DrainPlan
from redrive.flows.drain.run import Drain
from redrive.flows.drain.threads import Threads
from redrive.flows.ports import Clock

_ATTEMPTS = 8  # At the DLQ itself, where no pacer retries for us.

_FEWEST_MESSAGES = 2000
_MOST_PROCESSES = 4


class _WorkerArguments(NamedTuple):
    """What a worker needs in order to join the main process's drain."""

    profile: str | None
    credentials: ReadOnlyCredentials
    queue: str
    plan: DrainPlan
    began: float
    core: int


def clients_of(session: Session) -> Clients:
    return Clients(session, attempts=_ATTEMPTS, transport=COMPILED)


def target_clients(clients: Clients, config: Config) -> Callable[[str], AwsTargetClient]:
    clients_by_timeout = functools.cache(clients.for_targets)
    for service in ("events", "sqs"):
        # Made now, since later every sending thread would wait for them.
        clients_by_timeout(config.retry.attempt_timeout)(service, clients.session.region_name)

    @functools.cache  # So that a sender need not look up again what the preview has just looked up.
    def target_client(target: str) -> AwsTargetClient:
        timeout = config.for_target(target).retry.attempt_timeout
        return AwsTargetClient(functools.partial(clients_by_timeout, timeout), Clock())

    return target_client


def reduce_garbage_collection() -> None:
    # Letters hold no cycles, and looking for some among them takes a tenth of the time.
    gc.freeze()
    gc.set_threshold(20_000)


def start_workers(clients: Clients, dlq: SqsDlq, plan: DrainPlan, drain: Drain) -> workers.Workers:
    session = clients.session
    credentials = cast(Credentials, session.get_credentials()).get_frozen_credentials
    started: list[workers.Worker] = []
    is_large = dlq.first_counts.visible >= _FEWEST_MESSAGES
    # A worker releases its messages as it ends, and those that it had copied would be copied again.
    needs_one_process = plan.selectors.limit or plan.copy_id or plan.group or dlq.arn.endswith(".fifo")
    if is_large and not needs_one_process:
        profile = session.profile_name if session.profile_name in session.available_profiles else None
        allowed = os.sched_getaffinity(0) if sys.platform == "linux" else range(os.cpu_count() or 1)
        own_core, *other_cores = random.sample(sorted(allowed), min(len(allowed), _MOST_PROCESSES))
        _pin_to(own_core)
        for core in other_cores:
            arguments = _WorkerArguments(profile, credentials(), dlq.arn, plan, drain.began, core)
            started.append(_start_process(arguments, started))
    return workers.Workers(drain, started, credentials)


def _start_process(arguments: _WorkerArguments, others: list[workers.Worker]) -> workers.Worker:
    # A fork saves the imports, and is safe on Linux because no thread has started yet.
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    our_end, its_end = context.Pipe()
    inherited = [our_end, *(worker.pipe for worker in others)]
    process = context.Process(target=_main, args=(arguments, its_end, inherited), daemon=True)
    process.start()
    its_end.close()

    def wait_for_exit() -> int | None:
        process.join()
        status: int | None = process.exitcode
        return status

    return workers.Worker(our_end, wait_for_exit)


def _pin_to(core: int) -> None:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            # Threads that pass the GIL from core to core cost half as much again as threads that share one.
            os.sched_setaffinity(0, {core})
            # Or a thread whose reply has come would interrupt the running one, only to wait for the GIL.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _main(arguments: _WorkerArguments, pipe: Connection, inherited: list[Connection]) -> None:
    # The main process decides when to stop.
    for end in inherited:
        end.close()
    for number in (signal.SIGINT, *TERMINATION):
        signal.signal(number, signal.SIG_IGN)
    try:
        with explained():
            _work(arguments, pipe)
    except Exception as error:
        with contextlib.suppress(OSError):
            pipe.send(workers.Report(fault=_describe(error)))


def _describe(error: Exception) -> str:
    if isinstance(error, RedriveError):
        return str(error)
    # Where, and not its text, which could quote a payload.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {Path(frame.filename).name}, line {frame.lineno}."


def _work(arguments: _WorkerArguments, pipe: Connection) -> None:
    _pin_to(arguments.core)
    credentials = SharedCredentials(arguments.credentials)
    session = credentials.session(arguments.profile, arns.of(arguments.queue).region)
    clients, plan = clients_of(session), arguments.plan
    in_flight = InFlightMessages(SqsDlq(clients, arguments.queue), Clock(), Threads())
    drain = Drain(in_flight, plan, target_clients(clients, plan.config), full_speed_only=True)
    drain.began = arguments.began
    reduce_garbage_collection()
    workers.work(drain, pipe, credentials.renew)
