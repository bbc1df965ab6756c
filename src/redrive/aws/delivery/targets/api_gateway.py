"""A method of an API Gateway API, called with a signed request."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from botocore.awsrequest import AWSRequest
from botocore.loaders import create_loader

from redrive.aws.delivery.targets.base import MIB, RequestBody, RequestInput, Result, Target
from redrive.aws.errors import retry_after
from redrive.core.delivery.request import ACCEPTED, Unsendable
from redrive.core.policy import classify
from redrive.core.target_types import TargetType

_RESOURCE = re.compile(r"(?P<api>[a-z0-9]+)/(?P<stage>[\w$-]+)/(?P<method>[A-Z]+|\*)(?P<path>/.*|)")
_METHOD_IN_ERROR = re.compile(r'Got status code "\d+" while trying to invoke "([A-Z]+) ')
_PATH_CHARACTERS = "/%:@!$&'()+,;="  # Those that the owner's own path may hold as they are.
_SET_BY_REDRIVE = frozenset({"host", "content-length", "transfer-encoding"})


class HttpRequest(NamedTuple):
    """One call to the API, not yet signed."""

    method: str
    host: str
    path: str  # With its query, and encoded.
    headers: dict[str, str]
    body: bytes


class ApiGatewayTarget(Target):
    """Makes one SigV4-signed HTTP request to an API's method for each letter."""

    target_type = TargetType.API_GATEWAY
    # The one client that signs for execute-api. Only its credentials, proxies and timeouts are used.
    service = "apigatewaymanagementapi"
    max_bytes = 10 * MIB

    def build_request(self, request_input: RequestInput) -> RequestBody:
        if not (parts := _RESOURCE.fullmatch(self.arn.resource)):
            raise Unsendable("the target's ARN does not name one API, stage and method")
        http = request_input.http()
        stage = "" if parts["stage"] == "$default" else f"/{parts['stage']}"
        pieces = [quote(piece, safe=_PATH_CHARACTERS) for piece in (parts["path"] or "/").split("*")]
        path = stage + http.fill_path(pieces, "path")
        if http.query:
            path += "?" + urlencode(http.query, quote_via=quote)
        headers = {"content-type": "application/json"}
        headers |= {
            name.lower(): value for name, value in http.headers.items() if name.lower() not in _SET_BY_REDRIVE
        }
        method = _method(parts["method"], request_input)
        body = b"" if method in ("GET", "HEAD") else request_input.parsed.payload.encode()
        host = f"{parts['api']}.execute-api.{self.arn.region}.{_domains()[self.arn.partition]}"
        return RequestBody(HttpRequest(method, host, path, headers, body), len(body))

    def send(self, bodies: Sequence[Any]) -> list[Result]:
        ((method, host, path, headers, body),) = bodies
        endpoint = self.client.meta.endpoint_url.rstrip("/")
        # An endpoint that the user has configured, such as a VPC's, tells APIs apart by Host.
        base = f"https://{host}" if urlsplit(endpoint).netloc.startswith("execute-api") else endpoint
        request = AWSRequest(method, base + path, {**headers, "host": host}, body)
        # botocore has no public way to send a request that is in none of its models.
        self.client._request_signer.sign("Invoke", request)
        reply = self.client._endpoint.http_session.send(request.prepare())
        text = reply.content.decode(errors="replace")
        return [classify.of_reply(reply.status_code, text, retry_after(reply.headers)) or ACCEPTED]


def _method(named: str, request_input: RequestInput) -> str:
    if named not in ("*", "ANY"):
        return named
    # AWS does not say which method it then uses, except in the error of a call that got an answer.
    if not request_input.redirected and (tried := _METHOD_IN_ERROR.match(request_input.parsed.failure.text)):
        return tried[1]
    raise Unsendable("the target allows any method, and nothing says which to use; redirect it to one")


@cache
def _domains() -> dict[str, str]:
    partitions = create_loader().load_data("partitions")["partitions"]
    return {partition["id"]: partition["outputs"]["dnsSuffix"] for partition in partitions}
