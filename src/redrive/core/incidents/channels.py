"""The places that alerts go to, and what is known of those that are failing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from redrive.core.config.alerts import Channels, TeamSection
from redrive.core.config.schema import Config
from redrive.core.record import Record

KEEPS_FAILING_AFTER = 300.0
_REPORT_AGAIN_AFTER = 86400.0


class ChannelType(StrEnum):
    """The values are stored, in the ids of alert states."""

    TOPIC = "main"
    CHAT = "chat"
    PAGERDUTY = "pagerduty"
    SLACK = "slack"


_NOUNS = {
    ChannelType.TOPIC: "topic",
    ChannelType.CHAT: "chat topic",
    ChannelType.PAGERDUTY: "PagerDuty service",
    ChannelType.SLACK: "Slack webhook",
}


class Channel(NamedTuple):
    """One destination of one team's alerts."""

    type: ChannelType
    team: str = ""  # Empty for those of `[alerts]`.

    @property
    def id(self) -> str:
        return f"{self.team}/{self.type}" if self.team else self.type.value

    @staticmethod
    def with_id(id: str) -> "Channel":
        team, _, type = id.rpartition("/")
        return Channel(ChannelType(type), team)

    @property
    def is_pager(self) -> bool:
        """It keeps a page for each incident, so it takes no digest."""
        return self.type is ChannelType.PAGERDUTY

    def __str__(self) -> str:
        owner = f"team {self.team}" if self.team else "[alerts]"
        return f"the {_NOUNS[self.type]} of {owner}"


MAIN_CHANNEL = Channel(ChannelType.TOPIC)


def configured(config: Config) -> Iterator[tuple[Channel, Channels]]:
    """Every channel, with the section that names it."""
    for section in config.channels:
        team = section.name if isinstance(section, TeamSection) else ""
        is_named = {
            ChannelType.TOPIC: not team or section.has_topic,
            ChannelType.CHAT: section.chat_topic_arn,
            ChannelType.PAGERDUTY: section.pagerduty_secret,
            ChannelType.SLACK: section.slack_secret,
        }
        yield from ((Channel(each, team), section) for each in ChannelType if is_named[each])


def shares_its_pages(config: Config, channel: Channel) -> bool:
    """Whether another channel is the same PagerDuty service, where both have one page for an incident."""
    secrets = {each: section.pagerduty_secret for each, section in configured(config) if each.is_pager}
    return channel in secrets and list(secrets.values()).count(secrets[channel]) > 1


class ChannelError(Exception):
    """A channel did not take an alert. The message holds no secret."""

    def __init__(self, problem: str, *, retry_after: float = 0, only_this_alert: bool = False) -> None:
        super().__init__(problem)
        self.retry_after, self.only_this_alert = retry_after, only_this_alert


@dataclass
class ChannelFailure(Record):
    """Exists from a failed alert until those who were told know that it is over. Its id is the channel's."""

    since: float = 0
    problem: str = ""  # Empty once it is over.
    retry_at: float = 0  # The channel has asked to be left alone until then.
    last_at: float = 0
    told: dict[str, float] = field(default_factory=dict)  # When each other channel last heard of it.

    @property
    def is_over(self) -> bool:
        return not self.problem

    @property
    def keeps_failing(self) -> bool:
        """It has done so for some minutes, or has asked to be left alone for as long."""
        return not self.is_over and max(self.last_at, self.retry_at) - self.since >= KEEPS_FAILING_AFTER

    def is_news_to(self, listener: Channel) -> bool:
        if self.is_over:
            return listener.id in self.told
        return self.keeps_failing and self.last_at >= self.told.get(listener.id, 0) + _REPORT_AGAIN_AFTER

    def record_told(self, listener: Channel) -> None:
        if self.is_over:
            del self.told[listener.id]
        else:
            self.told[listener.id] = self.last_at


class FailingChannel(NamedTuple):
    """The alert that a channel keeps failing, or no longer does."""

    channel: Channel
    failure: ChannelFailure
