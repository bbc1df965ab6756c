"""Every way in which HTTP can frame a reply, on a connection that is already open."""

import json
import threading
import time

import pytest
import time_machine
import urllib3
from botocore.exceptions import ConnectionClosedError, HTTPClientError, ReadTimeoutError

from redrive.aws.clients import Clients
from redrive.aws.transport.compiled import COMPILED
from tests.aws.transport.replies import Raw

OK = b"HTTP/1.1 200 OK\r\n"
BODY = json.dumps({"Messages": [{"Body": "x" * 100_000}]}).encode()
SIZED = b"Content-Length: %d\r\n\r\n%b" % (len(BODY), BODY)
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n5\r\n%b\r\n%x\r\n%b\r\n" % (BODY[:5], len(BODY) - 5, BODY[5:])


@pytest.fixture
def receive(service, transport):
    client = Clients(attempts=1, transport=transport)("sqs")
    client.receive_message(QueueUrl="q")
    return lambda: client.receive_message(QueueUrl="q").get("Messages")


@pytest.mark.parametrize(
    ("reply", "connections"),
    [
        (Raw(OK + SIZED), 1),
        (Raw(OK + CHUNKED + b"0\r\n\r\n"), 1),
        (Raw(b"HTTP/1.1 100 Continue\r\n\r\n" + OK + SIZED), 1),
        (Raw(OK + b"Connection: close\r\n" + SIZED, then_close=True), 2),
        (Raw(b"HTTP/1.0 200 OK\r\n\r\n" + BODY, then_close=True), 2),
    ],
    ids=["sized", "chunked", "after an interim reply", "the last", "ended by closing"],
)
def test_a_whole_reply_is_read_and_the_next_call_works(service, receive, reply, connections):
    service.reply = lambda request: reply
    assert receive() == receive() == json.loads(BODY)["Messages"]
    assert service.connections == connections


@pytest.mark.parametrize(
    "extra",
    [b"HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n", b"HTTP/1.1 4", b"\0"],
    ids=["another reply", "the start of one", "not HTTP"],
)
def test_what_follows_a_whole_reply_is_no_part_of_it_or_of_the_next(service, receive, extra):
    service.reply = lambda request: Raw(OK + b'Content-Length: 17\r\n\r\n{"Messages": [1]}' + extra)
    assert receive() == receive() == [1]


@pytest.mark.parametrize("cut_short", [OK + SIZED[:-1], OK + CHUNKED], ids=["sized", "chunked"])
def test_a_reply_that_is_cut_short_is_an_error(service, receive, cut_short):
    service.reply = lambda request: Raw(cut_short, then_close=True)
    with pytest.raises(ConnectionClosedError):
        receive()


def test_a_late_reply_is_not_taken_for_the_next_calls(service, transport, receive):
    gave_up = threading.Event()
    service.reply = lambda request: gave_up.wait() and Raw(OK + SIZED)
    with pytest.raises(ReadTimeoutError):
        Clients(attempts=1, timeout=0.2, transport=transport)("sqs").receive_message(QueueUrl="q")
    service.reply = lambda request: (200, {}, b"{}")
    gave_up.set()
    assert receive() is None


@pytest.mark.parametrize("clock_step", [0, -3600])
def test_an_idle_connection_that_the_service_has_closed_is_not_used(service, receive, clock_step):
    service.reply = lambda request: Raw(OK + SIZED, then_close=True)
    receive()
    time.sleep(0.5)
    with time_machine.travel(time.time() + clock_step):
        assert receive()


def test_a_line_break_in_a_token_begins_no_header(service, transport, receive):
    keys = {"aws_access_key_id": "a", "aws_secret_access_key": "s", "aws_session_token": "t\r\nX-Other: 1"}
    with pytest.raises(HTTPClientError):
        Clients(attempts=1, credentials=keys, transport=transport)("sqs").receive_message(QueueUrl="q")
    assert len(service.requests) == 1


def test_the_compiled_transport_needs_urllib3_only_to_connect(service, monkeypatch):
    client = Clients(attempts=1, transport=COMPILED).for_targets(5).with_timeout(20)("sqs")
    client.receive_message(QueueUrl="q")
    monkeypatch.delattr(urllib3.HTTPConnectionPool, "urlopen")
    client.receive_message(QueueUrl="q")
    assert (len(service.requests), service.connections) == (2, 1)
