"""Stands in for PagerDuty and Slack, so that a local deployment can never page anyone."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import tomlkit

from redrive.core.config.alerts import NO_TEAM
from redrive.local.emulator import Emulator
from redrive.local.queues import LocalQueue
from redrive.loopback import HOST

_ROUTING_KEY = "0" * 32


class Vendors:
    """Puts each message that is posted to it in a queue, with its `vendor` and `team`."""

    def __init__(self, emulator: Emulator, origin: str) -> None:
        self._secrets, self._origin = emulator.client("secretsmanager"), origin
        sqs = emulator.client("sqs")
        self.queue = LocalQueue(sqs, sqs.create_queue(QueueName="redrive-local-vendors")["QueueUrl"])

    def replace_in(self, settings: bytes) -> bytes:
        """The same valid settings, but with secrets and addresses that lead here."""
        document = tomlkit.parse(settings.decode("utf-8-sig"))
        for section in (document[key] for key in document if key.lower() == "alerts"):
            self._replace_channels(section, NO_TEAM)
        for sections in (document[key] for key in document if key.lower() == "team"):
            for section in sections:
                name = next(section[key] for key in section if key.lower() == "name")
                self._replace_channels(section, name)
        return document.as_string().encode()

    def _replace_channels(self, section: Any, team: str) -> None:
        keys = {key.lower(): key for key in section}
        if key := keys.get("pagerduty_secret"):
            section[key] = self._secret(f"pagerduty/{team}", _ROUTING_KEY)
            section[keys.get("pagerduty_url", "pagerduty_url")] = f"{self._origin}/pagerduty/{team}"
        if key := keys.get("slack_secret"):
            section[key] = self._secret(f"slack/{team}", f"{self._origin}/slack/{team}")

    def _secret(self, name: str, value: str) -> str:
        return str(self._secrets.create_secret(Name=f"redrive-local/{name}", SecretString=value)["Name"])


@contextmanager
def listening(emulator: Emulator) -> Iterator[Vendors]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            _, vendor, team = self.path.split("/")
            posted = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = json.dumps({"vendor": vendor, "team": team, "message": posted})
            vendors.queue.sqs.send_message(QueueUrl=vendors.queue.url, MessageBody=body)
            self.send_response(202)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, format: str, *arguments: object) -> None:
            """The queue is the log."""

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        vendors = Vendors(emulator, f"http://{HOST}:{server.server_port}")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield vendors
        finally:
            server.shutdown()
