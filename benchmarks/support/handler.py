"""Calls one handler as Lambda would, and prints the CPU, calls and capacity units that it used.

python -m benchmarks.support.handler triage LETTERS BYTES LANES SERVICE CODE BATCH
python -m benchmarks.support.handler dispatch | sweep
"""

import importlib
import io
import json
import math
import sys
import time
from collections import Counter
from contextlib import redirect_stdout
from itertools import islice
from types import SimpleNamespace

from botocore.client import BaseClient

from benchmarks.support.letters import letters, targets
from redrive.aws.transport import connections
from redrive.aws.transport.direct import DirectClient
from tests.support.messages import FUNCTION, lambda_record

CONTEXT = SimpleNamespace(
    function_name="bench",
    memory_limit_in_mb=1024,
    invoked_function_arn=FUNCTION,
    aws_request_id="bench",
    get_remaining_time_in_millis=lambda: 900_000,
)
LARGEST_EVENT = 6 << 20


class Meter(io.TextIOBase):
    """Counts calls as they are made. The time that it takes to weigh them is taken off."""

    def __init__(self):
        self.figures, self._made, self._sizes = Counter(), [], {}
        BaseClient._make_api_call = self._counting(BaseClient._make_api_call)
        DirectClient.call = self._counting(DirectClient.call)

    def _counting(self, real):
        def counted(client, operation, request):
            reply = real(client, operation, request)
            began = time.thread_time()
            self._made.append((operation, self._units(operation, request, reply), time.thread_time() - began))
            return reply

        return counted

    def write(self, text):
        self.figures["log_bytes"] += len(text)

    def invoke(self, handler, event):
        self._made.clear()
        began, cpu = time.monotonic(), time.process_time()
        handler(event, CONTEXT)
        self.figures.update(cpu=time.process_time() - cpu, seconds=time.monotonic() - began, invocations=1)
        for operation, units, weighing in self._made:
            self.figures.update(units, calls=1, cpu=-weighing, **{operation: 1})

    def _units(self, operation, request, reply):
        if operation == "TransactWriteItems":
            return {"write_units": sum(map(self._written, request["TransactItems"]))}
        if operation in ("PutItem", "UpdateItem", "DeleteItem"):
            return {"write_units": math.ceil(_size(request.get("Item", {"": {"S": "."}})) / 1024)}
        if operation == "BatchGetItem":
            ((table, wanted),) = request["RequestItems"].items()
            self._sizes |= {item["sk"]["S"]: _size(item) for item in reply["Responses"][table]}
            return {
                "read_units": sum(
                    math.ceil(self._sizes.get(key["sk"]["S"], 1) / 4096) for key in wanted["Keys"]
                )
            }
        if operation == "Query":
            units = math.ceil(max(1, sum(map(_size, reply["Items"]))) / 4096)
            return {"read_units": units if request.get("ConsistentRead") else units / 2}
        if operation == "SendMessageBatch":
            return {"sqs_requests": math.ceil(sum(len(e["MessageBody"]) for e in request["Entries"]) / 65536)}
        return {}

    def _written(self, action):
        """A transaction pays twice for each KB of an item, and once for each index entry made or removed."""
        if put := action.get("Put"):
            return 2 * math.ceil(_size(put["Item"]) / 1024) + ("ik" in put["Item"])
        update = action["Update"]
        if ":ik" not in update["ExpressionAttributeValues"]:
            return 2
        grown = 100  # By a step of history, and the expiry.
        return 2 * math.ceil((self._sizes.pop(update["Key"]["sk"]["S"]) + grown) / 1024) + 2


def _size(item):
    return sum(len(name) + len(value) for name, typed in item.items() for value in typed.values())


def events(duty, *arguments):
    if duty == "triage":
        count, size, lanes, service, code, batch = (
            int(each) if each.isdigit() else each for each in arguments
        )
        messages = letters(count, size, targets(lanes, service), code)
        while records := [
            lambda_record(each) for each in islice(messages, min(batch, LARGEST_EVENT // (size + 1500)))
        ]:
            yield json.loads(json.dumps({"Records": records}))
    elif duty == "dispatch":
        from lambdas.runtime import ledger

        yield from ({"lane": lane} for lane in sorted({incident.lane for incident in ledger().incidents()}))
    else:
        yield from [{}] * 3


def warm_handler(duty):
    """A cold start is measured apart."""
    from lambdas import runtime

    for service in ("dynamodb", "lambda", "s3", "sqs", "events", "ssm", "sts", "sns"):
        runtime.clients()(service)
    connections.tls_context(runtime.clients().session.ca_bundle)
    return importlib.import_module(f"lambdas.{duty}").handler


def main(duty, *arguments):
    with redirect_stdout(meter := Meter()):
        handler = warm_handler(duty)
        for event in events(duty, *arguments):
            meter.invoke(handler, event)
    print(json.dumps(meter.figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
