"""`redrive drain`."""

import re
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from redrive.aws.clients import Clients
from redrive.aws.drain.dlq import SqsDlq
from redrive.aws.drain.set_aside import SetAsideFile, SetAsideQueue
from redrive.aws.operator import probes
from redrive.aws.operator.explain_errors import explained
from redrive.cli import options, output
from redrive.cli.drain import display, dlq_access, processes
from redrive.core import arn as arns
from redrive.core.config import validators
from redrive.core.config.schema import Config
from redrive.core.delivery.reach import Reach
from redrive.core.errors import InputError, RedriveError
from redrive.core.letters.failure import Failure
from redrive.core.letters.message import Message
from redrive.core.letters.selectors import Selectors
from redrive.flows.delivery import redirects
from redrive.flows.drain import peek as peeking
from redrive.flows.drain.counts import DrainCounts
from redrive.flows.drain.in_flight import InFlightMessages
from redrive.flows.drain.plan import DrainPlan
from redrive.flows.drain.run import Drain, SetAside
from redrive.flows.drain.workers import Workers
from redrive.flows.ports import TargetClient

_SAMPLE = 1000
_SAMPLE_IF_UNASKED = 10  # Nobody will study the preview.


@click.command()
@click.option(
    "--rate", type=options.Parsed("N|unlimited", validators.rate), help="Letters a second, to each target."
)
@click.option(
    "--to", type=options.Parsed("ARN", validators.arn()), help="Send here instead of to their own target."
)
@click.option(
    "--park-to", metavar="FILE|QUEUE", help="Move the letters that are not delivered to a file, or a queue."
)
@click.option(
    "--give-up-after",
    type=options.Parsed("TIME", validators.duration("1s", "12h")),
    default="10m",
    show_default=True,
    help="Leave the letters of a target that has failed for this long.",
)
@dlq_access.shared_options
def drain(
    queue: str,
    selectors: Selectors,
    max_age: float | None,
    rate: float | None,
    to: str | None,
    park_to: str | None,
    give_up_after: float,
    config: Config,
    as_json: bool,
    profile: str | None,
    region: str | None,
    yes: bool,
) -> None:
    """Send a DLQ's letters to their own targets, and delete each once its target has accepted it.

    QUEUE is a name, URL or ARN. By default it takes the letters whose action is `redrive`. Once you have
    mended the cause of others, --cause, --state, --incident and --max-age take those.
    """
    with explained():
        clients, dlq = dlq_access.open_dlq(queue, profile, region, yes)
        config = dlq_access.under_residency(config, clients, dlq, to)
        plan = DrainPlan(config, selectors, max_age, rate, to or "")
        if to:
            redirects.check_address(to, [dlq.arn])
            redirects.check_reach(
                to, dlq.arn, Reach(probes.exists_for_sender(clients, arns.of(dlq.arn).account, to))
            )
        set_aside = _open_set_aside(park_to, clients, dlq, config) if park_to else None
        with dlq_access.receiving(dlq) as in_flight:
            target_clients = processes.target_clients(clients, config)
            run = Drain(in_flight, plan, target_clients, set_aside=set_aside, give_up_after=give_up_after)
            workers = processes.start_workers(clients, dlq, plan, run)
            try:
                sample = _preview_and_ask(in_flight, dlq, plan, target_clients, park_to, yes)
            except BaseException:
                workers.stop()
                raise
            processes.reduce_garbage_collection()
            with _stopping_on_signal(run.stop) as signals:
                try:
                    if sample is not None:
                        _run_with_progress(run, sample, workers, dlq, selectors.limit)
                finally:
                    for fault in workers.stop():
                        output.say((f"A worker process stopped early: {fault}", "yellow"), stderr=True)
                    display.report(run.counts, len(in_flight), bool(signals), as_json)
    if signals or in_flight.undeleted or not run.counts.is_complete:
        raise click.exceptions.Exit(1)


def _preview_and_ask(
    in_flight: InFlightMessages,
    dlq: SqsDlq,
    plan: DrainPlan,
    target_clients: Callable[[str], TargetClient],
    park_to: str | None,
    yes: bool,
) -> list[Message] | None:
    """Returns the messages that it sampled, which are still in flight; None if it is not to run."""
    size = _SAMPLE_IF_UNASKED if yes else _SAMPLE
    sample = peeking.sample(in_flight, min(size, plan.selectors.limit or size))
    with _kept_hidden(in_flight):
        display.print_summary(display.summary(dlq, sample, plan, target_clients), stderr=True)
        if not (sample or dlq.first_counts.total or yes):
            return None  # The counts lag, so a run could still find letters, and nobody has agreed to one.
        options.confirm(display.question(plan, park_to), yes)
    return sample


def _run_with_progress(
    run: Drain, sample: list[Message], workers: Workers, dlq: SqsDlq, limit: int | None
) -> None:
    with display.progress(dlq, limit) as show:

        def on_progress(counts: DrainCounts) -> None:
            workers.update()
            show(counts)

        run.run(sample, on_progress)


def _open_set_aside(place: str, clients: Clients, dlq: SqsDlq, config: Config) -> SetAside:
    # A queue's name has no slash and no dot, bar that of .fifo.
    is_arn_or_url = place.startswith(("arn:", "http://", "https://"))
    if not is_arn_or_url and re.search(r"[/\\]|\.(?!fifo$)", place):
        return SetAsideFile(Path(place))
    try:
        queue = SqsDlq(clients, place)
    except InputError as error:
        raise InputError(f"{error} For a file, write ./{place}") from None
    if queue.arn == dlq.arn:
        raise InputError("--park-to names the DLQ itself. Name another queue, or a file.")
    region = arns.of(queue.arn).region
    if any(region not in allowed for allowed in config.region_lists):
        raise RedriveError(
            f"{Failure.of_residency(region).signature.capitalize()}. "
            "Park letters in a queue in an allowed region."
        )
    return SetAsideQueue(queue)


@contextmanager
def _kept_hidden(in_flight: InFlightMessages) -> Iterator[None]:
    """Keeps the sample hidden for as long as the operator thinks."""
    answered = threading.Event()

    def keep_hidden() -> None:
        while not answered.wait(1):
            in_flight.keep_hidden()

    thread = threading.Thread(target=keep_hidden, daemon=True)
    thread.start()
    try:
        yield
    finally:
        answered.set()
        thread.join()


@contextmanager
def _stopping_on_signal(stop: threading.Event) -> Iterator[list[int]]:
    """The first Ctrl-C lets what is in flight finish. A second one does not wait. Yields those received."""
    received: list[int] = []

    def handle(number: int, _: object) -> None:
        received.append(number)
        signal.signal(number, signal.SIG_DFL)
        # Set from another thread, since this one may be holding the event's own lock.
        threading.Thread(target=stop.set).start()

    previous = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
