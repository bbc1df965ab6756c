"""Each direct call, beside the same call by a plain boto3 client: the same request, reply and error."""

import json
import threading
import time
from datetime import UTC, datetime, timedelta
from functools import partial

import boto3
import pytest
import time_machine
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials, RefreshableCredentials
from botocore.exceptions import BotoCoreError, ClientError

from redrive.aws.clients import Clients
from redrive.aws.transport.direct import DIRECT_CALLS
from redrive.aws.transport.session import Session
from redrive.core.letters.message import Message
from tests.aws.transport.replies import Raw
from tests.support.messages import FUNCTION

KEYS = {"aws_access_key_id": "AKID", "aws_secret_access_key": "secret", "aws_session_token": "to/ken+="}
URL = "https://sqs.us-east-1.amazonaws.com/123456789012/orders"
TEXT = 'Zürich \U0001f600 "null" \\ \u2028'
ITEM = {"pk": {"S": TEXT}, "content": {"B": b"\x00\xff"}, "v": {"N": "1"}, "B": {"S": "an attribute"}}
WIRE_ITEM = ITEM | {"content": {"B": "AP8="}}
ATTRIBUTES = {"blob": {"DataType": "Binary", "BinaryValue": b"\x00\xff"}}
FAILED = [{"Id": "1", "SenderFault": False, "Code": "InternalError", "Message": None}]
BATCH_REPLY = {"Successful": [{"Id": "0"}], "Failed": FAILED}
MESSAGE = {
    "MessageId": "m",
    "Body": TEXT,
    "Attributes": {"SentTimestamp": "1"},
    "MessageAttributes": {"blob": {"DataType": "Binary", "BinaryValue": "AP8=", "StringValue": None}},
}
CALLS = {
    ("sqs", "receive_message"): (
        {"QueueUrl": URL, "MessageAttributeNames": ["All"]},
        {"Messages": [MESSAGE]},
    ),
    ("sqs", "send_message_batch"): (
        {"QueueUrl": URL, "Entries": [{"Id": "0", "MessageBody": TEXT, "MessageAttributes": ATTRIBUTES}]},
        BATCH_REPLY,
    ),
    ("sqs", "delete_message_batch"): (
        {"QueueUrl": URL, "Entries": [{"Id": "0", "ReceiptHandle": "a+/="}]},
        {"Successful": None, "Failed": FAILED},
    ),
    ("sqs", "change_message_visibility_batch"): (
        {"QueueUrl": URL, "Entries": [{"Id": "0", "ReceiptHandle": "h", "VisibilityTimeout": 0}]},
        {"Successful": [{"Id": "0"}], "Failed": None},
    ),
    ("dynamodb", "transact_write_items"): (
        {"TransactItems": [{"Put": {"TableName": "letters", "Item": ITEM}}] * 3, "ClientRequestToken": "t"},
        {},
    ),
    ("dynamodb", "batch_get_item"): (
        {"RequestItems": {"letters": {"Keys": [{"pk": {"S": TEXT}}], "ConsistentRead": True}}},
        {"Responses": {"letters": [WIRE_ITEM]}, "UnprocessedKeys": {}},
    ),
    ("dynamodb", "put_item"): ({"TableName": "books", "Item": ITEM}, {}),
    ("dynamodb", "query"): ({"TableName": "letters", "Limit": 5}, {"Items": [WIRE_ITEM], "Count": 1}),
    ("lambda", "invoke"): (
        {
            "FunctionName": f"{FUNCTION}:$LATEST",
            "InvocationType": "RequestResponse",
            "Payload": TEXT.encode(),
        },
        {"errorType": "KeyError"},
    ),
}
ERRORS = [
    (
        400,
        {"x-amzn-query-error": "AWS.SimpleQueueService.NonExistentQueue;Sender"},
        {"__type": "com.amazonaws.sqs#QueueDoesNotExist", "message": "no"},
    ),
    (
        400,
        {},
        {
            "__type": "a#TransactionCanceledException",
            "Message": "no",
            "CancellationReasons": [{"Code": "None"}],
        },
    ),
    (
        429,
        {"x-amzn-ErrorType": "TooManyRequestsException", "Retry-After": "3"},
        {"__type": "TooManyRequestsException", "Reason": "ConcurrentInvocationLimitExceeded"},
    ),
    (
        403,
        {"x-amzn-ErrorType": "AccessDeniedException:http://internal/"},
        {"Message": "User: a is not authorized"},
    ),
    (502, {}, "<html><body>Bad gateway</body></html>"),
    (503, {}, ""),
]
every_call = pytest.mark.parametrize(("name", "method"), CALLS)


