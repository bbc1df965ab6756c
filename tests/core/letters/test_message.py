"""`drain --park-to` carries SQS's own attributes in one of ours, which a producer can set too."""

import json

from redrive.core import origins
from redrive.core.letters.message import Message
from tests.support.messages import DLQ, QUEUE, SIBLING


def received(system, carried):
    attributes = {"Redrive.System": {"DataType": "String", "StringValue": json.dumps(carried)}}
    return Message.from_wire({"Body": "{}", "Attributes": system, "MessageAttributes": attributes}, DLQ)


def test_a_producer_cannot_change_the_queue_that_its_message_goes_back_to():
    system = {"DeadLetterQueueSourceArn": QUEUE, "SentTimestamp": "2000"}
    message = received(system, {"DeadLetterQueueSourceArn": SIBLING, "SentTimestamp": "1"})
    assert message.system == system
    assert "Redrive.System" in message.attributes


def test_what_sqs_says_stands_but_for_the_time_of_forwarding():
    carried = {"DeadLetterQueueSourceArn": QUEUE, "SentTimestamp": "1000", "MessageGroupId": "theirs"}
    message = received({"SentTimestamp": "2000", "MessageGroupId": "ours"}, carried)
    assert message.system == carried | {"MessageGroupId": "ours"}
    assert not message.attributes


def test_a_raw_sns_message_stays_its_subscriptions_whatever_it_carries():
    subscription = "arn:aws:sns:us-east-1:123456789012:orders:5d1c9a52"
    parsed = origins.parse(received({}, {"DeadLetterQueueSourceArn": QUEUE}), subscription)
    assert (parsed.origin, parsed.target) == ("sns", subscription)
