"""PagerDuty's Events API v2 and a Slack incoming webhook on loopback, as their documentation has them."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ROUTING_KEY = "0123456789abcdef0123456789abcdef"
WEBHOOK_PATH = "/services/T000/B000/Zq7xWebhookSecret"
HANG = "hang"


class Vendor:
    def __init__(self):
        self.requests = []  # Every body, also those that were refused.
        self.scripted = []  # The next answers: HANG, or a status, a body and headers.
        self.released = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.vendor, self._server.handle_error = self, lambda *_: None
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()


class PagerDuty(Vendor):
    def __init__(self):
        super().__init__()
        self.url = f"{self.origin}/v2/enqueue"
        self.open = {}  # The latest payload of each open alert, by its deduplication key.
        self.pages = 0

    def answer(self, path, body):
        event = json.loads(body)
        if path != "/v2/enqueue" or len(body) > 512_000 or not _is_valid_event(event):
            return 400, json.dumps({"status": "invalid event", "errors": [event]})
        if event["event_action"] == "trigger":
            self.pages += event["dedup_key"] not in self.open
            self.open[event["dedup_key"]] = event["payload"]
        else:
            self.open.pop(event["dedup_key"], None)
        return 202, json.dumps({"status": "success", "dedup_key": event["dedup_key"]})


def _is_valid_event(event):
    if event["routing_key"] != ROUTING_KEY or not 0 < len(event["dedup_key"]) <= 255:
        return False
    if event["event_action"] == "resolve":
        return True
    payload = event["payload"]
    has_severity = payload["severity"] in ("critical", "error", "warning", "info")
    return has_severity and 0 < len(payload["summary"]) <= 1024 and bool(payload["source"])


class Slack(Vendor):
    def __init__(self):
        super().__init__()
        self.url = self.origin + WEBHOOK_PATH
        self.messages = []
        self._last_at = 0

    def answer(self, path, body):
        message = json.loads(body)
        if path != WEBHOOK_PATH:
            return 404, "no_service"
        if time.time() - self._last_at < 0.9:
            return 429, "rate_limited", {"Retry-After": "1"}
        longest = {"header": 150, "section": 3000}
        texts = [
            (each["text"]["text"], longest[each["type"]]) for each in message["blocks"] if "text" in each
        ]
        if len(message["blocks"]) > 50 or not all(0 < len(text) <= most for text, most in texts):
            return 400, "invalid_blocks"
        self._last_at = time.time()
        self.messages.append(message)
        return 200, "ok"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        vendor, body = self.server.vendor, self.rfile.read(int(self.headers["Content-Length"]))
        vendor.requests.append(body.decode())
        answer = vendor.scripted.pop(0) if vendor.scripted else vendor.answer(self.path, body)
        if answer == HANG:
            vendor.released.wait(30)
            return
        status, text, *headers = answer
        self.send_response(status)
        for name, value in {"Content-Length": len(text), **dict(*headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
