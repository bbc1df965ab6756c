"""Each origin's way back, through the real handlers."""

import base64
import io
import json
from dataclasses import replace

import boto3
import pytest
from botocore.exceptions import ClientError

from lambdas import runtime
from redrive.aws.delivery.targets.lambda_ import LambdaTarget
from redrive.core import arn as arns
from redrive.core.jobs.records import Job
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.change import Change
from redrive.core.letters.letter import LetterContent
from redrive.core.letters.message import Attribute
from redrive.core.letters.selectors import Selectors
from redrive.flows.jobs import selections
from redrive.flows.jobs.start import start_job
from tests.support.account import NAMES
from tests.support.messages import (
    DLQ,
    FIFO,
    FUNCTION,
    QUEUE,
    SIBLING,
    arn,
    dead_letter,
    destination_record,
    letter_of,
    message,
)

PAYLOAD = '{ "total": 19.90 }'
ALWAYS = '[[policy]]\naction = "redrive"'


def retry(account, **how):
    selection = selections.select(account.ledger, Verb.RETRY, Selectors())
    start_job(runtime.services(), Job("", Verb.RETRY, **how), selection)
    account.wait(1)


def store(account, sample, owner):
    """As it arrives from a DLQ whose owner is named."""
    content = LetterContent(sample, owner)
    parsed = content.parse()
    letter = letter_of(sample)._replace(content=content, origin=parsed.origin, target=parsed.target)
    account.ledger.commit([Change(None, letter)])


def function_answers(account, error=None):
    """Returns the list to which each invocation's type and payload are added."""
    seen = []

    def intercept(name, request, call):
        if name != "Invoke" or request["FunctionName"] != FUNCTION:
            return call()
        seen.append((request["InvocationType"], request["Payload"].decode()))
        reply = {
            "StatusCode": 200,
            "ResponseMetadata": {"RequestId": f"sent-{len(seen)}"},
            "Payload": io.BytesIO(json.dumps(error).encode()),
        }
        return reply | ({"FunctionError": "Unhandled"} if error else {})

    account.intercept = intercept
    return seen


def test_a_destination_records_payload_is_handled_while_we_wait(account):
    account.add_function()
    seen = function_answers(account)
    account.triage(destination_record(PAYLOAD, errorType="KeyError"))
    retry(account)
    assert seen == [("RequestResponse", PAYLOAD)]
    assert account.totals() == {"delivered": 1}


def test_a_handler_that_still_throws_parks_its_letter_under_the_new_error(account):
    account.add_function()
    function_answers(account, {"errorType": "ValueError", "errorMessage": "card 4111"})
    account.triage(destination_record(PAYLOAD, errorType="KeyError"))
    retry(account)
    (letter,) = account.letters()
    assert (letter.state, letter.signature) == ("parked", "handler raised ValueError")
    assert "4111" not in letter.reason


@pytest.mark.parametrize("timeout", [15, 810])
def test_a_slow_function_is_waited_for_by_a_client_that_allows_its_timeout(account, monkeypatch, timeout):
    account.add_function(Timeout=timeout)
    seen, read_timeouts, send = function_answers(account), [], LambdaTarget.send
    monkeypatch.setattr(
        LambdaTarget,
        "send",
        lambda self, bodies: read_timeouts.append(self.client.meta.config.read_timeout) or send(self, bodies),
    )
    account.triage(destination_record(PAYLOAD, errorType="KeyError"))
    retry(account)
    assert seen == [("RequestResponse", PAYLOAD)]
    assert read_timeouts == [timeout + 10]


def test_a_function_that_cannot_be_waited_for_is_handed_its_letter_and_only_by_a_retry(account):
    account.configure(ALWAYS)
    account.add_function(Timeout=811)
    seen = function_answers(account)
    account.triage(destination_record(PAYLOAD, errorType="KeyError"))
    account.sweep()
    assert seen == []
    assert "a retry hands it over" in account.letters()[0].reason
    retry(account)
    assert seen == [("Event", PAYLOAD)]
    (job,) = account.records("list", "--jobs")
    assert job["outcomes"] == {"handed over, outcome unknown": 1}
    assert job["delivered"] == 0

    account.triage(destination_record(PAYLOAD, request_id="sent-1", errorType="KeyError"))
    account.wait(2)
    assert account.totals() == {"parked": 1, "discarded": 1}
    assert account.records("list", "--jobs")[0]["status"] == "failed"


