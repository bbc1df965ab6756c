import json
import shlex
import time
from dataclasses import replace
from pathlib import Path

import pytest

from redrive.core.letters.message import Attribute
from tests.support.loopback import NAME
from tests.support.messages import FIFO, FUNCTION, QUEUE, SIBLING, arn, dead_letter, denial, event, message

THREE_DAYS_AGO = time.time() - 3 * 86400
LONG_AGO = {"SentTimestamp": str(int(THREE_DAYS_AGO * 1000))}


def drain(sqs, *arguments):
    result = sqs.redrive("drain", NAME, "--yes", "--json", *arguments)
    return result.returncode, json.loads(result.stdout or pytest.fail(result.stderr))


def test_peek_shows_a_payload_and_its_error_only_when_asked(sqs):
    sqs.put(
        [dead_letter(body='"\x1b[2J' + "x" * 3000 + '"'), dead_letter("NO_PERMISSIONS", denial(), body="7")]
    )
    assert "xxx" not in "".join(sqs.redrive("peek", NAME, *flags).stdout for flags in ([], ["--json"]))
    rows = json.loads(sqs.redrive("peek", NAME, "--payloads", "--json").stdout)["incidents"]
    assert sorted((len(row["payload"]), row["error"]) for row in rows) == [
        (1, denial()),
        (3006, "Rate exceeded."),
    ]
    shown = sqs.redrive("peek", NAME, "--payloads").stdout
    assert ("and 1,006 more characters" in shown, "\x1b" in shown) == (True, False)


def test_a_message_that_names_no_target_goes_where_it_is_told_with_its_attributes(sqs):
    attributes = {"blob": Attribute("Binary", "AP8="), "n": Attribute("Number.int", "7")}
    of_a_function = message("{}", {"RequestID": "r", "ErrorCode": "200", "ErrorMessage": "boom"})
    sqs.put([replace(message("not JSON"), attributes=attributes), of_a_function, dead_letter("INVALID_JSON")])
    assert drain(sqs)[1]["next"] == f"redrive drain {NAME} --to TARGET_ARN --all"

    status, report = drain(sqs, "--all", "--to", FIFO, "--group-id", "repairs")

    assert (status, report["delivered"], report["left"]) == (0, 2, 1)
    arrived = {each["MessageBody"]: each for each in sqs.arrived[FIFO]}
    assert arrived["not JSON"]["MessageAttributes"] == {
        "blob": {"DataType": "Binary", "BinaryValue": "AP8="},
        "n": {"DataType": "Number.int", "StringValue": "7"},
    }
    assert [each["MessageGroupId"] for each in arrived.values()] == ["repairs"] * 2


def test_all_sends_an_ordinary_dlq_back_at_any_age_and_keeps_the_owners_limits(sqs):
    moved = sqs.put([message(f"job {n}", DeadLetterQueueSourceArn=QUEUE, **LONG_AGO) for n in range(3)])
    denied = sqs.put([dead_letter("NO_PERMISSIONS", denial())])
    sqs.put([dead_letter(body=event(at=THREE_DAYS_AGO)), dead_letter("TIMEOUT")])
    sqs.put([message("stale", DeadLetterQueueSourceArn=SIBLING, **LONG_AGO)])
    Path("redrive.toml").write_text(
        'policy = [{error_code = "TIMEOUT", action = "discard"}]\n'
        'target = [{match = "analytics", max_age = "1d"}]'
    )
    status, report = drain(sqs, "--all")
    assert (sorted(sqs.bodies()), len(sqs.visible)) == (sorted(moved + denied), 3)
    assert (status, report["next"]) == (1, None)


@pytest.mark.parametrize(
    ("letter", "typed", "suggested"),
    [
        (dead_letter("NO_PERMISSIONS", denial(), body='"a b"'), "--contains 'a b'", "--contains 'a b' --all"),
        (
            dead_letter(body=event(at=THREE_DAYS_AGO)),
            "--target a --target 'f*'",
            "--target a --target 'f*' --max-age 4d",
        ),
        (dead_letter(body="1"), "--cause denied --limit 5", "--limit 5"),
    ],
)
def test_a_drain_that_takes_nothing_prints_a_command_that_does(sqs, letter, typed, suggested):
    sqs.put([letter])
    command = sqs.redrive("drain", NAME, "--yes", *shlex.split(typed)).stderr.splitlines()[-1].strip()
    assert command == f"redrive drain {NAME} {suggested}"
    assert sqs.redrive(*shlex.split(command)[1:], input="y\n").returncode == 0
    assert sqs.bodies() == [letter.body]


def test_no_command_is_suggested_past_a_disabled_rule(sqs):
    sqs.put([dead_letter()])
    sqs.enabled = False
    assert drain(sqs)[1]["next"] is None


def test_a_copy_deletes_nothing_and_is_not_taken_for_the_real_send(sqs):
    bodies = sqs.put([dead_letter() for _ in range(5)])
    sqs.denied.add("DeleteMessageBatch")
    redirect = "--to", FIFO, "--group-id", "a"
    for _ in range(2):
        status, report = drain(sqs, "--copy", *redirect)
        assert (status, report["copied"], report["delivered"], len(sqs.visible)) == (0, 5, 0, 5)
    sqs.denied.clear()
    drain(sqs, *redirect)
    assert sorted(sqs.bodies(FIFO)) == sorted(bodies * 3)
    assert len({each["MessageDeduplicationId"] for each in sqs.arrived[FIFO]}) == 15


def test_a_large_copy_sends_each_once(sqs):
    bodies = sqs.put([dead_letter() for _ in range(2500)])
    assert drain(sqs, "--copy", "--to", SIBLING, "--rate", "unlimited")[0] == 0
    assert (sorted(sqs.bodies(SIBLING)), len(sqs.visible)) == (sorted(bodies), 2500)


def test_a_dry_run_prints_the_preview_and_leaves_everything(sqs):
    sqs.put([dead_letter("NO_PERMISSIONS", denial()) for _ in range(30)])
    status, preview = drain(sqs, "--dry-run", "--park-to", "parked.jsonl")
    assert (status, preview["dry_run"], preview["sampled"]) == (0, True, 30)
    assert preview["next"] == f"redrive drain {NAME} --park-to parked.jsonl --all"
    assert drain(sqs, "--dry-run", "--all")[1]["incidents"][0]["drain"] == "send"
    assert (len(sqs.visible), dict(sqs.arrived), Path("parked.jsonl").exists()) == (30, {}, False)


@pytest.mark.parametrize(
    ("arguments", "attributes", "says"),
    [
        (["--copy", "--park-to", "a.jsonl"], {}, "Use only one"),
        (["--copy"], {"ApproximateNumberOfMessages": 120_001}, "Copy some of them, with --limit"),
        (["--group-id", "a"], {}, "--group-id needs --to"),
        (["--group-id", "a", "--to", FUNCTION], {}, "is for a queue or a topic"),
        (
            ["--dry-run"],
            {"RedrivePolicy": json.dumps({"maxReceiveCount": 1, "deadLetterTargetArn": arn("sqs", "last")})},
            "a dry run could change it",
        ),
    ],
)
def test_what_cannot_work_is_refused_before_any_message_is_received(sqs, arguments, attributes, says):
    sqs.attributes, sqs.denied = attributes, {"ReceiveMessage"}
    result = sqs.redrive("drain", NAME, "--yes", *arguments)
    assert (bool(result.returncode), says in result.stderr) == (True, True)
