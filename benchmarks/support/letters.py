"""The letters that are measured. Their filling is random, so that it compresses no better than by half."""

import time
import uuid
from random import Random

from tests.support.messages import DLQ, arn, dead_letter, event, suffix

DLQ_NAME = DLQ.rpartition(":")[2]
KB = 1000


def targets(lanes, service="sqs"):
    return [arn(service, f"{'function:' * (service == 'lambda')}target-{n}") for n in range(lanes)]


def letters(count, size, addresses, code="THROTTLING", seed=0):
    random, now = Random(seed), time.time()
    for number in range(count):
        event_id, message_id = (str(uuid.UUID(int=random.getrandbits(128))) for _ in range(2))
        detail = {"order": number, "note": random.randbytes(max(0, size - 290) // 2).hex()}
        yield dead_letter(
            code,
            f"Rate exceeded {suffix('AmazonSQS', 400, 'RequestThrottled', event_id)}",
            body=event(detail, id=event_id, at=now),
            target=addresses[number % len(addresses)],
            exhausted="MaximumRetryAttempts",
            id=message_id,
            SentTimestamp=str(int(now * 1000) - (count - number) // 10),
            ApproximateReceiveCount="1",
            ApproximateFirstReceiveTimestamp=str(int(now * 1000)),
            SenderId="AIDAEXAMPLE0000000000",
        )
