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

_RESOURCE = re.compile(r"(?P<api>[a-z0-9]+)/(?P<stage>[\w$-]+)/(?P<method>[A-Z]+|\*)(?P<path>/.*|)")
_TRIED = re.compile(r'Got status code "\d+" while trying to invoke "([A-Z]+) ')
_PATH_CHARACTERS = "/%:@!$&'()+,;="  # Those that the owner's own path may hold as they are.
_OURS = frozenset({"host", "content-length", "transfer-encoding"})


class Call(NamedTuple):
    method: str
    host: str
    path: str  # With its query, and encoded.
    headers: dict[str, str]
    body: bytes


class Api(Target):
    # The one client that signs for execute-api. It lends its credentials, proxies and timeouts.
    service = "apigatewaymanagementapi"
    max_bytes = 10 * MIB

    def build_request(self, request_input: RequestInput) -> RequestBody:
        if not (parts := _RESOURCE.fullmatch(self.arn.resource)):
            raise Unsendable("the target's ARN does not name one API, stage and method")
        values, query, given = request_input.http()
        stage = "" if parts["stage"] == "$default" else f"/{parts['stage']}"
        path = stage + _filled(parts["path"] or "/", values)
        if query:
            path += "?" + urlencode(query, quote_via=quote)
        headers = {"content-type": "application/json"}
        headers |= {name.lower(): value for name, value in given.items() if name.lower() not in _OURS}
        method = _method(parts["method"], request_input)
        body = b"" if method in ("GET", "HEAD") else request_input.parsed.payload.encode()
        host = f"{parts['api']}.execute-api.{self.arn.region}.{_domains()[self.arn.partition]}"
        return RequestBody(Call(method, host, path, headers, body), len(body))

    def send(self, requests: Sequence[Any]) -> list[Result]:
        ((method, host, path, headers, body),) = requests
        endpoint = self.client.meta.endpoint_url.rstrip("/")
        # An endpoint that the user has configured, such as a VPC's, tells APIs apart by Host.
        base = f"https://{host}" if urlsplit(endpoint).netloc.startswith("execute-api") else endpoint
        request = AWSRequest(method, base + path, {**headers, "host": host}, body)
        # botocore has no public way to send a request that is in none of its models.
        self.client._request_signer.sign("Invoke", request)
        reply = self.client._endpoint.http_session.send(request.prepare())
        text = reply.content.decode(errors="replace")
        return [classify.of_reply(reply.status_code, text, retry_after(reply.headers)) or ACCEPTED]


def _filled(path: str, values: list[str]) -> str:
    first, *rest = (quote(piece, safe=_PATH_CHARACTERS) for piece in path.split("*"))
    if len(rest) != len(values):
        raise Unsendable("the target does not give one path parameter for each * in its path")
    return first + "".join(quote(value, safe="") + piece for value, piece in zip(values, rest, strict=True))


def _method(named: str, request_input: RequestInput) -> str:
    if named not in ("*", "ANY"):
        return named
    # AWS does not say which method it then uses, except in the error of a call that got an answer.
    if not request_input.redirected and (tried := _TRIED.match(request_input.parsed.failure.text)):
        return tried[1]
    raise Unsendable("the target allows any method, and nothing says which to use; redirect it to one")


@cache
def _domains() -> dict[str, str]:
    partitions = create_loader().load_data("partitions")["partitions"]
    return {partition["id"]: partition["outputs"]["dnsSuffix"] for partition in partitions}
