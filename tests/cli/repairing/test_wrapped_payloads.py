"""`--through` gives a command what `replay` gives it, though Scheduler or SNS has wrapped the payload."""

import base64
import json
from dataclasses import replace
from pathlib import Path

import pytest

from redrive.aws.delivery.as_delivered import AsDelivered
from redrive.core.delivery.request import Unsendable
from tests.cli.repairing.test_retry_options import retry
from tests.support.messages import FUNCTION, QUEUE, arn, letter_of, message

OLD, NEW = '{"currency": "EURO", "total": 19.90}', '{"currency": "€", "total": 19.90}'
ENCODED = base64.b64encode(OLD.encode()).decode()
MEND = "tee through.seen | sed s/EURO/€/"


def scheduled(target, request):
    schedule = arn("scheduler", "schedule/default/a")
    return message(
        json.dumps(request), {"SCHEDULE_ARN": schedule, "TARGET_ARN": target, "ERROR_CODE": "Invalid"}
    )


def published(account, protocol, endpoint, **attributes):
    topic = account.sns.create_topic(Name="news")["TopicArn"]
    subscription = account.sns.subscribe(
        TopicArn=topic, Protocol=protocol, Endpoint=endpoint, Attributes=attributes
    )
    link = f"https://sns.example.com/?Action=Unsubscribe&SubscriptionArn={subscription['SubscriptionArn']}"
    return message(
        json.dumps({"Type": "Notification", "TopicArn": topic, "Message": OLD, "UnsubscribeURL": link})
    )


def replayed(account):
    assert account.redrive("replay", "--exec", "cat > replay.seen").exit_code == 0
    return Path("replay.seen").read_text()


@pytest.mark.parametrize("origin", ["scheduler", "sns"])
def test_the_command_gets_what_replay_gave_it_and_the_target_gets_its_output(account, origin):
    if origin == "scheduler":
        account.triage(scheduled(QUEUE, {"QueueUrl": "any", "MessageBody": OLD}))
    else:
        account.triage(published(account, "sqs", QUEUE, RawMessageDelivery="true"))
    assert replayed(account) == OLD
    assert retry(account, "--through", MEND)["outcomes"] == {"delivered": 1}
    assert (Path("through.seen").read_text(), account.bodies(QUEUE)) == (OLD, [NEW])


def test_a_subscribed_function_gets_a_changed_message_and_no_other_change(account):
    account.add_function()
    account.triage(published(account, "lambda", FUNCTION))
    tried = replayed(account)

    refused = account.redrive("retry", "--through", "sed s/aws:sns/other/", "--yes", "--no-wait")
    assert (refused.exit_code, "only the Message can be" in " ".join(refused.stderr.split())) == (1, True)

    accepted = {"StatusCode": 202, "ResponseMetadata": {}}
    account.intercept = lambda operation, request, call: accepted if operation == "Invoke" else call()
    retry(account, "--through", MEND)
    assert Path("through.seen").read_text() == tried
    assert account.invocations(FUNCTION) == [tried.replace("EURO", "€").encode()]


def test_empty_output_is_not_wrapped_and_sent(account):
    account.triage(scheduled(QUEUE, {"MessageBody": OLD}))
    result = account.redrive("retry", "--through", "true", "--yes", "--no-wait")
    assert (result.exit_code, "left it empty" in " ".join(result.stderr.split())) == (1, True)


@pytest.mark.parametrize(
    ("target", "built"),
    [
        (FUNCTION, {"Payload": OLD}),
        (FUNCTION, {"Payload": ENCODED}),
        (arn("sns", "news"), {"Message": OLD}),
        (arn("states", "stateMachine:ship"), {"Input": OLD}),
        (arn("states", "stateMachine:ship"), {"Name": "no-input"}),
        (arn("kinesis", "stream/orders"), {"Data": ENCODED, "PartitionKey": "k"}),
        (arn("firehose", "deliverystream/lake"), {"Record": {"Data": ENCODED}}),
        (arn("events", "event-bus/shop"), {"Entries": [{"Source": "a", "DetailType": "b", "Detail": OLD}]}),
    ],
)
def test_each_type_of_request_takes_a_new_payload(target, built):
    content, as_delivered = letter_of(scheduled(target, built)).content, AsDelivered(None)
    patched = as_delivered.rewrapped(content.parse(), NEW)
    assert as_delivered.payload_of(replace(content, patched=patched).parse()) == NEW


@pytest.mark.parametrize(
    ("target", "built", "wanted", "says"),
    [
        (FUNCTION, {"Payload": OLD}, "plain text", "only if it is JSON"),
        (FUNCTION, {"Payload": OLD}, ENCODED, "only if it is JSON"),
        (arn("codebuild", "project/build"), {"ProjectName": "build"}, NEW, "no payload to change"),
    ],
)
def test_output_that_the_target_would_not_get_is_refused(target, built, wanted, says):
    with pytest.raises(Unsendable, match=says):
        AsDelivered(None).rewrapped(letter_of(scheduled(target, built)).content.parse(), wanted)
