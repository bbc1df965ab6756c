import os
import socket
import socketserver
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import time_machine
from botocore.exceptions import SSLError

from redrive.aws.clients import Clients
from redrive.aws.transport import tracing
from tests.support.messages import FUNCTION

DISPATCHS_TRACE = "Root=1-5759e988-bd862e3fe1be46a994272793;Lineage=a87bd80c:1"


def role(number):
    return {"aws_access_key_id": f"role{number}", "aws_secret_access_key": "s", "aws_session_token": "t"}


def test_asynchronous_invocations_open_no_more_connections_than_are_in_flight(service, transport):
    service.reply = lambda request: (202, {}, b"")
    client = Clients(transport=transport)("lambda")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: client.invoke(FunctionName=FUNCTION, InvocationType="Event"), range(100)))
    assert len(service.requests) == 100
    assert service.connections <= 4


def test_every_client_of_every_role_shares_one_connection_and_one_reading_of_the_bundle(service, monkeypatch):
    loads, load = [], ssl.SSLContext.load_verify_locations
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda *a, **k: loads.append(load(*a, **k)))
    clients = Clients()
    for number in range(20):
        of_role = clients.for_targets(20, role(number))
        of_role("events").describe_rule(Name="placed")
        of_role("sqs").send_message_batch(QueueUrl="q", Entries=[])
    assert (service.connections, len(loads)) == (1, 1)


def test_a_bundle_that_cannot_be_read_is_named(service, monkeypatch):
    monkeypatch.setenv("AWS_CA_BUNDLE", "absent.pem")
    with pytest.raises(SSLError, match=r"absent\.pem cannot be read"):
        Clients(attempts=1)("events").describe_rule(Name="placed")
    assert service.requests == []


def test_a_certificate_for_another_host_is_refused(service, transport, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", service.url.replace("127.0.0.1", "localhost"))
    with pytest.raises(SSLError, match="localhost"):
        Clients(attempts=1, transport=transport)("sqs").receive_message(QueueUrl="q")
    assert service.requests == []


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_opens_connections_of_its_own(service, transport):
    client = Clients(transport=transport)("sqs")
    client.receive_message(QueueUrl="q")
    if not (child := os.fork()):
        client.receive_message(QueueUrl="q")
        os._exit(0)
    os.waitpid(child, 0)
    client.receive_message(QueueUrl="q")
    assert (len(service.requests), service.connections) == (3, 2)


@pytest.fixture
def proxy(service):
    """Tunnels to the service alone, and keeps the head of each CONNECT."""

    def copy(source, sink):
        while data := source.recv(65536):
            sink.sendall(data)

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            server.heads.append(self.request.recv(65536).decode())
            with socket.create_connection(service.server_address) as upstream:
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                threading.Thread(target=copy, args=(upstream, self.request), daemon=True).start()
                copy(self.request, upstream)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.heads, server.daemon_threads = [], True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("no_proxy", "tunnels"), [("example.com", 1), ("127.0.0.1", 0)])
def test_the_environments_proxy_is_used(service, transport, proxy, monkeypatch, no_proxy, tunnels):
    monkeypatch.setenv("https_proxy", f"me:p%40ss@127.0.0.1:{proxy.server_address[1]}")
    monkeypatch.setenv("no_proxy", no_proxy)
    clients = Clients(attempts=1, transport=transport)
    for _ in range(2):  # The first opens the tunnel, and the second finds it open.
        clients("sqs").receive_message(QueueUrl="q")
    assert len(service.requests) == 2
    assert ["Basic bWU6cEBzcw==" in head for head in proxy.heads] == [True] * tunnels


def test_an_https_proxy_gets_its_password_with_each_plain_request(service, transport, monkeypatch):
    monkeypatch.setenv("http_proxy", service.url.replace("//", "//me:p%40ss@"))
    monkeypatch.setenv("no_proxy", "example.com")
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint := service.url.replace("https:", "http:"))
    client = Clients(attempts=1, transport=transport)("sqs")
    for _ in range(2):
        client.receive_message(QueueUrl="q")
    arrived = [(each.path, each.headers.get("proxy-authorization")) for each in service.requests]
    assert arrived == [(f"{endpoint}/", "Basic bWU6cEBzcw==")] * 2


def test_a_target_gets_the_events_trace_and_never_dispatchs(service, monkeypatch):
    monkeypatch.setenv("AWS_LAMBDA_FUNCTION_NAME", "dispatch")
    monkeypatch.setenv("_X_AMZN_TRACE_ID", DISPATCHS_TRACE)
    clients = Clients()
    for each in (clients, clients.for_targets(20, role(0)).with_timeout(60)):
        each("sqs").send_message_batch(QueueUrl="q", Entries=[])
        each("events").describe_rule(Name="placed")
    with tracing.passing_on("Root=1-event"):
        each("lambda").invoke(FunctionName=FUNCTION, InvocationType="Event")
    traces = [request.headers.get("x-amzn-trace-id") for request in service.requests]
    assert traces == [DISPATCHS_TRACE, DISPATCHS_TRACE, None, None, "Root=1-event"]


def test_a_connection_that_rested_while_the_function_was_frozen_is_not_trusted(service, transport):
    client = Clients(transport=transport)("sqs")
    with time_machine.travel(time.time()) as clock:
        for rest, connections in [(0, 1), (5, 1), (400, 2), (5, 2)]:
            clock.shift(rest)
            client.receive_message(QueueUrl="q")
            assert service.connections == connections
