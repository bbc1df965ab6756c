"""An API destination, called through the DLQ's relay so that its credentials never pass through here."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from redrive.aws.delivery.targets.base import KIB, RequestBody, RequestInput, Result, Target
from redrive.core import arn as arns
from redrive.core.delivery.request import ACCEPTED, Refused, Unsendable
from redrive.core.letters.enums import Cause
from redrive.core.letters.failure import Failure
from redrive.core.letters.signatures import KnownFailure
from redrive.core.policy import classify
from redrive.core.target_types import TargetType

if TYPE_CHECKING:
    from types_boto3_events.type_defs import DescribeApiDestinationResponseTypeDef
    from types_boto3_stepfunctions import SFNClient

_DEFAULT_RATE = 300
_LONGEST_CALL = 60
_CONTENT_TYPE = "application/json; charset=utf-8"

_DEAUTHORIZED = Failure.of(KnownFailure.CONNECTION_DEAUTHORIZED)
_AUTHORIZING = Failure(Cause.TRANSIENT, "the connection is being changed")
_NO_CONNECTION = Failure.of(KnownFailure.CONNECTION_GONE)
_INACTIVE = Failure(Cause.DENIED, "the API destination is inactive")
_REPLACED = Failure(Cause.MISSING, "the API destination was deleted, and another has its name")
_NO_ROUTE = Failure.of(KnownFailure.CONNECTION_UNROUTABLE)
_TIMED_OUT = Failure(Cause.TRANSIENT, "timed out")
# The task fails on a binary or huge reply, whatever its status, so sending again could duplicate.
_UNREAD = Failure(Cause.UNKNOWN, "the relay could not make the call or read its reply; it may have arrived")

# Any state not listed is a refusal.
_CONNECTION_STATES = {
    "AUTHORIZED": None,
    "ACTIVE": None,
    "CREATING": _AUTHORIZING,
    "UPDATING": _AUTHORIZING,
    "AUTHORIZING": _AUTHORIZING,
    "DELETING": _NO_CONNECTION,
    "FAILED_CONNECTIVITY": _NO_ROUTE,
}
# The errors whose names mislead. The others say what they are, as any service's do.
_ERRORS = {
    "States.Http.Socket": _TIMED_OUT,
    "States.Timeout": _TIMED_OUT,
    "States.TaskFailed": Failure(Cause.TRANSIENT, "the call failed"),
    "States.Runtime": _UNREAD,
    "States.DataLimitExceeded": _UNREAD,
    "States.Permissions": Failure(Cause.DENIED, "the relay's role was refused"),
    "States.Http.AccessDenied": Failure(Cause.DENIED, "the relay may not call this endpoint; deploy again"),
    "Events.ConnectionResource.InvalidConnectionState": _DEAUTHORIZED,
    "Events.ConnectionResource.InvalidPrivateConnectionState": _NO_ROUTE,
    "Events.ConnectionResource.AuthInProgress": _AUTHORIZING,
}
_STATUS = re.compile(r"States\.Http\.StatusCode\.(\d{3})")

# EventBridge leaves these out of its own calls, and an HTTP Task sets or refuses them.
_NOT_SENT = re.compile(
    "a-im|accept-(charset|datetime|encoding)|cache-control|connection|content-(encoding|length|md5)|date"
    "|expect|forwarded|from|host|http2-settings|if-(match|modified-since|none-match|range|unmodified-since)"
    "|max-forwards|origin|pragma|proxy-authorization|range|referer|te|trailer|transfer-encoding|upgrade"
    "|user-agent|via|warning"
)
# EventBridge may send these, and an HTTP Task cannot.
_FORBIDDEN = re.compile("authorization|server|x-(forwarded|amz|amzn)-.*")


class ApiDestinationTarget(Target):
    """Runs the relay once for each letter, and the relay calls the destination's endpoint."""

    target_type = TargetType.API_DESTINATION
    service = "stepfunctions"
    client: "SFNClient"
    max_bytes = 256 * KIB  # Of the relay's whole input.

    _destination: "DescribeApiDestinationResponseTypeDef"
    _additions: Mapping[str, Any]  # What the connection adds to each request. Only the names are read.

    def check(self) -> float:
        if not self.clients.relay:
            raise Unsendable(
                "API destinations need the deployed stack and a relay, for which `redrive doctor` has the fix"
            )
        events = self.clients("events", self.arn.region)
        destination = events.describe_api_destination(Name=name_of(self.arn))
        if is_replaced(str(self.arn), destination["ApiDestinationArn"]):
            raise Refused(_REPLACED)
        if not destination.get("ConnectionArn"):
            raise Refused(_NO_CONNECTION)
        connection = events.describe_connection(Name=name_of(arns.of(destination["ConnectionArn"])))
        # The connection comes first, as it is usually why a destination is inactive.
        if refusal := _CONNECTION_STATES.get(connection["ConnectionState"], _DEAUTHORIZED):
            raise Refused(refusal)
        if destination["ApiDestinationState"] != "ACTIVE":
            raise Refused(_INACTIVE)
        self._destination = destination
        self._additions = connection.get("AuthParameters", {}).get("InvocationHttpParameters", {})
        return float(destination.get("InvocationRateLimitPerSecond") or _DEFAULT_RATE)

    def build_request(self, request_input: RequestInput) -> RequestBody:
        http = request_input.http()
        call = {
            "url": http.fill_path(self._destination["InvocationEndpoint"].split("*"), "endpoint"),
            "method": self._destination["HttpMethod"],
            "connection": self._destination["ConnectionArn"],
            "headers": self._headers(http.headers),
            "query": http.query,
            # The task gives up before our client does, so that no call is left running unseen.
            "timeout": max(1, min(int(self.clients.timeout) - 2, _LONGEST_CALL)),
        }
        text = json.dumps(call, separators=(",", ":"))
        if call["method"] not in ("GET", "HEAD"):
            # Spliced in as text, since parsing the payload and writing it again would change its numbers.
            text = text.removesuffix("}") + ',"body":' + self._body(request_input) + "}"
        return RequestBody(text, len(text.encode()))

    def send(self, bodies: Sequence[Any]) -> list[Result]:
        reply = self.client.start_sync_execution(stateMachineArn=self.clients.relay, input=bodies[0])
        return [ACCEPTED if reply["status"] == "SUCCEEDED" else _failure_of(reply)]

    def exists(self, caller_account: str) -> bool | None:
        events = self.clients("events", self.arn.region)
        return self.probe(caller_account, lambda: events.describe_api_destination(Name=name_of(self.arn)))

    def _headers(self, given: dict[str, str]) -> dict[str, str]:
        headers = {"content-type": _CONTENT_TYPE} | {name.lower(): value for name, value in given.items()}
        # The connection's value wins, but a task replaces ours only if the case is the same too.
        from_connection = {each["Key"].lower() for each in self._additions.get("HeaderParameters", ())}
        sent = {
            name: each
            for name, each in headers.items()
            if not (name in from_connection or _NOT_SENT.fullmatch(name))
        }
        if forbidden := next(filter(_FORBIDDEN.fullmatch, sent), None):
            raise Unsendable(f"the relay cannot send the header {forbidden}; move it to the connection")
        return sent

    def _body(self, request_input: RequestInput) -> str:
        """A task sends a string byte for byte, but can add the connection's fields only to an object."""
        if not self._additions.get("BodyParameters"):
            return json.dumps(request_input.parsed.payload, ensure_ascii=False)
        if not isinstance(request_input.parsed.document, dict):
            raise Unsendable("the connection adds fields to the body, and the payload is not a JSON object")
        return request_input.parsed.payload


def is_replaced(named: str, live: str) -> bool:
    """Whether the live destination is another with the same name. A rule may name one without its id."""
    return not f"{live}/".startswith(f"{named}/")


def name_of(arn: arns.Arn) -> str:
    """Of a destination or a connection, without the id that ends its ARN."""
    return arn.name.partition("/")[0]


def _failure_of(execution: Mapping[str, Any]) -> Failure:
    # A failed task reports neither the reply's headers nor its body, so there is no Retry-After.
    error, text = execution.get("error", ""), execution.get("cause", "")
    if (status := _STATUS.fullmatch(error)) and (found := classify.of_reply(int(status[1]), text)):
        return replace(found, cause=Cause.TRANSIENT) if int(status[1]) == classify.CONFLICT else found
    known = _TIMED_OUT if execution["status"] == "TIMED_OUT" else _ERRORS.get(error)
    # The text is left out of the classification, since an endpoint may have written it.
    return replace(known or classify.of_service(error), code=error, text=text)
