"""Reads several deployments side by side. One that fails is reported by name, and the rest are shown."""

import functools
import queue
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import click

from redrive.aws.clients import Clients
from redrive.aws.operator.deployment import Deployment
from redrive.aws.operator.discovery import deployments_in
from redrive.aws.operator.explain_errors import explained
from redrive.cli import options, output
from redrive.cli.deployment_options import locate
from redrive.cli.options import Command
from redrive.core.config.schema import Config
from redrive.core.deployment.names import DEFAULT_DEPLOYMENT, Names
from redrive.core.errors import InputError, RedriveError, UnknownId
from redrive.presentation.commands import error_text

T = TypeVar("T")

_READ_AHEAD = 50  # Results of a deployment whose turn to be printed has not come.
_FIRST_ANSWER = 4.0  # Seconds, for each of two attempts.
_END = object()


class _Candidate(NamedTuple):
    """A deployment as one profile reaches it."""

    deployment: Deployment
    account: str  # Empty if there is only one profile.
    was_listed: bool


@dataclass
class Deployments:
    """The deployments that one command reads, and those that could not be read."""

    found: list[Deployment] = field(default_factory=list)
    failures: list[tuple[str, RedriveError]] = field(default_factory=list)  # Each with its label.
    is_several: bool = False

    def each(
        self, read: Callable[[Deployment], Iterable[T]], limit: int | None = None
    ) -> Iterator[tuple[Deployment, T]]:
        """What `read` gives in each deployment in turn. An id need be known to only one of them."""
        return islice(self._each(read), limit)

    def _each(self, read: Callable[[Deployment], Iterable[T]]) -> Iterator[tuple[Deployment, T]]:
        def results(deployment: Deployment) -> Iterator[T]:
            with explained(deployment):
                yield from read(deployment)

        if not self.is_several:
            yield from ((self.found[0], result) for result in results(self.found[0]))
            return
        unknown = []
        for deployment, ahead in [(each, _read_ahead(results(each))) for each in self.found]:
            try:
                yield from ((deployment, result) for result in ahead)
            except UnknownId as error:
                unknown.append(error)
            except InputError:
                raise
            except RedriveError as error:
                self.failures.append((deployment.label, error))
        if unknown and len(unknown) == len(self.found) and not self.failures:
            raise unknown[0]


def many_deployments(command: Command) -> Command:
    """Adds the options that name profiles and regions, and passes their deployments on as `deployments`."""

    @functools.wraps(command)
    def connected(
        profile: tuple[str, ...], region: tuple[str, ...], deployment: str | None, config: Config, **rest: Any
    ) -> None:
        places = [(each, within) for each in _split(profile) for within in _split(region)]
        deployments = _find(places, deployment, config)
        try:
            command(deployments=deployments, **rest)
        except click.exceptions.Exit as ending:
            if ending.exit_code:  # A success holds only if every deployment was read.
                raise
        finally:
            for label, error in deployments.failures:
                output.say((f"{label} could not be read: {error_text(error)}", "red"), stderr=True)
        if deployments.failures:
            raise click.exceptions.Exit(1)

    return options.locations(options.config(connected))


def _find(places: list[tuple[str | None, str | None]], name: str | None, config: Config) -> Deployments:
    # A name in the settings is that of the deployment at hand, and says nothing of other accounts.
    is_named = bool(name) or (len(places) == 1 and config.name != DEFAULT_DEPLOYMENT)

    def among(found: list[Names], usual: Deployment) -> list[Deployment]:
        return [usual] if is_named or not found else [replace(usual, names=names) for names in found]

    if len(places) == 1:
        usual = locate(*places[0], name, config)
        with explained():
            found = among([] if is_named else deployments_in(usual.clients), usual)
        return Deployments(found, is_several=len(found) > 1)

    has_several_profiles = len({profile for profile, _ in places}) > 1

    def look_in(profile: str | None, region: str | None) -> list[_Candidate]:
        usual = locate(profile, region, name, config)
        # Also for a named one, so that a place that does not answer soon lets the others be shown.
        impatient = replace(usual, clients=Clients(usual.clients.session, attempts=2, timeout=_FIRST_ANSWER))
        with explained():
            listed = deployments_in(impatient.clients)
            account = impatient.identity["Account"] if has_several_profiles else ""
        return [_Candidate(each, account, each.names in listed) for each in among(listed, usual)]

    candidates, failures = [], []
    with ThreadPoolExecutor(len(places)) as pool:
        for place, looking in [(place, pool.submit(look_in, *place)) for place in places]:
            try:
                candidates += looking.result()
            except RedriveError as error:
                failures.append(("/".join(filter(None, place)), error))
    return Deployments(list(_each_once(candidates)), failures, is_several=True)


def _each_once(candidates: list[_Candidate]) -> Iterator[Deployment]:
    """Two profiles can sign in to one account, whose letters must not be counted twice."""
    by_deployment: dict[tuple[str, str, Names], list[_Candidate]] = defaultdict(list)
    for each in candidates:
        by_deployment[each.account, each.deployment.region, each.deployment.names].append(each)
    for same in by_deployment.values():
        # A profile that may not list the tables is the less likely to be allowed to read them.
        used, *others = (each.deployment for each in sorted(same, key=lambda each: not each.was_listed))
        for other in others:
            output.say(f"{other.label} is left out, since it is the same as {used.label}.", stderr=True)
        yield used


def _read_ahead(results: Iterator[T]) -> Iterator[T]:
    """Starts reading at once, in a thread of its own."""
    ready: queue.Queue[Any] = queue.Queue(_READ_AHEAD)

    def fill() -> None:
        try:
            for result in results:
                ready.put(result)
            ready.put(_END)
        except Exception as error:
            ready.put(error)

    def take() -> Iterator[T]:
        while (result := ready.get()) is not _END:
            if isinstance(result, Exception):
                raise result
            yield result

    threading.Thread(target=fill, daemon=True).start()
    return take()


def _split(values: tuple[str, ...]) -> list[str | None]:
    """An empty name, as after a last comma, would stand for the default and could read one place twice."""
    names = (part.strip() for value in values for part in value.split(","))
    return list(dict.fromkeys(filter(None, names))) or [None]
