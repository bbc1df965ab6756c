"""`redrive peek` and `redrive drain`. They need nothing deployed."""

import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from redrive.aws.clients import Clients
from redrive.aws.drain.dlq import SqsDlq, parse_queue_address
from redrive.aws.drain.set_aside import SetAsideFile, SetAsideQueue
from redrive.aws.operator.explain_errors import explained
from redrive.aws.operator.residency import inherited
from redrive.cli import deployment_options, options, output
from redrive.cli.drain import display, workers
from redrive.core import arn as arns
from redrive.core.config import validators
from redrive.core.config.schema import Config
from redrive.core.errors import InputError, RedriveError
from redrive.core.letters.failure import Failure
from redrive.core.letters.message import Message
from redrive.core.letters.selectors import Selectors
from redrive.core.util import units
from redrive.flows.drain import peek as peeking
from redrive.flows.drain.in_flight import InFlightMessages
from redrive.flows.drain.plan import DrainPlan
from redrive.flows.drain.run import Drain, DrainCounts, Park
from redrive.flows.ports import Clock

_shared = options.together(
    click.argument("queue"),
    options.selectors,
    click.option(
        "--max-age",
        type=options.Parsed("TIME", validators.duration("1s", "3650d")),
        help="Take events up to this old [default: the target's own limit].",
    ),
    options.profile(),
    options.region(),
    options.config,
    options.yes,
    options.as_json,
)


@click.command()
@click.option("--sample", type=click.IntRange(1, 100_000), default=1000, metavar="N", show_default=True)
@_shared
def peek(
    queue: str,
    sample: int,
    selectors: Selectors,
    max_age: float | None,
    config: Config,
    as_json: bool,
    **how: Any,
) -> None:
    """Show what is in a DLQ, and what `drain` would do with it. It deletes nothing.

    QUEUE is a name, URL or ARN.
    """
    with explained():
        clients, dlq = _open(queue, **how)
        config = _governed(config, clients, dlq)
        with _in_flight(dlq) as in_flight:
            messages = peeking.sample(in_flight, min(sample, selectors.limit or sample))
    survey = display.survey(dlq, messages, DrainPlan(config, selectors, max_age))
    if as_json:
        output.emit(survey)
    else:
        display.print_survey(survey, stderr=False)


@click.command()
@click.option(
    "--rate", type=options.Parsed("N|unlimited", validators.rate), help="Letters a second, to each target."
)
@click.option(
    "--to", type=options.Parsed("ARN", validators.arn()), help="Send here instead of to their own target."
)
@click.option(
    "--park-to", metavar="FILE|QUEUE", help="Move the letters that are not taken to a file, or a queue."
)
@click.option(
    "--give-up-after",
    "patience",
    type=options.Parsed("TIME", validators.duration("1s", "12h")),
    default="10m",
    show_default=True,
    help="Leave the letters of a target that has failed for this long.",
)
@_shared
def drain(
    queue: str,
    selectors: Selectors,
    max_age: float | None,
    rate: float | None,
    to: str | None,
    park_to: str | None,
    patience: float,
    config: Config,
    as_json: bool,
    **how: Any,
) -> None:
    """Send a DLQ's letters to their own targets, and delete each once its target has accepted it.

    QUEUE is a name, URL or ARN. By default it takes the letters whose action is `redrive`. Once you have
    mended the cause of others, --cause, --state, --incident and --max-age take those.
    """
    with explained():
        clients, dlq = _open(queue, **how)
        config = _governed(config, clients, dlq, to)
        plan = DrainPlan(config, selectors, max_age, rate, to or "")
        if to == dlq.arn:
            raise InputError("--to names the DLQ itself. Name the target that should get its letters.")
        park = _parking(park_to, clients, dlq, config) if park_to else None
        with _in_flight(dlq) as in_flight:
            work = Drain(
                in_flight, plan, workers.target_clients(clients, config), park=park, patience=patience
            )
            others = workers.Workers(clients, dlq, plan, work.began)
            try:
                first = peeking.sample(in_flight, min(10 if how["yes"] else 1000, selectors.limit or 1000))
                display.print_survey(display.survey(dlq, first, plan), stderr=True)
                if first or sum(dlq.first_counts):
                    with _tended(in_flight):
                        options.confirm(display.question(plan, park_to), how["yes"])
            except BaseException:
                others.dismiss(work.tally)
                raise
            interrupted = _run(work, first, others, in_flight, dlq, selectors.limit, as_json)
    raise click.exceptions.Exit(
        bool(work.tally.failed or work.tally.unseen or work.tally.undeleted or interrupted)
    )


