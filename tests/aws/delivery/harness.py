"""The real target client and botocore clients, with every service's answers under a test's control."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from botocore import xform_name
from botocore.stub import Stubber

from redrive.aws.clients import Clients
from redrive.aws.delivery.target_client import AwsTargetClient
from redrive.aws.events.rules import LiveRule
from redrive.aws.transport.direct import DIRECT_CALLS
from redrive.core.letters.ids import digest
from redrive.core.letters.letter import LetterContent
from redrive.flows.ports import Clock
from tests.support.messages import arn, dead_letter

ROLE = {
    "aws_access_key_id": "DELIVERYROLE",
    "aws_secret_access_key": "secret",
    "aws_session_token": "session",
}


class ServiceError(Exception):
    """Raised by an answer, to have the service reply with this error."""

    def __init__(self, code, status=400, **fields):
        self.code, self.status, self.fields = code, status, fields


def raising(code, status=400, **fields):
    def answer(request):
        raise ServiceError(code, status, **fields)

    return answer


class StubbedClients(Clients):
    """Each call is checked against the service's model, and so is the answer that `answers` gives it."""

    def __init__(self, session):
        super().__init__(session, attempts=1, timeout=20, credentials=ROLE, calls_targets=True)
        self.answers, self.calls, self._stubbed = {}, [], set()
        self.relay = arn("states", "stateMachine:relay")

    def __call__(self, service, region=""):
        client = super().__call__(service, region)
        if service in DIRECT_CALLS:
            client = client._client  # Only botocore's own checks against the model. They send the same.
        if client not in self._stubbed:
            self._stubbed.add(client)
            stubber = Stubber(client)
            stubber.activate()

            def answer(params, model, **_):
                stubber._queue.clear()  # A request that botocore refused has left its answer behind.
                self.calls.append(SimpleNamespace(name=model.name, request=dict(params), region=region))
                try:
                    stubber.add_response(xform_name(model.name), self.answers[model.name](params))
                except ServiceError as error:
                    stubber.add_client_error(
                        xform_name(model.name),
                        error.code,
                        "no",
                        error.status,
                        modeled_fields=error.fields or None,
                    )

            client.meta.events.register("provide-client-params.*.*", answer)
        return client


class Endpoint(ThreadingHTTPServer):
    """An HTTP endpoint on the loopback interface, which answers as `clients.answers["HTTP"]` does."""

    clients = None

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = {"method": self.command, "path": self.path, "headers": self.headers, "body": body}
        region = self.headers["authorization"].split("/")[2]
        self.server.clients.calls.append(SimpleNamespace(name="HTTP", request=request, region=region))
        try:
            status, headers = 200, self.server.clients.answers["HTTP"](request)
        except ServiceError as error:
            status, headers = error.status, error.fields
        self.send_response(status)
        for name, value in {**headers, "content-length": "0"}.items():
            self.send_header(name, value)
        self.end_headers()

    do_GET = do_PUT = do_POST

    def log_message(self, *_):
        pass


class Harness:
    """An `AwsTargetClient` on stubbed clients, with one rule whose targets a test chooses."""

    def __init__(self, clients):
        self.clients, self.targets = clients, []
        self.target_client = AwsTargetClient(
            lambda: clients, Clock(), lambda call, inputs, _: list(map(call, inputs))
        )

    def rule(self, *_):
        return LiveRule(True, self.targets)

    def add_target(self, case, address=None, **parameters):
        """Make the case's target the rule's, and have it accept everything."""
        self.case, self.address = case, address or case.arn()
        self.targets.append({"Id": "target", "Arn": self.address, **case.parameters, **parameters})
        self.clients.answers |= {**case.look_ups(self.address), case.operation: case.accept}
        return self

    def answer(self, answer):
        self.clients.answers[self.case.operation] = answer

    def build_request(self, body=None, letter="letter", to="", **more):
        parsed = LetterContent(dead_letter(body=body, target=self.address, **more)).parse()
        return self.target_client.build_request(digest(letter), parsed, to)

    def send(self, *bodies):
        return self.target_client.send([self.build_request(body, str(n)) for n, body in enumerate(bodies)])

    @property
    def requests(self):
        return [call.request for call in self.clients.calls if call.name == self.case.operation]