def test_a_functions_dlq_letter_and_a_rules_letter_share_a_lane_and_are_each_invoked_their_own_way(account):
    account.add_function()
    seen = function_answers(account)
    store(account, message(PAYLOAD, {"RequestID": "r", "ErrorCode": "200", "ErrorMessage": "no"}), FUNCTION)
    account.triage(from_rule := dead_letter("INVALID_PARAMETER", target=FUNCTION))
    retry(account)
    assert sorted(seen) == [("Event", from_rule.body), ("RequestResponse", PAYLOAD)]


@pytest.mark.parametrize(
    ("live", "state", "reason"),
    [
        ({}, "delivered", "delivered"),
        (None, "delivered", "delivered"),
        ({"State": "DISABLED"}, "held", "the schedule is disabled"),
        ({"Arn": SIBLING}, "held", "the schedule no longer has this target"),
    ],
    ids=["enabled", "deleted itself", "disabled", "aimed elsewhere"],
)
def test_a_schedules_letter_follows_the_live_schedule(account, live, state, reason):
    if live is not None:
        boto3.client("scheduler").create_schedule(
            Name="nightly",
            ScheduleExpression="rate(1 day)",
            FlexibleTimeWindow={"Mode": "OFF"},
            State=live.get("State", "ENABLED"),
            Target={"Arn": live.get("Arn", QUEUE), "RoleArn": account.role},
        )
    other = account.sqs.get_queue_url(QueueName="analytics")["QueueUrl"]
    attributes = {
        "SCHEDULE_ARN": arn("scheduler", "schedule/default/nightly"),
        "TARGET_ARN": QUEUE,
        "ERROR_CODE": "RequestThrottled",
    }
    account.triage(message(json.dumps({"MessageBody": PAYLOAD, "QueueUrl": other}), attributes))
    account.sweep()
    assert [(each.state, each.reason) for each in account.letters()] == [(state, reason)]
    assert (account.bodies(QUEUE), account.bodies(SIBLING)) == ([PAYLOAD] * (state == "delivered"), [])


def test_a_queues_letter_goes_back_with_its_attributes_and_group(account):
    account.create_queue("payments.fifo")
    attributes = {
        "tries": Attribute("Number.int", "3"),
        "seal": Attribute("Binary", base64.b64encode(b"\x00\xff").decode()),
    }
    sample = message("not JSON", DeadLetterQueueSourceArn=FIFO, MessageGroupId="customer-7")
    account.triage(replace(sample, attributes=attributes))
    retry(account)
    (got,) = account.take(FIFO)
    assert (got["Body"], got["Attributes"]["MessageGroupId"]) == ("not JSON", "customer-7")
    assert got["MessageAttributes"] == {
        "tries": {"DataType": "Number.int", "StringValue": "3"},
        "seal": {"DataType": "Binary", "BinaryValue": b"\x00\xff"},
    }


def test_fifo_messages_that_share_a_millisecond_go_back_in_their_order(account):
    account.create_queue("payments.fifo")
    shared = {
        "DeadLetterQueueSourceArn": FIFO,
        "MessageGroupId": "customer-7",
        "SentTimestamp": str(int(runtime.services().clock.now() * 1000)),
    }
    steps = [f"step {n}" for n in range(8)]
    numbers = (str(18849496460467696128 + 256 * n) for n in range(8))
    account.triage(*(message(step, **shared, SequenceNumber=next(numbers)) for step in steps))
    retry(account)
    assert [each["Body"] for each in account.take(FIFO)] == steps


def subscribe(account, protocol, endpoint, raw=False):
    """Returns the subscription, and an envelope that it could not deliver."""
    topic = account.sns.create_topic(Name="orders")["TopicArn"]
    account.sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=SIBLING)
    subscription = account.sns.subscribe(
        TopicArn=topic,
        Protocol=protocol,
        Endpoint=endpoint,
        Attributes={"RawMessageDelivery": str(raw).lower()},
    )["SubscriptionArn"]
    envelope = {
        "Type": "Notification",
        "TopicArn": topic,
        "Message": PAYLOAD,
        "UnsubscribeURL": f"https://sns.example/?Action=Unsubscribe&SubscriptionArn={subscription}",
        "MessageAttributes": {"team": {"Type": "String", "Value": "blue"}},
    }
    return subscription, json.dumps(envelope, indent=2)


