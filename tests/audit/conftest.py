import json
import threading

import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError
from click.testing import CliRunner

from redrive.audit import client as audit_client
from redrive.cli import main, output
from tests.audit.estate import Estate, sixty_rules


class Terminal:
    """Runs commands, records their calls, and can have AWS answer otherwise."""

    def __init__(self, monkeypatch):
        self.calls, self.denied, self.replies = [], set(), {}
        real, lock = BaseClient._make_api_call, threading.RLock()  # moto is not safe under threads.

        def api_call(client, operation, request):
            with lock:
                self.calls.append(operation)
                if operation in self.denied:
                    raise ClientError({"Error": {"Code": "AccessDeniedException"}}, operation)
                answer = self.replies.get(operation, lambda call, request: call(request))
                return answer(lambda asked: real(client, operation, asked), request)

        monkeypatch.setattr(BaseClient, "_make_api_call", api_call)

    def run(self, *arguments):
        self.calls.clear()
        output.console.cache_clear()
        return CliRunner().invoke(main, arguments, env={"COLUMNS": "80"}, catch_exceptions=False)

    def records(self, *arguments):
        return [json.loads(line) for line in self.run(*arguments, "--json").stdout.splitlines()]

    def findings(self):
        return sorted((each["check"], each["severity"], each["resource"]) for each in self.records("doctor"))


@pytest.fixture
def terminal(moto, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(audit_client, "RATES", {})
    yield Terminal(monkeypatch)
    output.console.cache_clear()


@pytest.fixture
def estate(terminal):
    return Estate()


@pytest.fixture
def sixty(terminal):
    return sixty_rules()
