"""A Lambda function. It is invoked asynchronously, as EventBridge does, unless the route says to wait."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from redrive.aws.delivery.targets.base import MIB, RequestBody, RequestInput, Result, Target
from redrive.aws.errors import AWS_ERRORS
from redrive.core.delivery.request import ACCEPTED, Accepted
from redrive.core.origins.lambda_ import crash
from redrive.core.util import exact_json

_HANDLED = Accepted("and handled")


class Function(Target):
    service = "lambda"
    max_bytes = MIB

    def build_request(self, request_input: RequestInput) -> RequestBody:
        payload = request_input.parsed.payload.encode()
        how = request_input.parameters.get("InvocationType", "Event")
        return RequestBody({"InvocationType": how, "Payload": payload}, len(payload))

    def send(self, requests: Sequence[Any]) -> list[Result]:
        (request,) = requests
        reply = self.client.invoke(FunctionName=str(self.arn), **request)
        if request["InvocationType"] == "Event":
            return [ACCEPTED]
        answer = ""
        # The headers have given the verdict, and losing the rest must not run the handler again.
        with suppress(*AWS_ERRORS):
            answer = reply["Payload"].read().decode(errors="replace")
        return [crash(exact_json.parse_or_none(answer)) if reply.get("FunctionError") else _HANDLED]
