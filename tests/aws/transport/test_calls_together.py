"""Drain's way of having many calls under way from one thread, over real connections."""

import gc
import json
import threading
import time
import tracemalloc
from contextlib import ExitStack
from unittest.mock import ANY

import pytest
import time_machine

from redrive.aws.clients import Clients
from redrive.aws.delivery.target_client import AwsTargetClient
from redrive.aws.delivery.targets.lambda_ import _Invocation
from redrive.aws.transport.call_budget import CallBudget
from redrive.aws.transport.compiled import COMPILED
from redrive.core.delivery.request import Accepted, Request
from redrive.core.letters.enums import Cause
from redrive.core.letters.failure import Failure
from redrive.flows.ports import Clock
from tests.aws.transport.replies import Raw
from tests.support.messages import FUNCTION, QUEUE

CALLS = 12
FAULTS = {
    "refused": (500, {}, b'{"__type": "InternalError"}'),
    "not JSON": (200, {}, b"<html>"),
    "dropped": Raw(b"", then_close=True),
    "cut short": Raw(b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n{", then_close=True),
    "garbled": Raw(b"nonsense\r\n", then_close=True),
    "silent": Raw(b""),
}


@pytest.fixture(autouse=True)
def room_to_connect(service):
    service.socket.listen(100)


def clients(timeout=20):
    return Clients(transport=COMPILED).for_targets(timeout)


def numbered_calls(padding=0):
    return [
        {"QueueUrl": str(n), "Entries": [{"Id": "0", "MessageBody": "x" * padding}]} for n in range(CALLS)
    ]


def number_of(request):
    return json.loads(request.body)["QueueUrl"]


def echo(request):
    return 200, {}, json.dumps({"Successful": [{"Id": number_of(request)}]}).encode()


def once_all_have_come(reply, count=CALLS):
    """No call is answered until all are under way, so each has a connection of its own."""
    all_have_come = threading.Barrier(count)

    def wait_and_reply(request):
        all_have_come.wait(20)
        return reply(request)

    return wait_and_reply


def send(sqs, calls):
    replies = sqs.call_together("SendMessageBatch", calls)
    return [reply if isinstance(reply, Failure) else reply["Successful"][0]["Id"] for reply in replies]


def connected(service, timeout=20):
    service.reply = once_all_have_come(echo)
    send(clients()("sqs"), numbered_calls())
    return clients(timeout)("sqs")


@pytest.mark.parametrize("padding", [0, 500_000])
def test_all_are_under_way_at_once_and_keep_their_connections(service, padding):
    service.reply, sqs = once_all_have_come(echo), clients()("sqs")
    for _ in range(3):
        assert send(sqs, numbered_calls(padding)) == [str(n) for n in range(CALLS)]
    assert service.connections == CALLS


@time_machine.travel(1_800_000_000, tick=False)
def test_each_request_and_reply_is_what_a_single_call_has(service):
    sqs = connected(service)
    service.reply, calls = echo, numbered_calls()
    service.requests.clear()
    replies = list(sqs.call_together("SendMessageBatch", calls))
    for reply, parameters in zip(replies, calls, strict=True):
        assert reply | {"ResponseMetadata": ANY} == sqs.send_message_batch(**parameters)
    together, single = (
        sorted(service.requests[:CALLS], key=lambda each: int(number_of(each))),
        service.requests[CALLS:],
    )
    assert together == single


@pytest.mark.parametrize("is_connected", [False, True])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_call_that_fails_is_made_once_and_changes_no_other(service, fault, is_connected):
    timeout = 1 if fault == "silent" else 20
    sqs = connected(service, timeout) if is_connected else clients(timeout)("sqs")
    service.requests.clear()
    service.reply = lambda request: FAULTS[fault] if number_of(request) == "3" else echo(request)
    outcomes = send(sqs, numbered_calls())
    assert outcomes.pop(3).cause is Cause.TRANSIENT
    assert (outcomes, len(service.requests)) == ([str(n) for n in range(CALLS) if n != 3], CALLS)
    service.reply = echo
    assert send(sqs, numbered_calls()) == [str(n) for n in range(CALLS)]


def test_calls_that_hang_share_one_timeout(service):
    sqs = connected(service, timeout=1)
    service.reply = lambda request: FAULTS["silent"]
    began = time.monotonic()
    assert {outcome.signature for outcome in send(sqs, numbered_calls())} == {"ReadTimeoutError"}
    assert time.monotonic() - began < CALLS - 2


def test_a_connection_that_closed_while_its_reply_waited_to_be_read_is_not_used_again(service):
    sqs = connected(service)

    def first_is_slow_and_the_others_then_close(request):
        time.sleep(0.5 if number_of(request) == "0" else 0)
        return Raw(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}", then_close=number_of(request) != "0")

    service.reply = first_is_slow_and_the_others_then_close
    assert not any(
        isinstance(each, Failure) for each in sqs.call_together("SendMessageBatch", numbered_calls())
    )
    service.reply = echo
    assert send(sqs, numbered_calls()) == [str(n) for n in range(CALLS)]


def test_the_budget_bounds_the_calls_of_all_targets_and_keeps_none_waiting():
    budget = CallBudget()
    with ExitStack() as under_way:
        assert [under_way.enter_context(budget.take(250)) for _ in range(6)] == [50, 50, 50, 10, 1, 1]
    with budget.take(30) as granted:
        assert granted == 30


def test_without_credentials_every_call_fails_and_none_is_made(service, monkeypatch):
    sqs = clients()("sqs")
    monkeypatch.setattr(sqs, "_credentials", lambda: None)
    assert [outcome.signature for outcome in send(sqs, numbered_calls())] == ["NoCredentialsError"] * CALLS
    assert service.requests == []


def test_each_invocation_has_its_own_trace_and_request_id(service):
    service.reply = once_all_have_come(
        lambda request: (202, {"x-amzn-RequestId": request.body.decode()}, b"")
    )
    traces = [f"Root=1-5759e988-{n:024}" if n % 2 else "" for n in range(CALLS)]
    requests = [Request(FUNCTION, _Invocation("Event", b"%d" % n, traces[n], ""), 2) for n in range(CALLS)]
    client = AwsTargetClient(clients, Clock())
    for _ in range(2):
        service.requests.clear()
        assert [each.request_id for each in client.send(requests)] == [str(n) for n in range(CALLS)]
        sent = {int(each.body): each.headers.get("x-amzn-trace-id", "") for each in service.requests}
        assert sent == dict(enumerate(traces))


def test_a_batch_that_is_rejected_whole_is_split_and_no_letter_is_accepted_twice(service):
    accepted = []

    def reply(request):
        entries = json.loads(request.body)["Entries"]
        if any(entry["MessageBody"] == "17" for entry in entries):
            return 400, {}, b'{"__type": "InvalidParameterValue"}'
        accepted.extend(int(entry["MessageBody"]) for entry in entries)
        return 200, {}, json.dumps({"Successful": [{"Id": entry["Id"]} for entry in entries]}).encode()

    service.reply = reply
    requests = [Request(QUEUE, {"MessageBody": str(n)}, 2) for n in range(45)]
    results = AwsTargetClient(clients, Clock()).send(requests)
    good = [n for n in range(45) if n != 17]
    assert [n for n, result in enumerate(results) if isinstance(result, Accepted)] == sorted(accepted) == good
    assert results[17].cause is Cause.REJECTED


@pytest.mark.parametrize("padding", [25_000, 100_000])
@pytest.mark.parametrize("fault", ["refused", "not JSON", "dropped", "garbled"])
def test_payloads_are_freed_without_the_garbage_collector(service, fault, padding):
    sqs = connected(service)
    service.reply = lambda request: FAULTS[fault]
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(3):
            assert all(isinstance(outcome, Failure) for outcome in send(sqs, numbered_calls(padding)))
        ours = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/redrive/*")])
    finally:
        tracemalloc.stop()
        gc.enable()
    # A pool's thread may not yet have let go of the last call that it made.
    assert sum(trace.size >= padding for trace in ours.traces) < CALLS
