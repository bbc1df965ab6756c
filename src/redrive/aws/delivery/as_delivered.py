"""A letter's payload as its target would get it, for `replay` and `retry --through`. Nothing is sent."""

import json
from contextlib import suppress

from redrive.aws.clients import Clients
from redrive.aws.delivery.routes import scheduler, sns
from redrive.aws.delivery.routes.base import Route
from redrive.aws.delivery.targets.base import RequestInput
from redrive.core.delivery.request import Refused, Unsendable
from redrive.core.jobs import json_patch
from redrive.core.letters.enums import Origin
from redrive.core.origins import ParsedLetter
from redrive.core.origins.sns import message_in_lambda_event
from redrive.core.util.exact_json import parse_or_none


class AsDelivered:
    """Takes a payload out of what Scheduler or SNS wrapped it in, and puts a new one back."""

    def __init__(self, clients: Clients | None) -> None:
        """With no `clients`, a subscriber is taken to get SNS's envelope."""
        self._clients = clients
        self._subscriptions: dict[str, Route | None] = {}

    def payload_of(self, parsed: ParsedLetter) -> str:
        """Raises Unsendable if that cannot be known."""
        if not parsed.is_whole:
            raise Unsendable(parsed.undeliverable)
        if parsed.origin is Origin.SCHEDULER:
            return scheduler.read_request(parsed).payload
        if parsed.origin is Origin.SNS and (route := self._route_of(parsed)) and route.reshape:
            return route.reshape(RequestInput("", parsed, {})).parsed.payload
        return parsed.payload

    def rewrapped(self, parsed: ParsedLetter, wanted: str) -> str:
        """The letter's text by which its target would get `wanted`. Raises Unsendable if there is none."""
        present = self.payload_of(parsed)
        if wanted == present:
            return parsed.payload
        if present == parsed.payload:
            return wanted
        if parsed.origin is Origin.SCHEDULER:
            return self._in_request(parsed, wanted)
        if present == parsed.document["Message"]:  # Raw delivery.
            return _with_text_at(parsed, "/Message", wanted).payload
        return self._in_envelope_for_function(parsed, wanted)

    def _in_request(self, parsed: ParsedLetter, wanted: str) -> str:
        pointer = scheduler.read_request(parsed).pointer
        if pointer is None:
            raise Unsendable("Scheduler's request to this target has no payload to change")
        changed = _with_text_at(parsed, pointer, wanted)
        with suppress(Unsendable):
            if self.payload_of(changed) == wanted:
                return changed.payload
        raise Unsendable("Scheduler's request to this target can be given a new payload only if it is JSON")

    def _in_envelope_for_function(self, parsed: ParsedLetter, wanted: str) -> str:
        event = parse_or_none(wanted)
        changed = _with_text_at(parsed, "/Message", message_in_lambda_event(event))
        if parse_or_none(self.payload_of(changed)) != event:
            raise Unsendable("only the Message can be changed in what SNS gives a function")
        return changed.payload

    def _route_of(self, parsed: ParsedLetter) -> Route | None:
        if self._clients and parsed.target and parsed.target not in self._subscriptions:
            try:
                self._subscriptions[parsed.target] = sns.find(self._clients, parsed, "")
            except (Refused, Unsendable):  # The operator may not read it, or it is an HTTP endpoint.
                self._subscriptions[parsed.target] = None
        return self._subscriptions.get(parsed.target)


def _with_text_at(parsed: ParsedLetter, pointer: str, text: str) -> ParsedLetter:
    patch = json.dumps([{"op": "add", "path": pointer, "value": text}], ensure_ascii=False)
    payload = json_patch.apply(json_patch.parse(patch), parsed.payload)
    return parsed.with_payload(payload)
