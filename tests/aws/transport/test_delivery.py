"""Deliveries over real connections."""

import gc
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import urllib3

from redrive.aws.clients import CONNECTIONS, Clients
from redrive.aws.delivery.target_client import AwsTargetClient
from redrive.aws.delivery.targets.api_gateway import HttpRequest
from redrive.aws.delivery.targets.lambda_ import _Invocation
from redrive.core.delivery.request import Accepted, Request
from redrive.core.letters.failure import Failure
from redrive.flows.ports import Clock
from tests.aws.transport.replies import Raw
from tests.support.messages import FUNCTION, arn

TO_API = Request(
    arn("execute-api", "a1b2c3/prod/POST/orders"), HttpRequest("POST", "api", "/prod", {}, b"{}", ""), 2
)
AWAITED = Request(FUNCTION, _Invocation("RequestResponse", b"{}", "", ""), 2, wait=30)
HANDED_OVER = Request(f"{FUNCTION}-other", _Invocation("Event", b"{}", "", ""), 2)


def target_client():
    clients = Clients().for_targets(20)
    return AwsTargetClient(lambda: clients, Clock())


@pytest.mark.parametrize("request_", [TO_API, AWAITED], ids=["api", "function"])
@pytest.mark.parametrize("how", ["closed", "broken TLS"])
def test_a_letter_is_delivered_though_the_rest_of_its_reply_is_lost(service, monkeypatch, request_, how):
    def broken(*_, **__):
        raise urllib3.exceptions.SSLError("bad record mac")

    service.reply = lambda request: (200, {"content-length": 100, "connection": "close"}, b"{")
    if how == "broken TLS":
        monkeypatch.setattr(urllib3.HTTPResponse, "_raw_read", broken)
    (result,) = target_client().send([request_])
    assert (isinstance(result, Accepted), len(service.requests)) == (True, 1)


@pytest.mark.parametrize("slow", [TO_API, AWAITED], ids=["api", "function"])
def test_a_slow_target_does_not_hold_up_another(service, slow):
    arrived, may_answer = threading.Semaphore(0), threading.Event()

    def reply(request):
        if request.headers.get("x-amz-invocation-type") != "Event":
            arrived.release()
            may_answer.wait(30)
        return 200, {}, b""

    service.reply = reply
    service.socket.listen(CONNECTIONS)
    first, second = target_client(), target_client()
    with ThreadPoolExecutor(2) as senders:
        senders.submit(first.send, [slow] * CONNECTIONS)
        try:
            assert all(arrived.acquire(timeout=20) for _ in range(CONNECTIONS))
            results = senders.submit(second.send, [HANDED_OVER] * 2).result(10)
        finally:
            may_answer.set()
    assert [isinstance(each, Accepted) for each in results] == [True, True]


@pytest.mark.parametrize("request_", [TO_API, AWAITED, HANDED_OVER], ids=["api", "awaited", "handed over"])
@pytest.mark.parametrize("fate", [200, 400, 500, "dropped", "cut short", "garbled", "silent", "refused"])
def test_a_payload_is_freed_without_the_garbage_collector(service, transport, request_, fate):
    """A drain seldom runs the collector, so what a cycle holds would grow with the backlog."""
    broken = {
        "dropped": Raw(b"", then_close=True),
        "cut short": Raw(b"HTTP/1.1 500 No\r\ncontent-length: 9\r\n\r\n{", then_close=True),
        "garbled": Raw(b"nonsense\r\n", then_close=True),
        "silent": Raw(b""),
    }
    clients = Clients(transport=transport).for_targets(0.5 if fate == "silent" else 20)
    client = AwsTargetClient(lambda: clients, Clock())
    request_ = replace(request_, wait=request_.wait and clients.timeout)
    if fate == "refused":
        service.shutdown()
        service.server_close()
    else:
        client.send([request_])  # So that one call has an open connection, and the next may need a new one.
    service.reply = lambda request: broken.get(fate) or (fate, {}, b"{}")
    gc.collect()
    references = sys.getrefcount(request_)
    gc.disable()
    try:
        for _ in range(2):
            (result,) = client.send([request_])
            assert isinstance(result, Accepted if fate == 200 else Failure)
        assert sys.getrefcount(request_) == references
    finally:
        gc.enable()


@pytest.mark.skipif(not hasattr(socket, "TCP_KEEPIDLE"), reason="needs Linux's name for the option")
def test_a_silent_connection_is_kept_alive_before_a_nat_gateway_forgets_it(service):
    reply = Clients()("lambda").invoke(FunctionName=FUNCTION)
    connection = reply["Payload"]._raw_stream.connection.sock
    assert connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) < 350
