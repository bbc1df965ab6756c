"""Parses, builds and sends letters in full rounds, as dispatch and drain do, and prints what that took.

python -m benchmarks.support.deliver TYPE LETTERS BYTES
"""

import json
import sys
import time
from random import Random

from redrive.aws.clients import Clients
from redrive.aws.delivery.target_client import AwsTargetClient
from redrive.core.delivery.pacing import MAX_ROUND
from redrive.core.delivery.request import Accepted
from redrive.core.letters.ids import digest
from redrive.core.letters.letter import LetterContent
from redrive.flows.ports import Clock
from tests.aws.delivery.cases import CASES
from tests.support.messages import arn, dead_letter


def deliver(client, messages):
    for start in range(0, len(messages), MAX_ROUND):
        requests = [
            client.build_request(digest(each.id), LetterContent(each).parse())
            for each in messages[start : start + MAX_ROUND]
        ]
        for result in client.send(requests):
            assert isinstance(result, Accepted), result


def main(name, count, size):
    case, random = CASES[name], Random(0)
    filling = (size - len(case.body(""))) // 2
    first, *messages = (
        dead_letter(body=case.body(random.randbytes(filling).hex()), target=case.arn())
        for _ in range(count + 1)
    )
    clients = Clients().for_targets(timeout=60)
    clients.relay = arn("states", "stateMachine:relay")
    client = AwsTargetClient(lambda: clients, Clock())
    deliver(client, [first])  # Making the botocore clients is part of a cold start.
    began, cpu = time.monotonic(), time.process_time()
    deliver(client, messages)
    print(json.dumps({"seconds": time.monotonic() - began, "cpu": time.process_time() - cpu}))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