def plain_and_direct(transport, name, attempts=1, timeout=5):
    config = Config(retries={"mode": "standard", "total_max_attempts": attempts}, read_timeout=timeout)
    plain = boto3.Session().client(name, config=config, **KEYS)
    return plain, Clients(attempts=attempts, timeout=timeout, credentials=KEYS, transport=transport)(name)


@pytest.fixture
def both(service, transport):
    """With a connection open, since the compiled transport leaves it to urllib3 to open one."""
    Clients()("sqs").receive_message(QueueUrl=URL)
    service.requests.clear()
    return partial(plain_and_direct, transport)


def encoded(body):
    return body.encode() if isinstance(body, str) else json.dumps(body).encode()


def comparable(reply):
    reply["ResponseMetadata"].pop("RetryAttempts", None)
    reply["ResponseMetadata"].pop("MaxAttemptsReached", None)
    if "Messages" in reply:
        reply["Messages"] = [Message.from_wire(each) for each in reply["Messages"]]
    return reply | ({"Payload": reply["Payload"].read()} if "Payload" in reply else {})


def error_of(client, name, method):
    with pytest.raises((ClientError, BotoCoreError)) as caught:
        getattr(client, method)(**CALLS[name, method][0])
    return caught.value


def botocores_signature(service, name):
    """Of the last request that arrived."""
    arrived = service.requests[-1]
    added_later = {"authorization", "accept-encoding", "content-length"}
    headers = {name: value for name, value in arrived.headers.items() if name not in added_later}
    request = AWSRequest("POST", service.url + arrived.path, headers, arrived.body)
    SigV4Auth(Credentials(*KEYS.values()), name, "us-east-1").add_auth(request)
    return request.headers["Authorization"]


def test_every_direct_call_is_compared():
    assert CALLS.keys() == {(name, method) for name, methods in DIRECT_CALLS.items() for method in methods}


@every_call
def test_the_request_and_the_reply_are_botocores(service, both, monkeypatch, name, method):
    monkeypatch.setenv("AWS_LAMBDA_FUNCTION_NAME", "triage")
    monkeypatch.setenv("_X_AMZN_TRACE_ID", "Root=1-5759e988-bd862e3fe1be46a994272793;Lineage=a87bd80c:1")
    parameters, reply = CALLS[name, method]
    service.reply = lambda request: (200, {"X-Amz-Function-Error": "Unhandled"}, encoded(reply))
    theirs, ours = (comparable(getattr(client, method)(**parameters)) for client in both(name))
    assert ours == theirs

    parse = bytes if name == "lambda" else json.loads
    own = {
        "user-agent",
        "amz-sdk-invocation-id",
        "amz-sdk-request",
        "content-length",
        "authorization",
        "x-amz-date",
    }
    theirs, ours = (
        (
            each.path,
            parse(each.body),
            {name: value for name, value in each.headers.items() if name not in own},
        )
        for each in service.requests
    )
    assert ours == theirs


@every_call
@time_machine.travel("2027-01-01T00:00Z", tick=False)
def test_the_signature_is_the_one_that_botocore_gives_what_arrived(service, both, name, method):
    getattr(both(name)[1], method)(**CALLS[name, method][0])
    assert service.requests[-1].headers["authorization"] == botocores_signature(service, name)


@every_call
@pytest.mark.parametrize(("status", "headers", "body"), ERRORS)
def test_an_error_is_botocores_and_is_tried_as_often(
    service, both, monkeypatch, name, method, status, headers, body
):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    service.reply = lambda request: (status, headers, encoded(body))
    plain, direct = both(name, attempts=3)
    theirs, their_calls = error_of(plain, name, method), len(service.requests)
    ours = error_of(direct, name, method)
    assert type(ours).__name__ == type(theirs).__name__
    assert comparable(ours.response) == comparable(theirs.response)
    assert len(service.requests) == 2 * their_calls


@pytest.mark.parametrize("trouble", ["hangs", "hangs up", "is not HTTP"])
@pytest.mark.parametrize(("name", "method"), [("sqs", "send_message_batch"), ("lambda", "invoke")])
def test_a_failure_to_get_an_answer_is_botocores(service, both, trouble, name, method):
    replies = {"hangs up": Raw(b"", then_close=True), "is not HTTP": Raw(b"SSH-2.0\r\n\r\n")}
    service.reply = lambda request: replies.get(trouble) or threading.Event().wait(2)
    timeout = 0.3 if trouble == "hangs" else 20
    theirs, ours = (error_of(client, name, method) for client in both(name, timeout=timeout))
    assert type(ours) is type(theirs)


