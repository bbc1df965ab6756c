"""A letter's payload as its target would get it, for `replay`. Nothing is sent."""

from collections.abc import Callable

from redrive.aws.clients import Clients
from redrive.aws.delivery.routes import scheduler, sns
from redrive.aws.delivery.routes.base import Route
from redrive.aws.delivery.targets.base import RequestInput
from redrive.core.delivery.request import Refused, Unsendable
from redrive.core.letters.enums import Origin
from redrive.core.origins import ParsedLetter


def payload_reader(clients: Clients | None) -> Callable[[ParsedLetter], str]:
    """Returns a function that gives a letter's payload, or raises Unsendable.

    With no `clients`, a subscriber is taken to get SNS's envelope.
    """
    subscriptions: dict[str, Route | None] = {}

    def route_of(parsed: ParsedLetter) -> Route | None:
        if clients and parsed.target and parsed.target not in subscriptions:
            try:
                subscriptions[parsed.target] = sns.find(clients, parsed, "")
            except (Refused, Unsendable):  # The operator may not read it, or it is an HTTP endpoint.
                subscriptions[parsed.target] = None
        return subscriptions.get(parsed.target)

    def payload_of(parsed: ParsedLetter) -> str:
        if not parsed.is_whole:
            raise Unsendable(parsed.undeliverable)
        given = RequestInput("", parsed, {})
        if parsed.origin is Origin.SCHEDULER:
            return scheduler.unwrap(None, given).parsed.payload
        if parsed.origin is Origin.SNS and (route := route_of(parsed)) and route.reshape:
            return route.reshape(given).parsed.payload
        return parsed.payload

    return payload_of
