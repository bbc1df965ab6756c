import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import trustme

from redrive.aws.clients import PURE_PYTHON
from redrive.aws.transport.compiled import COMPILED
from tests.aws.transport.replies import Raw


class Service(ThreadingHTTPServer):
    """Speaks TLS on the loopback interface, keeps connections open, and answers as `reply` says."""

    def __init__(self, authority):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(self.context)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.requests, self.connections = [], 0
        self.reply = lambda request: (200, {}, b"{}")
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def finish_request(self, request, address):
        self.connections += 1
        with self.context.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, address)

    def handle_error(self, *_):
        """A client that refuses the certificate, or stops waiting, hangs up."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(request := SimpleNamespace(path=self.path, headers=headers, body=body))
        if isinstance(reply := self.server.reply(request), Raw):
            self.wfile.write(reply.data)
            self.close_connection = reply.then_close
            return
        status, headers, body = reply
        self.send_response_only(status)
        for name, value in {"content-length": len(body), "x-amzn-RequestId": "r-1", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST


@pytest.fixture(params=[PURE_PYTHON, COMPILED], ids=["pure Python", "compiled"])
def transport(request):
    return request.param


@pytest.fixture
def service(no_aws, monkeypatch, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Service(authority) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "ca.pem"))
        yield server
        server.shutdown()
