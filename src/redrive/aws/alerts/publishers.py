"""Makes the function that publishes to each channel of a deployment, for one run of the sweep."""

import time
from collections.abc import Callable, Sequence
from functools import cache, partial

from redrive.aws.alerts import secrets, topic, webhooks
from redrive.aws.clients import Clients
from redrive.aws.transport.connections import Connections
from redrive.core import arn as arns
from redrive.core.config.alerts import PAGERDUTY_URL, Channels
from redrive.core.config.schema import Config
from redrive.core.deployment.names import Names
from redrive.core.incidents.alert_state import DueAlert
from redrive.core.incidents.channels import Channel, ChannelType, FailingChannel, configured
from redrive.flows.sweep.alerts import Publish
from redrive.presentation import alert_text, pagerduty, slack

News = Sequence[DueAlert] | FailingChannel

_BETWEEN_SLACK_MESSAGES = 1.0  # Its limit for one webhook.


class Publishers:
    """A secret is read when a run first needs it, so a new value is in use within a minute."""

    def __init__(self, clients: Clients, names: Names, main_topic: str, function: arns.Arn) -> None:
        """`function` is the sweep's own ARN, beside which are the topics that the stack made for teams."""
        self._clients, self._names, self._main_topic, self._function = clients, names, main_topic, function
        self._connections = Connections(clients.session.ca_bundle, webhooks.TIMEOUT, webhooks.TIMEOUT)

    def of(self, config: Config) -> dict[Channel, Publish]:
        return {channel: self._publisher(channel, section) for channel, section in configured(config)}

    def _publisher(self, channel: Channel, section: Channels) -> Publish:
        match channel.type:
            case ChannelType.TOPIC:
                own = str(
                    self._function._replace(service="sns", resource=self._names.team_topic(channel.team))
                )
                return partial(
                    self._to_topic, (section.topic_arn or own) if channel.team else self._main_topic
                )
            case ChannelType.CHAT:
                return partial(self._to_topic, section.chat_topic_arn or "", chat=True)
            case ChannelType.PAGERDUTY:
                key = cache(partial(secrets.routing_key, self._clients, section.pagerduty_secret or ""))
                return partial(self._to_pagerduty, section.pagerduty_url or PAGERDUTY_URL, key)
            case ChannelType.SLACK:
                return self._to_slack(
                    cache(partial(secrets.webhook_address, self._clients, section.slack_secret or ""))
                )

    def _worded(self, news: News) -> alert_text.Alert:
        if isinstance(news, FailingChannel):
            return alert_text.about_channel(news, self._names, self._function)
        return alert_text.compose(news, self._names)

    def _to_topic(self, arn: str, news: News, *, chat: bool = False) -> None:
        topic.publish(self._clients, arn, self._worded(news), chat=chat)

    def _to_pagerduty(self, url: str, routing_key: Callable[[], str], news: News) -> None:
        for event in pagerduty.events(news, self._names, self._function):
            webhooks.post(self._connections, "PagerDuty", url, {"routing_key": routing_key(), **event})

    def _to_slack(self, address: Callable[[], str]) -> Publish:
        next_at = 0.0

        def publish(news: News) -> None:
            nonlocal next_at
            time.sleep(max(0.0, next_at - time.time()))
            try:
                webhooks.post(self._connections, "Slack", address(), slack.message(self._worded(news)))
            finally:
                # From its answer, since reading the secret and connecting delay only the first message.
                next_at = time.time() + _BETWEEN_SLACK_MESSAGES

        return publish
