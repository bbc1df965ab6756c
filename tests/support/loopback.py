"""SQS and a rule on loopback, for commands that run as real processes. It can be made to fail."""

import json
import os
import subprocess
import sys
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.messages import DLQ, QUEUE, RULE, SIBLING, arn

NAME = DLQ.rpartition(":")[2]


class Refusal(Exception):
    pass


class Sqs:
    def __init__(self):
        self.visible, self.hidden = {}, {}  # The DLQ's messages, by id.
        self.arrived = defaultdict(list)  # Entries, by the ARN of their queue.
        self.refuse = lambda queue, entry: None  # The code with which an entry fails, if it does.
        self.denied, self.refused = set(), 0
        self.most_hidden, self.attributes, self.enabled = 120_000, {}, True
        self.clock_ahead = 0
        self.changed = threading.Condition()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._server.request_queue_size, self._server.sqs = 256, self
        self._server.handle_error = lambda *_: None  # A killed client leaves broken pipes.
        self._server.server_bind()
        self._server.server_activate()
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def put(self, messages):
        self.visible |= {each.id: {**each.to_wire(), "ReceiptHandle": each.id} for each in messages}
        return [each.body for each in messages]

    def bodies(self, queue=QUEUE):
        return [entry["MessageBody"] for entry in self.arrived[queue]]

    def when(self, condition):
        with self.changed:
            assert self.changed.wait_for(condition, 60)

    def reveal(self):
        with self.changed:
            self.visible, self.hidden = self.hidden | self.visible, {}

    def start(self, *arguments, **how):
        environment = os.environ | {"AWS_ENDPOINT_URL": self.url, "COLUMNS": "200", "NO_PROXY": "*"}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(
            [sys.executable, "-m", "redrive", *arguments], env=environment, text=True, **pipes, **how
        )

    def redrive(self, *arguments, input=""):
        process = self.start(*arguments)
        out, err = process.communicate(input, timeout=120)
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def GetQueueUrl(self, QueueName, **_):
        if QueueName == "absent":
            raise Refusal("QueueDoesNotExist")
        return {"QueueUrl": f"{self.url}/123456789012/{QueueName}"}

    def GetQueueAttributes(self, QueueUrl, **_):
        counts = {
            "ApproximateNumberOfMessages": len(self.visible),
            "ApproximateNumberOfMessagesNotVisible": len(self.hidden),
        }
        attributes = {
            "QueueArn": _arn(QueueUrl),
            "MessageRetentionPeriod": 345600,
            **counts,
            **self.attributes,
        }
        return {"Attributes": {name: str(value) for name, value in attributes.items()}}

    def ReceiveMessage(self, MaxNumberOfMessages, **_):
        self.changed.wait_for(lambda: self.visible and len(self.hidden) < self.most_hidden, 0.05)
        room = min(MaxNumberOfMessages, self.most_hidden - len(self.hidden))
        ids = [key for _, key in zip(range(room), self.visible, strict=False)]
        self.hidden |= {key: self.visible.pop(key) for key in ids}
        return {"Messages": [self.hidden[key] for key in ids]}

    def DeleteMessageBatch(self, Entries, **_):
        for entry in Entries:
            self.hidden.pop(entry["ReceiptHandle"], None)
        return {"Successful": [{"Id": entry["Id"]} for entry in Entries]}

    def ChangeMessageVisibilityBatch(self, Entries, **_):
        for entry in Entries:
            if not entry["VisibilityTimeout"] and (message := self.hidden.pop(entry["ReceiptHandle"], None)):
                self.visible[message["MessageId"]] = message
        return {"Successful": [{"Id": entry["Id"]} for entry in Entries]}

    def SendMessageBatch(self, QueueUrl, Entries):
        reply = {"Successful": [], "Failed": []}
        for entry in Entries:
            if code := self.refuse(_arn(QueueUrl), entry):
                self.refused += 1
                reply["Failed"].append({"Id": entry["Id"], "Code": code, "SenderFault": False})
            else:
                self.arrived[_arn(QueueUrl)].append(entry | {"at": time.monotonic()})
                reply["Successful"].append({"Id": entry["Id"]})
        return reply

    def DescribeRule(self, **_):
        return {"Arn": RULE, "State": "ENABLED" if self.enabled else "DISABLED"}

    def ListTargetsByRule(self, **_):
        return {"Targets": [{"Id": "a", "Arn": QUEUE}, {"Id": "b", "Arn": SIBLING}]}


def _arn(url):
    return arn("sqs", url.rpartition("/")[2])


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        sqs, operation = self.server.sqs, self.headers["X-Amz-Target"].rpartition(".")[2]
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with sqs.changed:
            try:
                if operation in sqs.denied:
                    raise Refusal("AccessDenied")
                status, reply = 200, getattr(sqs, operation)(**request)
            except Refusal as refusal:
                status, reply = 400, {"__type": str(refusal), "message": "No."}
            sqs.changed.notify_all()
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def date_time_string(self, timestamp=None):
        return super().date_time_string(time.time() + self.server.sqs.clock_ahead)

    def log_message(self, *_):
        pass