def test_a_subscribed_queue_gets_the_envelope_and_no_other_subscriber_does(account):
    _, envelope = subscribe(account, "sqs", QUEUE)
    account.triage(message(envelope))
    retry(account)
    assert (account.bodies(QUEUE), account.bodies(SIBLING)) == ([envelope], [])


def test_a_raw_subscriber_gets_the_bare_message_whichever_form_its_letter_has(account):
    subscription, envelope = subscribe(account, "sqs", QUEUE, raw=True)
    account.triage(message(envelope))
    store(account, message(PAYLOAD, {"team": "blue"}), subscription)
    retry(account)
    got = [(each["Body"], each["MessageAttributes"]["team"]["StringValue"]) for each in account.take(QUEUE)]
    assert got == [(PAYLOAD, "blue")] * 2


def test_a_subscribed_function_gets_records(account):
    account.add_function()
    seen = function_answers(account)
    subscription, envelope = subscribe(account, "lambda", FUNCTION)
    account.triage(message(envelope))
    retry(account)
    ((how, payload),) = seen
    (record,) = json.loads(payload)["Records"]
    assert (how, record["EventSubscriptionArn"], record["Sns"]["Message"]) == ("Event", subscription, PAYLOAD)
    assert {"UnsubscribeUrl", "Subject", "MessageAttributes"} <= record["Sns"].keys()


@pytest.mark.parametrize(
    ("protocol", "endpoint", "reason"),
    [("email", "ops@example.com", "only SNS can reach"), ("sqs", QUEUE, "expects an envelope")],
)
def test_what_only_sns_could_send_stays_parked(account, protocol, endpoint, reason):
    store(account, message(PAYLOAD), subscribe(account, protocol, endpoint)[0])
    retry(account)
    (letter,) = account.letters()
    assert letter.state == "parked"
    assert reason in letter.reason


@pytest.mark.parametrize(
    "gone",
    [{"rule": arn("events", "rule/shop/gone")}, {"target": arn("sqs", "gone")}],
    ids=["rule", "target"],
)
def test_a_redirect_needs_neither_the_old_rule_nor_the_old_target(account, gone):
    account.triage(letter := dead_letter("NO_RESOURCE", **gone))
    retry(account, to=SIBLING)
    assert account.bodies(SIBLING) == [letter.body]


THROWN = {"RequestID": "request-1", "ErrorCode": "200", "ErrorMessage": "declined"}


def announce_function(function):
    queue = arns.of(DLQ)
    ssm, name = boto3.client("ssm"), NAMES.role_parameter(queue.account, queue.resource)
    announced = json.loads(ssm.get_parameter(Name=name)["Parameter"]["Value"]) | {"function": function}
    ssm.put_parameter(Name=name, Value=json.dumps(announced), Type="String", Overwrite=True)


@pytest.mark.parametrize(("announced", "invoked"), [(":live", ":live"), (":$LATEST",) * 2, ("", ":$LATEST")])
def test_a_durable_functions_letter_is_known_by_its_dlq_and_sent_qualified(account, announced, invoked):
    seen = []

    def intercept(name, request, call):
        if name == "GetFunctionConfiguration" and request["FunctionName"].startswith(FUNCTION):
            return {"Timeout": 3, "DurableConfig": {}}
        if name != "Invoke" or not request["FunctionName"].startswith(FUNCTION):
            return call()
        seen.append((request["FunctionName"], request["Payload"].decode()))
        return {"StatusCode": 202, "ResponseMetadata": {"RequestId": "sent-1"}}

    account.intercept = intercept
    announce_function(FUNCTION + announced)
    account.triage(message(PAYLOAD, THROWN))
    assert [each.target for each in account.letters(states=("parked",))] == [FUNCTION + announced]
    retry(account)
    assert seen == [(FUNCTION + invoked, PAYLOAD)]


def test_a_functions_message_stays_in_its_dlq_while_its_function_cannot_be_looked_up(account):
    def throttle(name, request, call):
        if name == "GetParameter":
            raise ClientError({"Error": {"Code": "ThrottlingException"}}, name)
        return call()

    account.intercept = throttle
    assert len(account.triage(message(PAYLOAD, THROWN), dead_letter())) == 1
    assert account.totals() == {"waiting": 1}


def test_a_functions_message_in_a_dlq_with_no_parameter_is_parked(account):
    assert account.triage(message(PAYLOAD, THROWN, queue=arn("sqs", "unannounced"))) == []
    assert account.totals() == {"parked": 1}
