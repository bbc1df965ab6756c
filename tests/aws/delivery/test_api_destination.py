"""API destinations, against a stand-in for EventBridge and the relay that gives the documented replies."""

import json
import time
from types import SimpleNamespace

import pytest
from botocore.client import BaseClient
from botocore.validate import validate_parameters

from redrive.aws.clients import Clients
from redrive.aws.delivery.target_client import AwsTargetClient
from redrive.core import origins
from redrive.core.delivery.request import ACCEPTED, Refused, Unsendable
from redrive.core.deployment.relay import DEFINITION
from redrive.core.letters.enums import Cause
from tests.support.messages import DESTINATION, RULE, arn, dead_letter, event

RELAY, CONNECTION = arn("states", "stateMachine:relay"), arn("events", "connection/login/9a1d")
SECRET = "card 4111-1111"


class Aws:
    """Runs the relay's own definition, so that its paths and dispatch's input must agree."""

    def __init__(self):
        self.target = {"Id": "crm", "Arn": DESTINATION}
        self.destination = {
            "ApiDestinationArn": DESTINATION,
            "ApiDestinationState": "ACTIVE",
            "ConnectionArn": CONNECTION,
            "InvocationEndpoint": "https://crm.test/orders",
            "HttpMethod": "POST",
            "InvocationRateLimitPerSecond": 7,
        }
        self.additions = {}
        self.connection = {
            "ConnectionState": "AUTHORIZED",
            "AuthParameters": {"InvocationHttpParameters": self.additions},
        }
        self.reply = {"status": "SUCCEEDED"}
        self.calls = []
        self.clients = Clients(attempts=1, timeout=20)
        self.clients.relay = RELAY

    def answer(self, operation, request):
        match operation, request:
            case "DescribeRule", _:
                return {"Arn": RULE, "State": "ENABLED"}
            case "ListTargetsByRule", _:
                return {"Targets": [self.target]}
            case "DescribeApiDestination", {"Name": "crm"}:
                return self.destination
            case "DescribeConnection", {"Name": "login"}:
                return self.connection
            case "StartSyncExecution", {"stateMachineArn": machine, "input": text} if machine == RELAY:
                self.calls.append(self._task(json.loads(text)))
                return self.reply
        raise AssertionError(f"The delivery role may not {operation} {request}")

    def _task(self, input):
        def filled(template):
            return {
                key.removesuffix(".$"): input[value[2:]] if key.endswith(".$") else filled(value)
                for key, value in template.items()
            }

        start = DEFINITION["States"][DEFINITION["StartAt"]]
        (choice,) = start["Choices"]
        task = DEFINITION["States"][choice["Next"] if choice["Variable"][2:] in input else start["Default"]]
        return filled(task["Parameters"] | {"TimeoutSeconds.$": task["TimeoutSecondsPath"]})

    def build_request(self, body):
        self.target_client = AwsTargetClient(lambda: self.clients, SimpleNamespace(now=time.time))
        return self.target_client.build_request(
            "token", origins.parse(dead_letter(body=body, target=DESTINATION))
        )

    def deliver(self, body="{}"):
        request = self.build_request(body)
        (outcome,) = self.target_client.send([request])
        return outcome


@pytest.fixture
def aws(no_aws, monkeypatch):
    stand_in = Aws()

    def api_call(client, operation, request):
        validate_parameters(request, client.meta.service_model.operation_model(operation).input_shape)
        return stand_in.answer(operation, request)

    monkeypatch.setattr(BaseClient, "_make_api_call", api_call)
    return stand_in


@pytest.mark.parametrize("body", [event(), '{ "total":  1.50, "note": "\\u00e9" }', '"text"', "not JSON"])
def test_the_payload_goes_as_a_string_which_the_task_sends_byte_for_byte(aws, body):
    assert aws.deliver(body) == ACCEPTED

    assert aws.calls == [
        {
            "ApiEndpoint": "https://crm.test/orders",
            "Method": "POST",
            "InvocationConfig": {"ConnectionArn": CONNECTION},
            "Headers": {"content-type": "application/json; charset=utf-8"},
            "QueryParameters": {},
            "RequestBody": body,
            "TimeoutSeconds": 18,
        }
    ]


def test_a_connection_that_adds_fields_gets_an_object_to_add_them_to(aws):
    aws.additions["BodyParameters"] = [{"Key": "tenant", "IsValueSecret": True}]

    aws.deliver('{"total": 1.5}')

    assert aws.calls[0]["RequestBody"] == {"total": 1.5}
    with pytest.raises(Unsendable, match="not a JSON object"):
        aws.build_request('1, "url": "https://elsewhere.test"')


def test_a_get_has_no_body(aws):
    aws.destination["HttpMethod"] = "GET"

    aws.deliver()

    assert "RequestBody" not in aws.calls[0]