def _run(
    work: Drain,
    first: list[Message],
    others: workers.Workers,
    in_flight: InFlightMessages,
    dlq: SqsDlq,
    limit: int | None,
    as_json: bool,
) -> bool:
    workers.reduce_garbage_collection()
    with _interruptible(work.stop) as interrupted:
        try:
            with display.progress(dlq, limit) as show:

                def watch(tally: DrainCounts) -> None:
                    others.watch(work)
                    show(tally)

                work.run(first, watch)
        finally:
            others.dismiss(work.tally)
            display.report(work.tally, len(in_flight), bool(interrupted), as_json)
    return bool(interrupted)


def _open(queue: str, profile: str | None, region: str | None, yes: bool) -> tuple[Clients, SqsDlq]:
    clients = deployment_options.connect(
        profile, parse_queue_address(queue)[0] or region, attempts=workers.ATTEMPTS
    )
    dlq = SqsDlq(clients, queue)
    if policy := dlq.redrive_policy:
        warning = (
            f"Reading a message counts as receiving it. After {policy.get('maxReceiveCount')} receives, SQS "
            f"moves it on to this queue's own DLQ, {arns.short(str(policy.get('deadLetterTargetArn')))}."
        )
        output.say((warning, "yellow"), stderr=True)
        options.confirm("Read it all the same?", yes)
    return clients, dlq


def _governed(config: Config, clients: Clients, dlq: SqsDlq, to: str | None = None) -> Config:
    """The settings under the organisation's residency policy, if they let this queue be worked at all."""
    config = inherited(clients, config)
    for place in filter(None, (dlq.arn.removesuffix(".fifo"), to)):
        if refusal := config.residency_refusal("", place):
            raise RedriveError(
                f"{refusal.signature.capitalize()}, where {arns.short(place)} is. "
                "See [residency] in the settings."
            )
    return config


def _parking(place: str, clients: Clients, dlq: SqsDlq, config: Config) -> Park:
    # A queue's name has no slash and no dot, bar that of .fifo.
    if not place.startswith(("arn:", "http://", "https://")) and re.search(r"[/\\]|\.(?!fifo$)", place):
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
def _in_flight(dlq: SqsDlq) -> Iterator[InFlightMessages]:
    in_flight = InFlightMessages(dlq, Clock())
    try:
        yield in_flight
    finally:
        if hidden := in_flight.close():
            output.say(
                f"{units.count(hidden, 'message')} will be visible again within 15 minutes.", stderr=True
            )
        if in_flight.deleting:
            display.warn_of_undeleted(in_flight.deleting)
    if in_flight.error:
        raise in_flight.error


@contextmanager
def _tended(in_flight: InFlightMessages) -> Iterator[None]:
    """Keeps the sample hidden for as long as the operator thinks."""
    answered = threading.Event()

    def tend() -> None:
        while not answered.wait(1):
            in_flight.tend()

    thread = threading.Thread(target=tend, daemon=True)
    thread.start()
    try:
        yield
    finally:
        answered.set()
        thread.join()


@contextmanager
def _interruptible(stop: threading.Event) -> Iterator[list[int]]:
    """The first Ctrl-C lets what is in flight finish. A second one does not wait."""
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
