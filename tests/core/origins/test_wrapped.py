"""Lambda's record, inside what a topic or a bus wraps it in."""

import json

import pytest

from redrive.aws.ledger import items
from redrive.core.config.schema import Config
from redrive.core.files import exports
from redrive.core.letters.letter import LetterContent
from redrive.core.policy.arrival import arrive
from tests.core.origins.test_origins import SUBSCRIPTION, notification
from tests.support.messages import FUNCTION, QUEUE, dead_letter, destination_record, message

PAYLOAD = '{"total": 19.90}'
RECORD = destination_record(PAYLOAD, errorType="KeyError").body
FAILURE = "Lambda Function Invocation Result - Failure"
ON_BUS = f'{{"source": "lambda", "detail-type": "{FAILURE}", "detail": {RECORD}}}'


@pytest.mark.parametrize("body", [notification(Message=RECORD), ON_BUS, notification(Message=ON_BUS)])
def test_it_is_the_functions_letter_also_once_stored_or_exported(body):
    letter, _ = arrive(message(body), Config(), 0)
    assert (letter.origin, letter.target, letter.signature) == ("lambda", FUNCTION, "handler raised KeyError")
    stored = items.load_content(items.dump_content(letter.content))
    exported = exports.load(json.loads(json.dumps(exports.dump(letter)))).content
    assert stored.parse().payload == exported.parse().payload == PAYLOAD
    assert stored.message.body == body


def test_a_record_that_a_rule_could_not_deliver_is_that_rules_letter():
    letter, parsed = arrive(dead_letter(body=ON_BUS), Config(), 0)
    assert (letter.origin, letter.target, parsed.payload) == ("rule", QUEUE, ON_BUS)


def test_one_that_the_release_stored_keeps_the_target_that_it_was_stored_with():
    assert LetterContent(message(notification(Message=RECORD))).parse().target == SUBSCRIPTION
