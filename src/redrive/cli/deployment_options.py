"""The options that choose a profile, region and deployment, and connecting to what they name."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

from redrive.aws.clients import Clients
from redrive.aws.operator.deployment import Deployment
from redrive.aws.operator.explain_errors import explained
from redrive.aws.transport.session import Session
from redrive.cli import options
from redrive.cli.options import Command
from redrive.core.config.schema import Config
from redrive.core.deployment.names import Names
from redrive.core.errors import InputError
from redrive.core.letters.selectors import Selectors
from redrive.flows.ports import Ledger

T = TypeVar("T")


def connect(profile: str | None, region: str | None, attempts: int = 3) -> Clients:
    # The AWS CLI reads AWS_REGION, and boto3 alone does not.
    session = Session(profile_name=profile, region_name=region or os.environ.get("AWS_REGION") or None)
    if not session.region_name:
        raise InputError("No AWS region is set. Pass --region, or set AWS_REGION.")
    return Clients(session, attempts=attempts)


def locate(profile: str | None, region: str | None, deployment: str | None, config: Config) -> Deployment:
    with explained():
        return Deployment(connect(profile, region), Names(deployment or config.name), config, profile)


def one_deployment(command: Command) -> Command:
    """Adds the options that find a deployment, and passes it on as `deployment`."""

    @functools.wraps(command)
    def connected(
        profile: str | None, region: str | None, deployment: str | None, config: Config, **rest: Any
    ) -> Any:
        found = locate(profile, region, deployment, config)
        with explained(found):
            return command(deployment=found, **rest)

    return options.location(options.config(connected))


def many_deployments(command: Command) -> Command:
    """The same for a command that only reads, and so may span several profiles and regions."""

    @functools.wraps(command)
    def connected(
        profile: tuple[str, ...], region: tuple[str, ...], deployment: str | None, config: Config, **rest: Any
    ) -> Any:
        found = [locate(p, r, deployment, config) for p in _each(profile) for r in _each(region)]
        return command(deployments=found, **rest)

    return options.locations(options.config(connected))


def across(
    deployments: list[Deployment], selectors: Selectors, find: Callable[[Ledger, Selectors], Iterable[T]]
) -> Iterator[tuple[Deployment, T]]:
    """What `find` gives in each deployment in turn, within one limit."""

    def everywhere() -> Iterator[tuple[Deployment, T]]:
        unknown = []
        for deployment in deployments:
            try:
                with explained(deployment):
                    yield from ((deployment, found) for found in find(deployment.ledger, selectors))
            except InputError as error:
                unknown.append(error)  # An incident is in one deployment only.
        if len(unknown) == len(deployments):
            raise unknown[0]

    return islice(everywhere(), selectors.limit)


def _each(values: tuple[str, ...]) -> list[str | None]:
    return list(dict.fromkeys(part.strip() for value in values for part in value.split(","))) or [None]
