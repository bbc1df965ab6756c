"""More processes for a large drain, since one spends all of its core inside botocore.

Each runs the same `Drain`, but only in fair weather: it starts once the first process is sending at full
speed, and at the first sign of trouble it lets its letters go and ends. So a sick target still meets one
breaker, a rate is kept in one place, and the first process alone accounts for what is left.
"""

import contextlib
import functools
import gc
import multiprocessing
import os
import random
import signal
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import boto3

from redrive.aws.clients import Clients
from redrive.aws.delivery.target_client import AwsTargetClient
from redrive.aws.drain.dlq import SqsDlq
from redrive.core import arn as arns
from redrive.core.config.schema import Config
from redrive.flows.drain.in_flight import InFlightMessages
from redrive.flows.drain.plan import DrainPlan
from redrive.flows.drain.run import Drain, DrainCounts
from redrive.flows.ports import Clock

ATTEMPTS = 8  # At the DLQ itself, where no pacer retries for us.

_WORTH_IT = 2000
_MOST_PROCESSES = 4


class _Orders(NamedTuple):
    profile: str | None
    credentials: tuple[str, ...]
    queue: str
    plan: DrainPlan
    began: float
    core: int


def target_clients(clients: Clients, config: Config) -> Callable[[str], AwsTargetClient]:
    senders = functools.cache(clients.for_targets)
    for service in ("events", "sqs"):
        # Made now, since later every sending thread would wait for them.
        senders(config.retry.attempt_timeout)(service, clients.session.region_name)
    return lambda target: AwsTargetClient(
        functools.partial(senders, config.for_target(target).retry.attempt_timeout), Clock()
    )


def reduce_garbage_collection() -> None:
    # Letters hold no cycles, and looking for some among them takes a tenth of the time.
    gc.freeze()
    gc.set_threshold(20_000)


class Workers:
    def __init__(self, clients: Clients, dlq: SqsDlq, plan: DrainPlan, began: float) -> None:
        self._members: list[tuple[Any, Connection, Any]] = []
        self._started = False
        if dlq.first_counts.visible < _WORTH_IT or plan.selectors.limit or dlq.arn.endswith(".fifo"):
            return
        session = clients.session
        profile = session.profile_name if session.profile_name in session.available_profiles else None
        # Handed over, so that nobody is asked for an MFA code twice. If they expire, the process ends.
        credentials = tuple(session.get_credentials().get_frozen_credentials())[:3]
        allowed = os.sched_getaffinity(0) if sys.platform == "linux" else range(os.cpu_count() or 1)
        own, *cores = random.sample(sorted(allowed), min(len(allowed), _MOST_PROCESSES))
        _keep_to(own)
        # A fork saves the imports, and is safe on Linux because no thread has started yet.
        context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        for core in cores:
            (theirs, ours), counts = context.Pipe(duplex=False), context.RawArray("q", 2)
            inherited = [ours, *(pipe for _, pipe, _ in self._members)]
            orders = _Orders(profile, credentials, dlq.arn, plan, began, core)
            process = context.Process(target=_work, args=(orders, theirs, counts, inherited), daemon=True)
            process.start()
            theirs.close()
            self._members.append((process, ours, counts))

    def watch(self, work: Drain) -> None:
        work.tally.by_others = sum(counts[0] for _, _, counts in self._members)
        if not self._started and (targets := work.at_full_speed):
            self._started = True
            for _, pipe, _ in self._members:
                with contextlib.suppress(OSError):
                    pipe.send(targets)

    def dismiss(self, tally: DrainCounts) -> None:
        for _, pipe, _ in self._members:
            pipe.close()
        for process, _, counts in self._members:
            process.join()
            tally.undeleted += counts[1]
        tally.by_others = sum(counts[0] for _, _, counts in self._members)


def _keep_to(core: int) -> None:
    # Threads that pass the GIL from core to core cost half as much again as threads that share one.
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, {core})


def _work(orders: _Orders, pipe: Connection, counts: Any, inherited: list[Connection]) -> None:
    # The first process decides when to stop. However it ends, even by SIGKILL, the pipe closes.
    for end in inherited:
        end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # Whatever goes wrong here, the first process meets too, and reports.
    with contextlib.suppress(Exception):
        profile, credentials, queue, plan, began, core = orders
        _keep_to(core)
        session = boto3.Session(*credentials, region_name=arns.of(queue).region, profile_name=profile)
        clients = Clients(session, attempts=ATTEMPTS)
        in_flight = InFlightMessages(SqsDlq(clients, queue), Clock())
        work = Drain(in_flight, plan, target_clients(clients, plan.config), full_speed_only=True)
        work.began = began
        reduce_garbage_collection()
        work.proven = pipe.recv()

        def watch(tally: DrainCounts) -> None:
            counts[0] = tally.delivered
            if pipe.poll():
                work.stop.set()

        try:
            work.run([], watch)
        finally:
            in_flight.close()
            counts[:] = work.tally.delivered, in_flight.deleting
