"""A method of an API Gateway API, called with a signed request."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from botocore.loaders import create_loader

from redrive.aws.clients import EXECUTE_API
from redrive.aws.delivery.targets.base import MIB, RequestBody, RequestInput, Result, Target
from redrive.aws.delivery.targets.request_input import HttpParameters
from redrive.aws.errors import retry_after
from redrive.aws.transport import tracing
from redrive.aws.transport.connections import text_if_whole
from redrive.aws.transport.direct import DirectClient
from redrive.aws.transport.signing import PlainRequest
from redrive.core.delivery.request import ACCEPTED, Unsendable
from redrive.core.policy import classify
from redrive.core.target_types import TargetType

_RESOURCE = re.compile(r"(?P<api>[a-z0-9]+)/(?P<stage>[\w$-]+|\*)/(?P<method>[A-Z]+|\*)(?P<path>/.*|)")
_METHOD_IN_ERROR = re.compile(r'Got status code "\d+" while trying to invoke "([A-Z]+) ')
_STAGE_IN_ERROR = re.compile(
    r'Got status code "\d+" while trying to invoke "[A-Z]+ https://[^/\s]+/([\w-]+)/'
)
_STAGE = re.compile(r"[\w-]+|\$default", re.ASCII)
_PATH_CHARACTERS = "/%:@!$&'()+,;="  # Those that the owner's own path may hold as they are.
_SET_BY_REDRIVE = frozenset({"host", "content-length", "transfer-encoding", "authorization", "date"})


class HttpRequest(NamedTuple):
    """One call to the API, not yet signed."""

    method: str
    host: str
    path: str  # With its query, and encoded.
    headers: dict[str, str]
    body: bytes
    trace: str


class ApiGatewayTarget(Target):
    """Makes one SigV4-signed HTTP request to an API's method for each letter."""

    target_type = TargetType.API_GATEWAY
    service = EXECUTE_API
    client: DirectClient
    max_bytes = 10 * MIB

    def build_request(self, request_input: RequestInput) -> RequestBody:
        if not (parts := _RESOURCE.fullmatch(self.arn.resource)):
            raise Unsendable("the target's ARN does not name one API, stage and method")
        http = request_input.http()
        stage = parts["stage"]
        if stage == "*":
            stage, http = _stage_for_wildcard(http, parts["path"].count("*"), request_input)
        pieces = [quote(piece, safe=_PATH_CHARACTERS) for piece in (parts["path"] or "/").split("*")]
        path = ("" if stage == "$default" else f"/{stage}") + http.fill_path(pieces, "path")
        if http.query:
            path += "?" + urlencode(http.query, quote_via=quote)
        headers = {"content-type": "application/json"}
        headers |= {
            name.lower(): value for name, value in http.headers.items() if name.lower() not in _SET_BY_REDRIVE
        }
        method = _method(parts["method"], request_input)
        body = b"" if method in ("GET", "HEAD") else request_input.parsed.payload.encode()
        host = f"{parts['api']}.execute-api.{self.arn.region}.{_domains()[self.arn.partition]}"
        return RequestBody(
            HttpRequest(method, host, path, headers, body, request_input.parsed.trace), len(body)
        )

    def send(self, bodies: Sequence[Any]) -> list[Result]:
        ((method, host, path, headers, body, trace),) = bodies
        endpoint = self.client.meta.endpoint_url.rstrip("/")
        # An endpoint that the user has configured, such as a VPC's, tells APIs apart by Host.
        base = f"https://{host}" if urlsplit(endpoint).netloc.startswith("execute-api") else endpoint
        request = PlainRequest(method, base + path, {**headers, "host": host}, body, stream_output=True)
        with tracing.passing_on(trace):
            reply = self.client.send_signed(request, "Invoke")
        text = text_if_whole(lambda: reply.content)
        return [classify.of_reply(reply.status_code, text, retry_after(reply.headers)) or ACCEPTED]


def _stage_for_wildcard(
    http: HttpParameters, wildcards_in_path: int, request_input: RequestInput
) -> tuple[str, HttpParameters]:
    """The stage, and the parameters left for the path. The values fill each * of the ARN in order."""
    if len(http.path_values) == wildcards_in_path + 1:
        stage, *rest = http.path_values
        if not _STAGE.fullmatch(stage):
            raise Unsendable("the path parameter that names the stage is not a stage's name")
        return stage, http._replace(path_values=rest)
    if not request_input.redirected and (tried := _STAGE_IN_ERROR.match(request_input.parsed.failure.text)):
        return tried[1], http
    raise Unsendable("the target allows any stage, and nothing says which to use; redirect it to one")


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
