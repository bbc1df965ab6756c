"""`[alerts]` and `[[team]]`: who is told, through which channels, and what counts as critical."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from redrive.core import arn as arns
from redrive.core.config import validators
from redrive.core.config.validators import any_of, duration, one_of, setting, text, whole
from redrive.core.deployment.names import LONGEST_TEAM, WORDS
from redrive.core.letters.enums import Severity
from redrive.core.util.globs import matches_arn

NO_TEAM = "none"  # In attributes and selectors.
PAGERDUTY_URL = "https://events.pagerduty.com/v2/enqueue"

team_name = validators.matching(
    rf"(?=.{{1,{LONGEST_TEAM}}}$){WORDS}",
    'use at most 32 lower-case letters, digits and single hyphens, such as "payments"',
)
page_at = whole(1, 10**9)
_alert_after = duration("1m", "30d")


def _email(value: object) -> str:
    if not re.fullmatch(r"[^@\s,;<>]+@[^@\s,;<>]{1,255}\.[^@\s,;<>]{1,63}", text(value)):
        raise ValueError('write addresses as a list, such as ["oncall@example.com"]')
    return text(value)


def _secret(value: object) -> str:
    name = text(value)
    if (arn := arns.parse(name)) and arn.service == "secretsmanager" and "*" not in name:
        return name
    # The file is deployed as it is, so it may hold no secret.
    if not re.fullmatch(r"[\w/+=.@-]{1,512}", name, re.ASCII) or validators.SECRET.search(name):
        raise validators.SecretValueError(
            'name a Secrets Manager secret, such as "redrive/slack", and keep the key or address itself '
            "there; if its name looks like a key, give its ARN"
        )
    return name


def is_safe_for_secrets(url: str) -> bool:
    """Over TLS, or to this same machine."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    is_loopback = parts.scheme == "http" and parts.hostname in ("127.0.0.1", "localhost", "::1")
    return bool(re.fullmatch("[!-~]+", url) and parts.hostname) and (parts.scheme == "https" or is_loopback)


def _url(value: object) -> str:
    if validators.SECRET.search(text(value)):
        raise validators.SecretValueError(
            "this address holds a secret; keep the key in pagerduty_secret, and leave this out unless the "
            'account is in the EU, where it is "https://events.eu.pagerduty.com/v2/enqueue"'
        )
    if not is_safe_for_secrets(text(value)):
        raise ValueError('write an https address, such as "https://events.eu.pagerduty.com/v2/enqueue"')
    return text(value)


@dataclass(frozen=True, kw_only=True)
class Channels:
    """The keys that name where alerts go."""

    email: tuple[str, ...] = setting(validators.several(_email), ())
    topic_arn: str | None = setting(validators.arn("sns"), None)
    chat_topic_arn: str | None = setting(validators.arn("sns"), None)
    pagerduty_secret: str | None = setting(_secret, None)
    pagerduty_url: str | None = setting(_url, None)
    slack_secret: str | None = setting(_secret, None)

    def __post_init__(self) -> None:
        for topic in self.topics:
            if topic.endswith(".fifo"):
                raise ValueError(f"{topic} is a FIFO topic, which reaches only queues; use a standard one")

    @property
    def topics(self) -> list[str]:
        return [each for each in (self.topic_arn, self.chat_topic_arn) if each]

    @property
    def has_topic(self) -> bool:
        """One that it names, or one that the stack makes for its addresses."""
        return bool(self.topic_arn or self.email)

    @property
    def secrets(self) -> list[str]:
        return [each for each in (self.pagerduty_secret, self.slack_secret) if each]


@dataclass(frozen=True, kw_only=True)
class Alerts(Channels):
    """`[alerts]`: the channels of the incidents that no team owns, and the defaults of every team."""

    alert_after: float = setting(_alert_after, 600.0)
    page_at: int = setting(page_at, 100)


@dataclass(frozen=True, kw_only=True)
class TeamSection(Channels):
    """One `[[team]]`. None means that it does not set that key."""

    name: str = setting(team_name)
    rules: tuple[str, ...] = setting(any_of(text), ())
    targets: tuple[str, ...] = setting(any_of(text), ())
    queues: tuple[str, ...] = setting(any_of(text), ())
    severity: Severity | None = setting(one_of(Severity), None)
    alert_after: float | None = setting(_alert_after, None)
    page_at: int | None = setting(page_at, None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.name == NO_TEAM:
            raise ValueError('"none" stands for no team in an alert\'s attributes; choose another name')

    def matches(self, sender: str, target: str, queue: str) -> bool:
        """Any one pattern is enough."""
        pairs = (self.rules, sender), (self.targets, target), (self.queues, queue)
        return any(arn and matches_arn(patterns, arn) for patterns, arn in pairs)
