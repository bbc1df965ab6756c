"""Keeps track of the channels that are failing, and tells the channels of `[alerts]` about them."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from redrive.core.incidents.channels import Channel, ChannelError, ChannelFailure, FailingChannel
from redrive.flows.ports import Services
from redrive.flows.queries.overview import Overview

_LONGEST_REST = 900.0
_FORGOTTEN_AFTER = 86400.0


def reachable_teams(overview: Overview, channels: Iterable[Channel]) -> set[str]:
    """Those with a channel that does not keep failing. The incidents of any other go to `[alerts]` too."""
    failing = {each.id for each in overview.channel_failures.values() if each.keeps_failing}
    return {"", *(channel.team for channel in channels if channel.id not in failing)}


def is_resting(overview: Overview, channel: Channel, now: float) -> bool:
    failure = overview.channel_failures.get(channel.id)
    return failure is not None and failure.retry_at > now


def note(services: Services, overview: Overview, channel: Channel, error: ChannelError | None) -> None:
    """Record how the latest alerts to a channel went."""
    now, failure = services.clock.now(), overview.channel_failures.get(channel.id)
    if error is None:
        if failure:
            services.ledger.delete(overview.channel_failures.pop(channel.id))
        return
    failure = overview.channel_failures.setdefault(channel.id, ChannelFailure(channel.id, since=now))
    failure.problem, failure.last_at, failure.expires = str(error), now, now + _FORGOTTEN_AFTER
    failure.retry_at = now + min(error.retry_after, _LONGEST_REST)
    services.ledger.write(failure)
    services.log("channel failed", channel=channel.id, problem=failure.problem)


def report(
    services: Services, overview: Overview, channels: Mapping[Channel, Callable[[FailingChannel], None]]
) -> None:
    failures = overview.channel_failures
    working = [each for each in channels if not each.team and each.id not in failures]
    for channel in channels:
        if not ((failure := failures.get(channel.id)) and failure.is_to_be_reported):
            continue
        for listener in working:
            with suppress(ChannelError):
                channels[listener](FailingChannel(channel, failure))
                failure.reported_at = failure.last_at
        if not failure.is_to_be_reported:
            services.ledger.write(failure)
