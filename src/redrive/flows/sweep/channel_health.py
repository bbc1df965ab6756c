"""Keeps track of the channels that are failing, and tells the channels of `[alerts]` about them."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from redrive.core.incidents.channels import Channel, ChannelError, ChannelFailure, FailingChannel
from redrive.flows.ports import Services
from redrive.flows.queries.overview import Overview

_LONGEST_REST = 900.0
_FORGOTTEN_AFTER = 86400.0


def reachable_teams(overview: Overview, channels: Iterable[Channel]) -> set[str]:
    """The teams that have a working channel. The incidents of any other team go to `[alerts]` too."""
    failing = {each.id for each in overview.channel_failures.values() if each.keeps_failing}
    return {"", *(channel.team for channel in channels if channel.id not in failing)}


def is_resting(overview: Overview, channel: Channel, now: float) -> bool:
    failure = overview.channel_failures.get(channel.id)
    return failure is not None and failure.retry_at > now


def note(services: Services, overview: Overview, channel: Channel, error: ChannelError | None) -> None:
    """Record how the latest alerts to a channel went."""
    now, failure = services.clock.now(), overview.channel_failures.get(channel.id)
    if error is None:
        if failure and not failure.is_over:
            _end(services, failure)
        return
    failure = overview.channel_failures.setdefault(channel.id, ChannelFailure(channel.id))
    if failure.is_over:
        failure.since = now
    failure.problem, failure.last_at, failure.expires = str(error), now, now + _FORGOTTEN_AFTER
    failure.retry_at = now + min(error.retry_after, _LONGEST_REST)
    services.ledger.write(failure)
    services.log("channel failed", channel=channel.id, problem=failure.problem)


def _end(services: Services, failure: ChannelFailure) -> None:
    failure.problem, failure.retry_at = "", 0
    services.ledger.write(failure)


def report(
    services: Services,
    overview: Overview,
    channels: Mapping[Channel, Callable[[FailingChannel], None]],
    until: float,
) -> None:
    """What a listener has not taken by `until`, or refuses, it gets from a later sweep."""
    failures = overview.channel_failures
    for id, failure in failures.items():
        if Channel.with_id(id) not in channels and not failure.is_over:
            _end(services, failure)  # It was taken out of the settings.

    def tell(listener: Channel) -> list[str]:
        told = []
        with suppress(ChannelError):
            for id, failure in failures.items():
                if failure.is_news_to(listener) and services.clock.now() < until:
                    channels[listener](FailingChannel(Channel.with_id(id), failure))
                    failure.record_told(listener)
                    told.append(id)
        return told

    working = [each for each in channels if not each.team and each.id not in overview.channel_problems]
    changed = {id for told in services.parallel_map(tell, working) for id in told}
    for id, failure in failures.items():
        if failure.is_over and not failure.told:
            services.ledger.delete(failure)
        elif id in changed:
            services.ledger.write(failure)
