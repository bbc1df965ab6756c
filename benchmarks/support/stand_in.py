"""A stand-in for SQS, Lambda and EventBridge that is quick enough not to be what is measured.

python -m benchmarks.support.stand_in LETTERS BYTES LANES SERVICE LATENCY     prints its address, and serves
"""

import asyncio
import hashlib
import json
import sys
import time
from collections import Counter, deque
from urllib.parse import unquote

from benchmarks.support import tls
from benchmarks.support.letters import DLQ_NAME, letters, targets
from tests.support.messages import ACCOUNT, RULE, arn

# With headers like AWS's, since reading them is part of a call's cost.
_HEAD = (
    b"HTTP/1.1 %d OK\r\nx-amzn-RequestId: 0b1c2d3e-0000-4000-8000-0123456789ab\r\n"
    b"Content-Type: application/x-amz-json-1.0\r\nContent-Length: %d\r\nconnection: keep-alive\r\n\r\n"
)


class StandIn:
    def __init__(self, count, size, lanes, service, latency):
        self.targets, self.latency = targets(lanes, service), latency
        self.visible = deque(_as_received(each) for each in letters(count, size, self.targets))
        self.expected = Counter(
            arrival(each["MessageAttributes"]["TARGET_ARN"]["StringValue"], each["Body"])
            for each in self.visible
        )
        self.hidden, self.arrived, self.calls = {}, Counter(), Counter()
        self.began = self.ended = 0.0
        self.url, self.connections = "", 0

    async def serve(self, reader, writer):
        self.connections += 1
        try:
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().splitlines()
                headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                await asyncio.sleep(self.latency)
                status, reply = await self.answer(first.split()[1], headers.get("x-amz-target", ""), body)
                writer.write(_HEAD % (status, len(reply)) + reply)
        except (asyncio.IncompleteReadError, OSError):
            writer.close()

    async def answer(self, path, target, body):
        if path == "/arrivals":
            return 200, json.dumps(self.arrived).encode()
        if path == "/report":
            report = {
                "seconds": self.ended - self.began,
                "calls": self.calls.total(),
                "connections": self.connections - 1,  # Less the one that asks.
                "arrived": self.arrived.total(),
            }
            return 200, json.dumps(report | {"exact": self.arrived == self.expected}).encode()
        operation = target.rpartition(".")[2] or "Invoke"
        self.calls[operation] += 1
        if operation == "Invoke":
            if "redrive-" not in path:
                self.arrived[arrival(unquote(path.split("/")[-2]), body.decode())] += 1
            elif b'"settings"' in body:
                return 200, b'{"settings": ""}'  # As a dispatch that is up to date answers.
            return 202, b""
        request = json.loads(body)
        if operation == "ReceiveMessage" and not self.visible:
            await asyncio.sleep(min(1, request.get("WaitTimeSeconds", 0)))
        return 200, json.dumps(getattr(self, operation)(**request)).encode()

    def ReceiveMessage(self, MaxNumberOfMessages=1, **_):
        self.began = self.began or time.monotonic()
        batch = [self.visible.popleft() for _ in range(min(MaxNumberOfMessages, len(self.visible)))]
        self.hidden |= {each["ReceiptHandle"]: each for each in batch}
        return {"Messages": batch} if batch else {}

    def DeleteMessageBatch(self, Entries, **_):
        self.ended = time.monotonic()
        for entry in Entries:
            self.hidden.pop(entry["ReceiptHandle"], None)
        return _all_well(Entries)

    def ChangeMessageVisibilityBatch(self, Entries, **_):
        for entry in Entries:
            if not entry["VisibilityTimeout"] and entry["ReceiptHandle"] in self.hidden:
                self.visible.append(self.hidden.pop(entry["ReceiptHandle"]))
        return _all_well(Entries)

    def SendMessageBatch(self, QueueUrl, Entries):
        digests = [_digest(entry["MessageBody"]) for entry in Entries]
        self.arrived.update(f"{QueueUrl.rpartition('/')[2]} {each}" for each in digests)
        replies = zip(Entries, digests, strict=True)
        return {
            "Successful": [{"Id": e["Id"], "MessageId": md5, "MD5OfMessageBody": md5} for e, md5 in replies]
        }

    def GetQueueUrl(self, QueueName, **_):
        return {"QueueUrl": f"{self.url}/{ACCOUNT}/{QueueName}"}

    def ListQueues(self, **_):
        names = (DLQ_NAME, *(each.rpartition(":")[2] for each in self.targets))
        return {"QueueUrls": [self.GetQueueUrl(name)["QueueUrl"] for name in names]}

    def GetQueueAttributes(self, QueueUrl, **_):
        return {
            "Attributes": {
                "QueueArn": arn("sqs", QueueUrl.rpartition("/")[2]),
                "MessageRetentionPeriod": "1209600",
                "ApproximateNumberOfMessages": str(len(self.visible)),
                "ApproximateNumberOfMessagesNotVisible": str(len(self.hidden)),
            }
        }

    def DescribeRule(self, **_):
        return {"Arn": RULE, "State": "ENABLED"}

    def ListTargetsByRule(self, **_):
        return {"Targets": [{"Id": str(n), "Arn": each} for n, each in enumerate(self.targets)]}


def arrival(target, body):
    return f"{target.rpartition(':')[2]} {_digest(body)}"


def _digest(text):
    return hashlib.md5(text.encode()).hexdigest()


def _as_received(message):
    return message.to_wire() | {"ReceiptHandle": message.id, "MD5OfBody": _digest(message.body)}


def _all_well(entries):
    return {"Successful": [{"Id": entry["Id"]} for entry in entries], "Failed": []}


async def serve_forever(stand_in):
    server, stand_in.url = await tls.listen(stand_in.serve)
    print(stand_in.url, flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    count, size, lanes, service, latency = sys.argv[1:]
    asyncio.run(serve_forever(StandIn(int(count), int(size), int(lanes), service, float(latency))))