def test_the_live_targets_path_query_and_headers_are_kept(aws):
    aws.destination["InvocationEndpoint"] = "https://crm.test/*/orders/*"
    aws.additions["HeaderParameters"] = [{"Key": "X-Tenant", "IsValueSecret": True}]
    aws.target["HttpParameters"] = {
        "PathParameterValues": ["eu", "$.detail.id"],
        "QueryStringParameters": {"from": "$.source"},
        "HeaderParameters": {
            "Content-Type": "text/plain",
            "X-Id": "$.detail.id",
            "x-tenant": "a",
            "Via": "b",
        },
    }

    aws.deliver(event({"id": "../a b?"}))

    (call,) = aws.calls
    assert call["ApiEndpoint"] == "https://crm.test/eu/orders/..%2Fa%20b%3F"
    assert call["QueryParameters"] == {"from": "shop.orders"}
    assert call["Headers"] == {"content-type": "text/plain", "x-id": "../a b?"}


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        ({"HeaderParameters": {"Authorization": "Bearer a"}}, "header authorization; move it"),
        ({"PathParameterValues": ["surplus"]}, "one path parameter for each"),
    ],
)
def test_a_request_that_the_task_could_not_make_is_unsendable(aws, parameters, reason):
    aws.target["HttpParameters"] = parameters

    with pytest.raises(Unsendable, match=reason):
        aws.build_request(event())


def test_the_size_limit_counts_the_relays_whole_input(aws):
    assert aws.deliver("x" * 260_000) == ACCEPTED
    with pytest.raises(Unsendable, match="over the 262,144 bytes"):
        aws.build_request('"' * 140_000)


def test_the_destinations_own_rate_limit_paces_the_lane(aws):
    assert aws.build_request("{}").rate == 7


def test_without_a_relay_nothing_is_sent(aws):
    aws.clients.relay = ""

    with pytest.raises(Unsendable, match="API destinations need the deployed stack"):
        aws.build_request("{}")


@pytest.mark.parametrize(
    ("state", "destination", "cause", "signature"),
    [
        ("DEAUTHORIZED", {"ApiDestinationState": "INACTIVE"}, Cause.DENIED, "connection is not authorized"),
        ("AUTHORIZING", {"ApiDestinationState": "INACTIVE"}, Cause.TRANSIENT, "being changed"),
        ("AUTHORIZED", {"ApiDestinationState": "INACTIVE"}, Cause.DENIED, "destination is inactive"),
        ("AUTHORIZED", {"ConnectionArn": None}, Cause.MISSING, "connection is gone"),
        ("AUTHORIZED", {"ApiDestinationArn": f"{DESTINATION}0"}, Cause.MISSING, "another has its name"),
    ],
)
def test_a_shut_way_refuses_every_letter_and_says_why(aws, state, destination, cause, signature):
    aws.connection["ConnectionState"] = state
    aws.destination |= destination

    with pytest.raises(Refused, match=signature) as refusal:
        aws.build_request("{}")

    assert refusal.value.failure.cause is cause


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("States.Http.StatusCode.429", Cause.THROTTLED),
        ("States.Http.StatusCode.503", Cause.TRANSIENT),
        ("States.Http.StatusCode.401", Cause.DENIED),
        ("States.Http.StatusCode.422", Cause.REJECTED),
        ("States.Http.StatusCode.302", Cause.UNKNOWN),
        ("States.Http.Socket", Cause.TRANSIENT),
        ("States.Timeout", Cause.TRANSIENT),
        ("States.Http.AccessDenied", Cause.DENIED),
        ("States.Runtime", Cause.UNKNOWN),
        ("States.DataLimitExceeded", Cause.UNKNOWN),
        ("Events.ConnectionResource.InvalidConnectionState", Cause.DENIED),
        ("Events.ConnectionResource.InvalidPrivateConnectionState", Cause.DENIED),
        ("Events.ConnectionResource.AccessDenied", Cause.DENIED),
        ("Events.ConnectionResource.ResourceNotFound", Cause.MISSING),
        ("Events.ConnectionResource.AuthInProgress", Cause.TRANSIENT),
        ("Events.ConnectionResource.ConcurrentModification", Cause.TRANSIENT),
        ("Events.ConnectionResource.InternalError", Cause.TRANSIENT),
    ],
)
def test_a_failed_execution_is_classified_and_its_text_stays_out_of_the_signature(aws, error, cause):
    text = f"User: 4111-1111 is not authorized to perform: pay:Now with {SECRET}"
    aws.reply = {"status": "FAILED", "error": error, "cause": text}

    failure = aws.deliver()

    assert (failure.cause, failure.text) == (cause, text)
    assert "4111" not in failure.signature


def test_an_execution_that_ran_out_of_time_is_transient(aws):
    aws.reply = {"status": "TIMED_OUT"}

    assert aws.deliver().cause is Cause.TRANSIENT
