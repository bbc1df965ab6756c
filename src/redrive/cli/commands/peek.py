"""`redrive peek`."""

import click

from redrive.aws.operator.explain_errors import explained
from redrive.cli import output
from redrive.cli.drain import display, dlq_access
from redrive.core.config.schema import Config
from redrive.core.letters.selectors import Selectors
from redrive.flows.drain import peek as peeking
from redrive.flows.drain.plan import DrainPlan


@click.command()
@click.option(
    "--sample",
    type=click.IntRange(1, 100_000),
    default=1000,
    metavar="N",
    show_default=True,
    help="How many messages to read.",
)
@click.option("--payloads", is_flag=True, help="Show an example payload and its error for each incident.")
@dlq_access.shared_options
def peek(
    queue: str,
    sample: int,
    payloads: bool,
    selectors: Selectors,
    everything: bool,
    max_age: float | None,
    config: Config,
    as_json: bool,
    profile: str | None,
    region: str | None,
    yes: bool,
) -> None:
    """Show what is in a DLQ, and what `drain` would do with it. It deletes nothing.

    QUEUE is a name, URL or ARN.
    """
    with explained():
        clients, dlq = dlq_access.open_dlq(queue, profile, region, yes)
        config = dlq_access.under_residency(config, clients, dlq)
        with dlq_access.receiving(dlq) as in_flight:
            messages = peeking.sample(in_flight, min(sample, selectors.limit or sample))
        plan = DrainPlan(config, selectors, max_age, everything=everything)
        target_clients = dlq_access.target_clients(clients, config)
        summary = display.summary(dlq, messages, plan, target_clients, payloads=payloads)
    if as_json:
        output.emit(summary)
    else:
        display.print_summary(summary, stderr=False)
