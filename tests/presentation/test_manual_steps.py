import json
import re
import shlex
from types import SimpleNamespace

import pytest

from redrive.core import origins
from redrive.core.util import units
from redrive.presentation.manual_steps import steps_for
from tests.support.messages import FUNCTION, QUEUE, arn, dead_letter, event, message

AWKWARD = "it's $(a) `b`; c"
ARRIVED = "2027-01-15T08:00:00Z"
STREAM = arn("kinesis", "stream/orders", "eu-west-1")


def wrapper(key):
    detail = {"kms-key-arn": key, "encrypted-payload": "AgV4"}
    return event(detail, source="aws.events", detail_type="Encrypted Events")


def pointer(kind, shard):
    batch = {"shardId": shard, "startSequenceNumber": "49", "batchSize": 3, "streamArn": STREAM}
    record = {"requestContext": {"functionArn": FUNCTION}}
    return message(json.dumps(record | {kind: batch | {"approximateArrivalOfFirstRecord": ARRIVED}}))


def subscriber(bus, failed=({"timestamp": "2027-01-15T09:00:00Z"}, {"timestamp": ARRIVED}, 7)):
    record = {"subscriberArn": arn("events", "subscriber/s/1"), "busArn": bus, "failedMessages": failed}
    return message(json.dumps(record))


def scheduled(body="{}", target=QUEUE, **more):
    return message(
        body, {"SCHEDULE_ARN": arn("scheduler", "schedule/ops/nightly"), "TARGET_ARN": target, **more}
    )


def words(sample):
    steps = steps_for(origins.parse(sample)).steps
    return [word for step in steps for word in shlex.split(step.command)]


CASES = {
    "bus": (message(wrapper(AWKWARD)), [f"key={AWKWARD}", "AgV4"]),
    "wrapper in a target's DLQ": (dead_letter(body=wrapper(AWKWARD)), [f"--key-id={AWKWARD}"]),
    "kinesis": (
        pointer("KinesisBatchInfo", AWKWARD),
        [f"--shard-id={AWKWARD}", "--starting-sequence-number=49", "--limit=3", "--region=eu-west-1"],
    ),
    "dynamodb": (pointer("DDBStreamBatchInfo", "s"), ["dynamodbstreams", "--sequence-number=49"]),
    "subscriber": (subscriber(AWKWARD), [f"--event-bus-arn={AWKWARD}"]),
    "subscriber with no times": (
        subscriber("b", []),
        ['--point-in-time-configuration={"PointType": "HORIZON"}'],
    ),
    "truncated": (scheduled('{"a', IS_PAYLOAD_TRUNCATED="true"), ["--name=nightly", "--group-name=ops"]),
    "universal": (
        scheduled(json.dumps({"Id": AWKWARD}), "arn:aws:scheduler:::aws-sdk:rds:stopDBInstance"),
        ["rds", "stop-db-instance", f"--cli-input-json={json.dumps({'Id': AWKWARD})}"],
    ),
    "broken rendering": (
        dead_letter("INVALID_JSON", body="[1,,2]"),
        ["--rule=placed", "--event-bus-name=shop"],
    ),
}


@pytest.mark.parametrize(("sample", "expected"), CASES.values(), ids=CASES)
def test_each_value_reaches_its_command_as_one_word(sample, expected):
    assert set(expected) <= set(words(sample))


@pytest.mark.parametrize("sample", [pointer("DDBStreamBatchInfo", "s"), subscriber("b")])
def test_the_deadline_is_a_day_after_the_first_event(sample):
    found = steps_for(origins.parse(sample))
    assert units.iso(found.deadline) == "2027-01-16T08:00:00Z"
    assert found.by_when.startswith("By 2027-01-16T08:00:00Z")


def test_a_command_holds_no_control_characters():
    assert "--shard-id=a [2K b" in words(pointer("KinesisBatchInfo", "a\x1b[2K\rb"))


@pytest.mark.parametrize("sample", [dead_letter(), scheduled(), message("hi")])
def test_other_letters_get_no_advice(sample):
    assert steps_for(origins.parse(sample)) is None


@pytest.mark.parametrize("sample", [sample for sample, _ in CASES.values()], ids=CASES)
def test_each_command_goes_to_the_account_that_the_letter_is_from(sample):
    prod = SimpleNamespace(profile="my prod", command=lambda words: f"redrive {words} --profile='my prod'")
    steps = steps_for(origins.parse(sample), "0a1b", prod).steps
    commands = [step.command for step in steps if step.command and not step.command.startswith("printf")]
    assert commands
    assert all(re.search("profile='?my prod'", command) for command in commands), commands
