import json
import os
import time

import pytest
from botocore.exceptions import ClientError

from tests.support.account import BUCKET
from tests.support.messages import (
    FIFO,
    FUNCTION,
    QUEUE,
    SIBLING,
    arn,
    dead_letter,
    denial,
    destination_record,
    event,
)


def refuse(account, operation, code, status=400):
    def intercept(name, request, call):
        if name == operation:
            raise ClientError({"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}, name)
        return call()

    account.intercept = intercept


def mend(account):
    account.intercept = lambda name, request, call: call()


def test_only_the_failed_target_gets_the_exact_bytes_once(account):
    messages = [dead_letter() for _ in range(30)] + [dead_letter(body='"as text"')]
    account.triage(*messages)
    account.wait(2)
    assert sorted(account.bodies(QUEUE)) == sorted(each.body for each in messages)
    assert account.bodies(SIBLING) == []
    assert account.totals() == {"delivered": 31}
    assert max(len(call["Entries"]) for name, call in account.calls if name == "SendMessageBatch") == 10


def test_large_payloads_come_back_from_s3_in_batches_that_sqs_takes(account):
    messages = [dead_letter(body=json.dumps(os.urandom(200_000).hex())) for _ in range(7)]
    account.triage(*messages)
    account.sweep()
    assert sorted(account.bodies(QUEUE)) == sorted(each.body for each in messages)
    assert max(len(call["Entries"]) for name, call in account.calls if name == "SendMessageBatch") == 2


def test_a_function_is_invoked_as_eventbridge_would(account):
    account.add_function()
    account.triage(letter := dead_letter(target=FUNCTION))
    account.sweep()
    (call,) = (call for _, call in account.calls if call.get("FunctionName") == FUNCTION)
    assert (call["InvocationType"], call["Payload"]) == ("Event", letter.body.encode())
    assert account.totals() == {"delivered": 1}


def test_a_fifo_queue_gets_its_group_oldest_first_with_letter_ids_for_deduplication(account):
    account.add_fifo()
    messages = [dead_letter(body=event(at=time.time() - age), target=FIFO) for age in range(12)]
    account.triage(*messages)
    account.sweep()
    got = account.take(FIFO)
    assert [each["Body"] for each in got] == [each.body for each in reversed(messages)]
    assert [each["Attributes"]["MessageDeduplicationId"] for each in got] == [x.id for x in account.letters()]
    assert {each["Attributes"]["MessageGroupId"] for each in got} == {"orders"}


def test_an_entry_refused_inside_a_200_is_sent_again(account):
    refused = []

    def drop_one(name, request, call):
        if name != "SendMessageBatch" or len(request["Entries"]) < 2 or refused:
            return call()
        refused.append(request["Entries"].pop())
        return call() | {"Failed": [{"Id": refused[0]["Id"], "Code": "InternalError", "SenderFault": False}]}

    account.triage(*(messages := [dead_letter() for _ in range(6)]))
    account.intercept = drop_one
    account.sweep()
    assert refused
    assert sorted(account.bodies(QUEUE)) == sorted(each.body for each in messages)


@pytest.mark.parametrize("operation", ["SendMessageBatch", "DescribeRule", "AssumeRole"])
def test_a_failed_delivery_waits_and_is_tried_again(account, operation):
    account.triage(dead_letter(), dead_letter())
    refuse(account, operation, "ServiceUnavailable", 503)
    account.wait(4)
    assert account.totals() == {"waiting": 2}
    assert [letter.attempts for letter in account.letters()] == [0, 0]
    mend(account)
    account.wait(4)
    assert account.totals() == {"delivered": 2}


def test_a_target_that_now_denies_us_holds_its_letters_after_a_few_calls_and_alerts(account):
    account.triage(*(dead_letter() for _ in range(30)))
    refuse(account, "SendMessageBatch", "AccessDenied", 403)
    account.wait(3)
    assert account.totals() == {"held": 30}
    assert account.count("SendMessageBatch") == 5
    (alert,) = account.alerts()
    assert "denied" in alert["Subject"]


def test_a_denied_letter_stops_its_lane_and_no_other(account):
    account.triage(dead_letter("NO_PERMISSIONS", denial()), dead_letter(), dead_letter(target=SIBLING))
    account.wait(2)
    assert account.totals() == {"held": 1, "waiting": 1, "delivered": 1}
    assert account.bodies(QUEUE) == []


@pytest.mark.parametrize(
    ("change", "cause", "signature"),
    [
        (
            lambda events: events.disable_rule(Name="placed", EventBusName="shop"),
            "denied",
            "the rule is disabled",
        ),
        (
            lambda events: events.remove_targets(Rule="placed", EventBusName="shop", Ids=["fulfilment"]),
            *("missing", "the rule no longer has this target"),
        ),
    ],
)
def test_the_owners_change_to_the_rule_stands(account, change, cause, signature):
    account.triage(*(dead_letter() for _ in range(25)))
    change(account.events)
    account.sweep()
    assert {(each.state, each.cause, each.signature) for each in account.letters()} == {
        ("held", cause, signature)
    }
    assert account.bodies(QUEUE) == []


def test_a_letter_that_names_a_rule_that_is_gone_is_held(account):
    account.triage(dead_letter(rule=arn("events", "rule/shop/gone")))
    account.sweep()
    assert [(each.state, each.cause) for each in account.letters()] == [("held", "missing")]


def test_the_targets_own_age_limit_is_the_default(account):
    account.add_target(QUEUE, RetryPolicy={"MaximumEventAgeInSeconds": 600})
    account.triage(dead_letter(body=event(at=time.time() - 700)), fresh := dead_letter())
    account.sweep()
    assert account.bodies(QUEUE) == [fresh.body]
    assert account.letters(states=("parked",))[0].reason == "it is older than max_age (10m)"


def test_a_max_age_no_longer_than_the_one_that_ran_out_does_not_free_a_transformed_letter(account):
    account.configure('[[target]]\nmatch = "*"\nmax_age = "1h"')
    account.triage(dead_letter(body="{}", exhausted="MaximumEventAgeInSeconds"))
    account.sweep()
    assert account.totals() == {"parked": 1}


def test_a_payload_that_someone_removed_from_s3_does_not_block_the_lane(account):
    account.triage(dead_letter(body=json.dumps(os.urandom(50_000).hex())), dead_letter())
    account.s3.delete_object(
        Bucket=BUCKET, Key=account.s3.list_objects_v2(Bucket=BUCKET)["Contents"][0]["Key"]
    )
    account.sweep()
    assert account.totals() == {"parked": 1, "delivered": 1}


def test_each_incident_alerts_once(account):
    for _ in range(2):
        account.triage(dead_letter("NO_PERMISSIONS", denial()), dead_letter("INVALID_JSON", body="[1,,2]"))
        account.wait(2)
    assert len(account.alerts()) == 2


def test_a_payload_that_s3_refuses_us_parks_its_letter_and_is_sent_once_it_can_be_read(account):
    account.triage(large := dead_letter(body=json.dumps(os.urandom(50_000).hex())), dead_letter())
    refuse(account, "GetObject", "AccessDenied", 403)
    account.sweep()
    assert account.totals() == {"parked": 1, "delivered": 1}
    assert account.redrive("export").exit_code == 1
    mend(account)
    account.records("retry", "--yes", "--no-wait")
    account.sweep()
    assert large.body in account.bodies(QUEUE)


def test_a_payment_that_its_handler_threw_on_is_no_duplicate_of_its_own_delivery(account):
    account.add_function(Timeout=3)
    account.configure('[[target]]\nmatch = "charge"\ndedupe_key = "detail.paymentId"')
    account.triage(dead_letter(body=(body := event({"paymentId": 7})), target=FUNCTION))
    account.sweep()
    account.triage(destination_record(body, errorType="KeyError"))
    account.records("retry", "--yes", "--no-wait")
    account.sweep()
    assert account.totals() == {"delivered": 2}
