"""Scheduler's requests, for each type of target."""

import base64
import json

import pytest

from redrive.core import origins
from redrive.core.delivery.request import Accepted, Unsendable
from tests.aws.delivery.cases import CASES
from tests.aws.delivery.harness import raising
from tests.support.messages import arn, message

PAYLOAD = '{"sum": 1.10}'


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def build_request(harness, target_type, request, live_input=None):
    case = harness.add_target(CASES[target_type]).case
    live = {
        "Target": {"Arn": case.arn(), "RoleArn": arn("iam", "role/scheduler", region=""), "Input": live_input}
    }
    harness.clients.answers["GetSchedule"] = (
        (lambda r: live) if live_input else raising("ResourceNotFoundException")
    )
    attributes = {"SCHEDULE_ARN": arn("scheduler", "schedule/nightly"), "TARGET_ARN": case.arn()}
    return harness.target_client.build_request(
        "0" * 32, origins.parse(message(json.dumps(request), attributes))
    )


@pytest.mark.parametrize(
    ("target_type", "request_"),
    [
        ("sqs", {"QueueUrl": "elsewhere", "MessageBody": PAYLOAD}),
        ("sns", {"TopicArn": "elsewhere", "Message": PAYLOAD}),
        ("states", {"StateMachineArn": "elsewhere", "Name": "n", "Input": PAYLOAD}),
        ("lambda", {"FunctionName": "elsewhere", "InvocationType": "Event", "Payload": PAYLOAD}),
        ("lambda", {"FunctionName": "elsewhere", "Payload": encoded(PAYLOAD)}),
        ("kinesis", {"StreamName": "elsewhere", "PartitionKey": "k", "Data": encoded(PAYLOAD)}),
        ("firehose", {"DeliveryStreamName": "elsewhere", "Record": {"Data": PAYLOAD}}),
        (
            "bus",
            {"Entries": [{"EventBusName": "elsewhere", "Source": "s", "DetailType": "t", "Detail": PAYLOAD}]},
        ),
    ],
)
def test_the_payload_goes_to_the_target_and_never_to_an_address_in_the_body(harness, target_type, request_):
    harness.target_client.send([build_request(harness, target_type, request_)])
    (sent,) = harness.requests
    assert CASES[target_type].carried(sent) == [PAYLOAD]
    assert "elsewhere" not in str(sent)


@pytest.mark.parametrize(("target_type", "name"), [("codebuild", "ProjectName"), ("codepipeline", "Name")])
def test_a_request_that_only_starts_work_starts_the_targets(harness, target_type, name):
    assert isinstance(
        harness.target_client.send([build_request(harness, target_type, {name: "elsewhere"})])[0], Accepted
    )
    assert "elsewhere" not in str(harness.requests)


@pytest.mark.parametrize("live_input", ["tick", encoded("tick")])
def test_the_live_schedule_settles_whether_text_is_base64(harness, live_input):
    request = build_request(harness, "firehose", {"Record": {"Data": encoded("tick")}}, live_input)
    assert request.body == {"Data": live_input.encode()}


@pytest.mark.parametrize(
    ("target_type", "request_", "reason"),
    [
        ("firehose", {"Record": {"Data": encoded("tick")}}, "base64"),
        ("sqs", {"MessageBody": "hi", "DelaySeconds": 900}, "shape"),
        ("sqs", {"MessageBody": {"not": "text"}}, "shape"),
        ("sqs", {"MessageBody": "\ud800"}, "does not fit"),
        ("codebuild", {"ProjectName": "site", "BuildspecOverride": "other.yml"}, "shape"),
        ("ecs", {"Cluster": "jobs", "TaskDefinition": "report:3"}, "shape"),
    ],
)
def test_a_request_that_is_not_wholly_understood_is_not_made(harness, target_type, request_, reason):
    with pytest.raises(Unsendable, match=reason):
        build_request(harness, target_type, request_)
