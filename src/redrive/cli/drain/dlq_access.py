"""What `peek` and `drain` share: their options, the DLQ that the operator names, and its targets."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from redrive.aws.clients import Clients
from redrive.aws.delivery.target_client import AwsTargetClient
from redrive.aws.drain.dlq import SqsDlq, parse_queue_address
from redrive.aws.operator.residency import inherited
from redrive.aws.transport.compiled import COMPILED
from redrive.cli import deployment_options, options, output
from redrive.cli.signals import exit_on_termination
from redrive.core import arn as arns
from redrive.core.config import validators
from redrive.core.config.schema import Config
from redrive.core.errors import RedriveError
from redrive.core.util import units
from redrive.flows.drain.in_flight import InFlightMessages
from redrive.flows.drain.threads import Threads
from redrive.flows.ports import Clock

_ATTEMPTS = 8  # At the DLQ itself, where no pacer retries for us.

shared_options = options.together(
    click.argument("queue"),
    options.selectors,
    click.option("--all", "everything", is_flag=True, help="Take every letter that can be sent."),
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


def open_dlq(queue: str, profile: str | None, region: str | None, yes: bool) -> tuple[Clients, SqsDlq]:
    region = parse_queue_address(queue).region or region
    clients = Clients(
        deployment_options.connect(profile, region).session, attempts=_ATTEMPTS, transport=COMPILED
    )
    dlq = SqsDlq(clients, queue)
    if policy := dlq.redrive_policy:
        warning = (
            f"Reading a message counts as receiving it. After {policy.get('maxReceiveCount')} receives, SQS "
            f"moves it on to this queue's own DLQ, {arns.short(str(policy.get('deadLetterTargetArn')))}."
        )
        if options.is_dry_run():
            raise RedriveError(f"{warning} So a dry run could change it. `redrive peek` asks, and reads it.")
        output.say((warning, "yellow"), stderr=True)
        options.confirm("Read it all the same?", yes)
    return clients, dlq


def under_residency(config: Config, clients: Clients, dlq: SqsDlq, to: str | None = None) -> Config:
    """The settings under the organisation's residency policy, if they let this queue be worked at all."""
    config = inherited(clients, config)
    for place in filter(None, (dlq.arn.removesuffix(".fifo"), to)):
        if refusal := config.residency_refusal("", place):
            raise RedriveError(
                f"{refusal.signature.capitalize()}, where {arns.short(place)} is. "
                "See [residency] in the settings."
            )
    return config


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


@contextmanager
def receiving(dlq: SqsDlq) -> Iterator[InFlightMessages]:
    """At the end, every message that was received and not deleted is made visible again."""
    in_flight = InFlightMessages(dlq, Clock(), Threads())
    with exit_on_termination():
        try:
            yield in_flight
        finally:
            _close(in_flight)
    if in_flight.error:
        raise in_flight.error


def _close(in_flight: InFlightMessages) -> None:
    if hidden := in_flight.close():
        output.say(f"{units.count(hidden, 'message')} will be visible again within 15 minutes.", stderr=True)
    if in_flight.undeleted:
        undeleted = units.count(len(in_flight.undeleted), "message")
        output.say(f"{undeleted} could not be deleted, so a second run would repeat them.", stderr=True)
