"""Plays EventBridge's part in a drill. The emulator ignores queue policies, and writes no dead letters."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from botocore.exceptions import BotoCoreError

from redrive.core.deployment import drills
from redrive.core.deployment.names import Names
from redrive.local.emulator import Emulator
from redrive.local.isolation import ACCOUNT, REGION
from redrive.local.queues import LocalQueue


@contextmanager
def standing_in(emulator: Emulator, names: Names) -> Iterator[None]:
    """Meanwhile, each event that reaches the drill's target from its rule is moved to the DLQ, and marked."""
    drill_names, sqs, events = drills.DrillNames(names), emulator.client("sqs"), emulator.client("events")
    target, dlq = (
        LocalQueue.from_arn(sqs, _queue_arn(name)) for name in (drill_names.target, drill_names.dlq)
    )
    values = {
        "RULE_ARN": events.describe_rule(Name=drills.LABEL, EventBusName=drill_names.bus)["Arn"],
        "TARGET_ARN": _queue_arn(drill_names.target),
        "ERROR_CODE": "NO_PERMISSIONS",
        "ERROR_MESSAGE": "User: events.amazonaws.com is not authorized to perform: sqs:sendmessage",
        drills.STAND_IN: "redrive local",
    }
    attributes = {name: {"DataType": "String", "StringValue": value} for name, value in values.items()}

    # A rule of our own tells when to look. To watch the target itself would take Redrive's delivery too.
    tap = LocalQueue(sqs, sqs.create_queue(QueueName=drills.TAP)["QueueUrl"])
    events.put_rule(
        Name=drills.TAP, EventBusName=drill_names.bus, EventPattern=json.dumps({"source": [drills.SOURCE]})
    )
    events.put_targets(
        Rule=drills.TAP, EventBusName=drill_names.bus, Targets=[{"Id": "tap", "Arn": _queue_arn(drills.TAP)}]
    )
    over = threading.Event()

    def play() -> None:
        with suppress(BotoCoreError):  # The emulator has stopped, which its owner reports.
            while not over.wait(0.25):
                for event in (json.loads(body)["id"] for body in tap.drain()):
                    for body in (each for each in target.take(1) if event in each):
                        sqs.send_message(QueueUrl=dlq.url, MessageBody=body, MessageAttributes=attributes)

    player = threading.Thread(target=play, daemon=True)
    player.start()
    try:
        yield
    finally:
        over.set()
        player.join(2)


def _queue_arn(name: str) -> str:
    return f"arn:aws:sqs:{REGION}:{ACCOUNT}:{name}"
