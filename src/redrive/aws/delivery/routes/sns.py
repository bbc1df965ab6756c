"""An SNS letter goes to its one subscriber. Publishing it again would reach them all."""

from collections.abc import Callable

from redrive.aws.clients import Clients
from redrive.aws.delivery.routes.base import Route, with_payload
from redrive.aws.delivery.targets.base import RequestInput
from redrive.aws.errors import refusing
from redrive.core import arn as arns
from redrive.core.delivery.request import Unsendable
from redrive.core.letters.enums import Origin
from redrive.core.letters.reasons import Reason
from redrive.core.letters.signatures import RouteCheck
from redrive.core.origins import ParsedLetter, sns
from redrive.core.target_types import TargetType, target_type_of

_MANUAL_REASON = Reason.NEXT_FAILURE_UNSEEN.text(origin=Origin.SNS)


def find(clients: Clients, parsed: ParsedLetter, to: str) -> Route:
    if to:
        return Route(
            to,
            reshape=_as_records if target_type_of(to) is TargetType.LAMBDA else None,
            manual_reason=_MANUAL_REASON,
        )
    with refusing(RouteCheck.SUBSCRIPTION):
        client = clients("sns", arns.of(parsed.target).region)
        live = client.get_subscription_attributes(SubscriptionArn=parsed.target)["Attributes"]
    raw = live.get("RawMessageDelivery") == "true"
    reshape = _RESHAPE.get((live["Protocol"], raw))
    if reshape is None:
        raise Unsendable(
            f"only SNS can reach a subscriber by {live['Protocol']}; redirect it to a queue or a function"
        )
    return Route(live["Endpoint"], reshape=reshape, manual_reason=_MANUAL_REASON)


def _is_envelope(parsed: ParsedLetter) -> bool:
    # A raw message may itself be another topic's envelope.
    return sns.is_notification(parsed.document) and parsed.document["TopicArn"] == parsed.sender


def _as_envelope(request_input: RequestInput) -> RequestInput:
    if not _is_envelope(request_input.parsed):
        raise Unsendable("it is a raw message, and the subscriber expects an envelope that only SNS can sign")
    return request_input


def _as_raw(request_input: RequestInput) -> RequestInput:
    if not _is_envelope(request_input.parsed):
        return request_input
    envelope = request_input.parsed.document
    return with_payload(request_input, envelope["Message"], attributes=sns.attributes_of(envelope))


def _as_records(request_input: RequestInput) -> RequestInput:
    parsed = _as_envelope(request_input).parsed
    return with_payload(request_input, sns.lambda_event(parsed.document, parsed.target))


# By the subscription's protocol, and whether its delivery is raw.
_RESHAPE: dict[tuple[str, bool], Callable[[RequestInput], RequestInput]] = {
    ("sqs", False): _as_envelope,
    ("sqs", True): _as_raw,
    ("lambda", False): _as_records,
}
