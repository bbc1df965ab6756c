"""`redrive drain`."""

import math
import re
import secrets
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
from redrive.cli.drain import display, dlq_access, suggestion, tuning
from redrive.cli.signals import TERMINATION, on_first_signal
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
from redrive.flows.drain.in_flight import MOST_IN_FLIGHT, InFlightMessages
from redrive.flows.drain.plan import DrainPlan
from redrive.flows.drain.run import Drain, SetAside
from redrive.flows.ports import TargetClient

_SAMPLE = 1000
_SAMPLE_IF_UNASKED = 10  # Nobody will study the preview.


@click.command(cls=suggestion.RemembersOptions)
@click.option(
    "--rate", type=options.Parsed("N|unlimited", validators.rate), help="Letters a second, to each target."
)
@options.to
@options.group_id
@click.option("--copy", is_flag=True, help="Delete nothing: the letters stay in the queue.")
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
@options.dry_run
def drain(
    queue: str,
    selectors: Selectors,
    everything: bool,
    max_age: float | None,
    rate: float | None,
    to: str | None,
    group_id: str | None,
    copy: bool,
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
    fixed the cause of others, --cause, --state, --incident and --max-age take those.
    --all sends an ordinary queue's dead letters back to it.
    """
    redirects.check_group(group_id or "", to or "")
    if copy and park_to:
        raise InputError("--park-to deletes letters from the queue, and --copy deletes none. Use only one.")
    with explained():
        clients, dlq = dlq_access.open_dlq(queue, profile, region, yes)
        config = dlq_access.under_residency(config, clients, dlq, to)
        copy_id = f"c-{secrets.token_hex(6)}" if copy else ""
        plan = DrainPlan(config, selectors, max_age, rate, to or "", everything, group_id or "", copy_id)
        if copy:
            _check_that_all_can_be_hidden(dlq, selectors.limit)
        if to:
            redirects.check_address(to, [dlq.arn])
            redirects.check_reach(
                to, dlq.arn, Reach(probes.exists_for_sender(clients, arns.of(dlq.arn).account, to))
            )
        set_aside = _open_set_aside(park_to, clients, dlq, config) if park_to else None
        with dlq_access.receiving(dlq) as in_flight:
            target_clients = dlq_access.target_clients(clients, config)
            run = Drain(in_flight, plan, target_clients, set_aside=set_aside, give_up_after=give_up_after)
            tuning.tune_for(dlq.first_counts.visible)
            sample = _preview_and_ask(in_flight, dlq, plan, target_clients, park_to, yes)
            with _stopping_on_signal(run.stop) as signals:
                has_ended = False
                try:
                    if sample is not None:
                        with display.progress(dlq, selectors.limit) as show:
                            run.run(sample, show)
                        has_ended = True
                finally:
                    took_nothing = has_ended and run.counts.moved_nothing and not signals
                    examples = run.examples if took_nothing else []
                    instead = suggestion.command_for(plan, examples, target_clients, in_flight.clock.now())
                    display.report(
                        run.counts, len(in_flight), bool(signals), as_json, is_copy=copy, instead=instead
                    )
    if signals or in_flight.undeleted or not run.counts.is_complete:
        raise click.exceptions.Exit(1)


def _check_that_all_can_be_hidden(dlq: SqsDlq, limit: int | None) -> None:
    if min(dlq.first_counts.total, limit or math.inf) > MOST_IN_FLIGHT:
        raise InputError(
            f"A copy keeps every message hidden until it ends, and SQS hides at most {MOST_IN_FLIGHT:,}. "
            f"This queue has about {dlq.first_counts.total:,}. Copy some of them, with --limit."
        )


def _preview_and_ask(
    in_flight: InFlightMessages,
    dlq: SqsDlq,
    plan: DrainPlan,
    target_clients: Callable[[str], TargetClient],
    park_to: str | None,
    yes: bool,
) -> list[Message] | None:
    """Returns the messages that it sampled, which are still in flight; None if it is not to run."""
    is_studied = options.is_dry_run() or not yes
    size = _SAMPLE if is_studied else _SAMPLE_IF_UNASKED
    sample = peeking.sample(in_flight, min(size, plan.selectors.limit or size))
    with _kept_hidden(in_flight):
        summary, warnings = display.summary(dlq, sample, plan, target_clients), display.warnings(dlq, plan)
        display.print_summary(summary, stderr=True)
        for warning in warnings:
            output.say((warning, "yellow"), stderr=True)
        studied = sample if is_studied else []
        suggestion.show(
            instead := suggestion.command_for(plan, studied, target_clients, in_flight.clock.now())
        )
        if not (sample or dlq.first_counts.total or yes or options.is_dry_run()):
            return None  # The counts lag, so a run could still find letters, and nobody has agreed to one.
        how = {"to": plan.to or None, "copy": bool(plan.copy_id), "park_to": park_to}
        preview = summary | how | {"warnings": warnings, "next": instead}
        options.confirm(display.question(plan, park_to), yes, preview)
    return sample


def _open_set_aside(place: str, clients: Clients, dlq: SqsDlq, config: Config) -> SetAside | None:
    # A queue's name has no slash and no dot, bar that of .fifo.
    is_arn_or_url = place.startswith(("arn:", "http://", "https://"))
    if not is_arn_or_url and re.search(r"[/\\]|\.(?!fifo$)", place):
        return None if options.is_dry_run() else SetAsideFile(Path(place))  # Opening it would create it.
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

    def ask_to_stop(number: int) -> None:
        received.append(number)
        # Set from another thread, since this one may be holding the event's own lock.
        threading.Thread(target=stop.set).start()

    with on_first_signal((signal.SIGINT, *TERMINATION), ask_to_stop):
        yield received