@pytest.mark.parametrize("trouble", ["is gone", "is not trusted"])
def test_a_failure_to_connect_is_botocores(service, transport, monkeypatch, trouble):
    if trouble == "is gone":
        service.shutdown()
        service.server_close()
    else:
        monkeypatch.delenv("AWS_CA_BUNDLE")
    clients = plain_and_direct(transport, "sqs")
    theirs, ours = (error_of(client, "sqs", "send_message_batch") for client in clients)
    assert type(ours) is type(theirs)


def test_each_second_and_each_body_has_its_own_signature(service, both):
    client = both("sqs")[1]
    for moment, url in [("00:00:00", "a"), ("00:00:00", "b"), ("00:00:01", "b"), ("23:59:59", "b")]:
        with time_machine.travel(f"2027-01-01T{moment}Z", tick=False):
            client.receive_message(QueueUrl=url)
            assert service.requests[-1].headers["authorization"] == botocores_signature(service, "sqs")


def test_half_of_a_surrogate_pair_is_left_for_the_service_to_refuse(service, both):
    entries = [{"Id": "0", "MessageBody": "{}", "MessageGroupId": "\ud800"}]
    both("sqs")[1].send_message_batch(QueueUrl=URL, Entries=entries)
    assert json.loads(service.requests[0].body)["Entries"] == entries


def test_a_refusal_that_quotes_half_of_a_surrogate_pair_does_not_hide_the_accepted(service, both):
    reply = {"Successful": [{"Id": "0"}], "Failed": [FAILED[0] | {"Message": "Value \ud800 is invalid."}]}
    service.reply = lambda request: (200, {}, json.dumps(reply).encode())
    assert reply.items() <= both("sqs")[1].send_message_batch(QueueUrl=URL, Entries=[]).items()


def test_a_transaction_keeps_its_token_when_it_is_tried_again(service, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    replies = iter([(500, {}, b""), (400, {}, b'{"__type": "a#TransactionInProgressException"}')])
    service.reply = lambda request: next(replies, (200, {}, b"{}"))
    for _ in range(2):
        Clients()("dynamodb").transact_write_items(TransactItems=[])
    first, second, third, other = (json.loads(each.body)["ClientRequestToken"] for each in service.requests)
    assert first == second == third != other


def test_credentials_that_refresh_are_refreshed(service, monkeypatch):
    def fetch(keys=iter(["first", "second", "third"])):  # noqa: B008
        expiry = (datetime.now(UTC) + timedelta(minutes=1)).isoformat()
        return {"access_key": next(keys), "secret_key": "s", "token": "t", "expiry_time": expiry}

    refreshing = RefreshableCredentials.create_from_metadata(fetch(), fetch, "test")
    monkeypatch.setattr(Session, "get_credentials", lambda self: refreshing)
    client = Clients()("sqs")
    for _ in range(2):
        client.receive_message(QueueUrl=URL)
    signers = [each.headers["authorization"].split("=")[1].split("/")[0] for each in service.requests]
    assert signers == ["second", "third"]


@pytest.mark.parametrize(
    "region", ["eu-west-1", "cn-north-1", "us-gov-west-1", "eusc-de-east-1", "mx-central-1"]
)
@pytest.mark.parametrize("setting", ["", "AWS_USE_FIPS_ENDPOINT", "AWS_USE_DUALSTACK_ENDPOINT"])
def test_the_endpoint_is_botocores(no_aws, monkeypatch, region, setting):
    def stop(request, **_):
        raise InterruptedError(request.url)

    monkeypatch.delenv("AWS_ENDPOINT_URL", raising=False)
    monkeypatch.setenv(setting or "UNUSED", "true")
    clients = Clients(Session(region_name=region), attempts=1)
    for name, method in [("sqs", "receive_message"), ("dynamodb", "query"), ("lambda", "invoke")]:
        urls = []
        for client in (clients.session.client(name), clients(name)):
            client.meta.events.register_first("before-send", stop)
            with pytest.raises(InterruptedError) as caught:
                getattr(client, method)(**CALLS[name, method][0])
            urls.append(str(caught.value))
        # In GovCloud, botocore has two names for DynamoDB's one FIPS endpoint.
        assert urls[1].replace("dynamodb-fips.us-gov", "dynamodb.us-gov") == urls[0]


def test_a_transaction_that_may_be_written_is_not_reported_as_only_throttled(service, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    replies = [(500, {}, b'{"__type":"InternalServerError"}'), (400, {}, b'{"__type":"ThrottlingException"}')]
    service.reply = lambda request: replies.pop(0)
    with pytest.raises(ClientError, match="InternalServerError"):
        Clients(attempts=2)("dynamodb").transact_write_items(TransactItems=[])
    assert replies == []
