import json
import signal
import subprocess
import sys
import time
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

import pytest

from redrive.cli.drain import display
from redrive.core.letters.message import Attribute, Message
from redrive.flows.drain.counts import DrainCounts
from tests.support.loopback import NAME
from tests.support.messages import DESTINATION, DLQ, QUEUE, SIBLING, arn, dead_letter, denial, event, message

DAY = 86400


def throttled(count, **how):
    return [dead_letter(**how) for _ in range(count)]


def mixture(sqs):
    sent = str(int((time.time() - 3 * DAY - 1800) * 1000))
    return {
        "throttled": sqs.put(throttled(12)),
        "denied": sqs.put([dead_letter("NO_PERMISSIONS", denial(), target=SIBLING) for _ in range(5)]),
        "old": sqs.put(throttled(3, body='{"shipped":true}', SentTimestamp=sent)),
        "broken": sqs.put([dead_letter("INVALID_JSON", body="[1,,2]")]),
    }


def drain(sqs, *arguments):
    result = sqs.redrive("drain", NAME, "--yes", "--json", *arguments)
    return result.returncode, json.loads(result.stdout)


@pytest.mark.parametrize("queue", [NAME, DLQ, f"https://sqs.us-east-1.amazonaws.com/123456789012/{NAME}"])
def test_peek_says_what_drain_would_do_and_leaves_all_visible(sqs, queue):
    mixture(sqs)
    found = json.loads(sqs.redrive("peek", queue, "--json").stdout)
    rows = [
        (row["count"], row["cause"], row["drain"], (row["take_with"] or "")[:10])
        for row in found["incidents"]
    ]
    assert rows == [
        (12, "throttled", "send", ""),
        (5, "denied", "leave", "--incident"),
        (3, "throttled", "leave", "--max-age"),
        (1, "rejected", "leave", ""),
    ]
    assert (len(sqs.visible), sqs.hidden, dict(sqs.arrived)) == (21, {}, {})


def test_peek_tells_how_much_it_sampled_and_when_the_oldest_expires(sqs):
    mixture(sqs)
    sqs.put(throttled(200))
    shown = sqs.redrive("peek", NAME, "--sample", "50").stdout
    assert "sampled 50 of about 221" in shown
    assert "The oldest message seen expires in 23h " in shown


def test_peek_asks_before_receiving_could_push_messages_on(sqs):
    sqs.put(throttled(1))
    sqs.attributes["RedrivePolicy"] = json.dumps(
        {"maxReceiveCount": 3, "deadLetterTargetArn": arn("sqs", "last")}
    )
    sqs.denied.add("ReceiveMessage")
    result = sqs.redrive("peek", NAME, input="n\n")
    assert "After 3 receives, SQS moves it on to this queue's own DLQ, sqs:last" in result.stderr
    assert result.stderr.endswith("Nothing was changed.\n")


def test_drain_previews_asks_and_on_a_no_lets_everything_go(sqs):
    mixture(sqs)
    result = sqs.redrive("drain", NAME, input="no\n")
    assert result.returncode == 1
    assert "sampled 21 of about 21" in result.stderr
    assert (len(sqs.visible), dict(sqs.arrived)) == (21, {})


@pytest.mark.parametrize(
    ("arguments", "taken", "target"),
    [
        ((), ["throttled"], QUEUE),
        (("--max-age", "4d"), ["throttled", "old"], QUEUE),
        (("--cause", "denied"), ["denied"], SIBLING),
        (("--cause", "denied", "--to", arn("sqs", "new")), ["denied"], arn("sqs", "new")),
        (("--target", "analytics"), [], SIBLING),
    ],
)
def test_drain_takes_what_time_will_mend_or_what_is_named_and_leaves_the_rest(sqs, arguments, taken, target):
    kinds = mixture(sqs)
    expected = sorted(body for kind in taken for body in kinds[kind])
    status, report = drain(sqs, *arguments)
    assert (status, report["delivered"], report["left"]) == (0, len(expected), 21 - len(expected))
    assert sorted(sqs.bodies(target)) == expected
    assert (sum(map(len, sqs.arrived.values())), len(sqs.visible)) == (len(expected), 21 - len(expected))


def test_a_limit_and_a_rate(sqs):
    sqs.put(throttled(100))
    assert drain(sqs, "--limit", "13", "--rate", "10")[0] == 0
    times = [entry["at"] for entry in sqs.arrived[QUEUE]]
    assert len(times) == 13
    assert len(sqs.visible) == 87
    assert times[10] - times[0] >= 1


@pytest.mark.parametrize(
    ("arrange", "arguments", "reason"),
    [
        (lambda sqs: setattr(sqs, "enabled", False), (), "the rule is disabled"),
        (
            lambda sqs: setattr(sqs, "refuse", lambda *_: "AccessDenied"),
            (),
            "the target refused us (AccessDenied)",
        ),
        (
            lambda sqs: setattr(sqs, "refuse", lambda *_: "InternalError"),
            ("--give-up-after", "2s"),
            "failed for 2s",
        ),
        (lambda sqs: None, ("--to", DESTINATION), "API destinations need the deployed stack"),
    ],
    ids=["disabled", "denied", "down", "API destination"],
)
def test_selected_letters_that_remain_make_it_exit_1_with_the_reason(sqs, arrange, arguments, reason):
    sqs.put(throttled(300))
    arrange(sqs)
    status, report = drain(sqs, *arguments)
    assert (status, report["failed"], len(sqs.visible)) == (1, 300, 300)
    assert reason in report["reasons"][0]["reason"]
    last_canaries = 40 if "--give-up-after" in arguments else 0
    assert sqs.refused <= 6 + last_canaries


def test_a_large_drain_with_entries_refused_at_random_delivers_each_once_to_its_own_target(sqs):
    random = Random(1)
    sqs.refuse = lambda *_: random.random() < 0.02 and "InternalError"
    expected = {target: sqs.put(throttled(3000, target=target)) for target in (QUEUE, SIBLING)}
    result = sqs.redrive("drain", NAME, "--yes", "--json")
    assert result.returncode == 0
    assert json.loads(result.stdout)["delivered"] == 6000
    assert sqs.visible == sqs.hidden == {}
    for target, bodies in expected.items():
        assert sorted(sqs.bodies(target)) == sorted(bodies)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_an_interrupted_drain_carries_on_and_only_a_kill_can_repeat_a_letter(sqs, how):
    bodies = sqs.put(throttled(6000))
    process = sqs.start("drain", NAME, "--yes")
    sqs.when(lambda: len(sqs.arrived[QUEUE]) > 1500)
    process.send_signal(how)
    _, said = process.communicate(timeout=60)
    if how != signal.SIGKILL:
        assert process.returncode == 1
        assert sqs.hidden == {}
        assert "run it again to carry on" in said
    assert sqs.visible
    sqs.reveal()
    assert drain(sqs)[0] == 0
    times = Counter(sqs.bodies())
    assert times.keys() == set(bodies)
    assert max(times.values()) <= (2 if how == signal.SIGKILL else 1)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGHUP])
def test_a_drain_that_is_ended_at_its_question_leaves_no_message_hidden(sqs, how):
    sqs.put(throttled(30))
    with sqs.start("drain", NAME) as process:
        next(line for line in process.stderr if "INCIDENT" in line)
        process.send_signal(how)
        assert process.wait(60) == 128 + how
    assert (len(sqs.visible), sqs.hidden) == (30, {})


@pytest.mark.skipif(sys.platform != "linux", reason="reads another process's limits")
def test_it_raises_a_low_limit_of_open_files(sqs):
    import resource

    sqs.put(throttled(30))
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    lower = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (256, hard))
    with sqs.start("drain", NAME, preexec_fn=lower) as process:
        next(line for line in process.stderr if "INCIDENT" in line)
        limits = resource.prlimit(process.pid, resource.RLIMIT_NOFILE)
        process.terminate()
    assert limits == (min(4096, hard), hard)


def test_it_stops_at_once_if_it_may_not_delete(sqs):
    sqs.put(throttled(2500))
    sqs.denied.add("DeleteMessageBatch")
    result = sqs.redrive("drain", NAME, "--yes")
    assert (result.returncode, len(sqs.bodies())) == (1, 1)
    assert "1 message could not be deleted" in result.stderr
    assert "DeleteMessageBatch failed with AccessDenied" in result.stderr


def test_parking_in_a_file_gets_past_the_limit_of_messages_in_flight(sqs):
    sqs.most_hidden = 50
    left = [dead_letter("NO_PERMISSIONS", denial()) for _ in range(200)]
    sqs.put(left)
    bodies = sqs.put(throttled(20))
    Path("parked.jsonl").write_text('{"MessageId": "cut sh')
    status, report = drain(sqs, "--park-to", "parked.jsonl")
    assert (status, report["parked"], sorted(sqs.bodies()), sqs.visible) == (0, 200, sorted(bodies), {})
    saved = [
        Message.from_wire(json.loads(line)) for line in Path("parked.jsonl").read_text().splitlines()[1:]
    ]
    assert sorted(saved, key=lambda each: each.id) == sorted(left, key=lambda each: each.id)


def test_a_letter_parked_in_a_queue_keeps_its_attributes_age_and_source_or_stays(sqs):
    moved = message("hi", DeadLetterQueueSourceArn=QUEUE, SentTimestamp="1700000000000")
    moved = replace(moved, attributes={"blob": Attribute("Binary", "AP8="), "n": Attribute("Number", "7")})
    sqs.put([moved, message("no room for ours", {f"a{n}": "x" for n in range(10)})])
    status, report = drain(sqs, "--park-to", "attic")
    (entry,) = sqs.arrived[arn("sqs", "attic")]
    received = {
        **entry,
        "MessageId": moved.id,
        "Body": entry["MessageBody"],
        "Attributes": {"SentTimestamp": "1"},
    }
    assert Message.from_wire(received, DLQ) == moved
    assert (status, report["failed"], len(sqs.visible)) == (1, 1, 1)


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (("absent",), "No queue named 'absent' is in us-east-1"),
        (("not a queue",), "is not the name, URL or ARN"),
        ((NAME, "--to", DLQ), "names the DLQ itself"),
        ((NAME, "--park-to", NAME), "names the DLQ itself"),
        ((NAME, "--park-to", "/dev/null"), "not an ordinary file"),
        ((NAME, "--park-to", "no/such/folder.jsonl"), "Cannot park letters"),
    ],
)
def test_bad_input_gets_one_line_and_touches_nothing(sqs, arguments, says):
    sqs.put([message(event())])
    result = sqs.redrive("drain", *arguments, "--yes")
    assert result.returncode == 2
    assert result.stderr.count("\n") == 1
    assert says in result.stderr
    assert len(sqs.visible) == 1


def test_it_needs_neither_cdk_nor_the_emulator():
    code = "import sys, redrive.cli.commands.drain; print({'aws_cdk', 'ministack'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_letter_for_a_forbidden_region_stays(sqs):
    Path("redrive.toml").write_text(
        'residency = {allowed_regions = ["us-east-1"], enforce_in_transit = true}'
    )
    sqs.put([dead_letter(), dead_letter(target=arn("sqs", "far", region="eu-west-1"))])
    status, report = drain(sqs)
    assert (status, report["delivered"], len(sqs.visible)) == (1, 1, 1)
    assert report["reasons"][0]["reason"] == "failed precondition: residency forbids eu-west-1"


def test_letters_that_arrive_later_by_the_queues_own_clock_are_left(sqs):
    sqs.clock_ahead = 200
    earlier, later = (str(int((time.time() + ahead) * 1000)) for ahead in (190, 290))
    bodies = sqs.put(throttled(3, SentTimestamp=earlier))
    sqs.put(throttled(2, SentTimestamp=later))
    status, report = drain(sqs)
    assert (status, sorted(sqs.bodies()), report["left"]) == (0, sorted(bodies), 2)


def test_a_letter_that_comes_back_is_left_though_our_clock_is_ahead(sqs):
    sqs.clock_ahead = -120
    earlier, later = (str(int((time.time() + ahead) * 1000)) for ahead in (-130, -30))
    bodies = sqs.put(throttled(3, SentTimestamp=earlier))
    sqs.put(throttled(2, SentTimestamp=later))
    assert (drain(sqs)[1]["left"], sorted(sqs.bodies())) == (2, sorted(bodies))


def test_selected_letters_that_may_not_be_sent_are_parked_and_it_still_exits_1(sqs):
    sqs.put(throttled(30))
    sqs.enabled = False
    status, report = drain(sqs, "--park-to", "parked.jsonl")
    assert (status, report["parked"], report["failed_and_parked"], report["failed"]) == (1, 30, 30, 0)
    assert (report["reasons"][0]["reason"], sqs.visible) == ("the rule is disabled", {})


def test_it_sends_nothing_unasked_when_the_queue_only_seemed_empty(sqs):
    sqs.put(throttled(3))
    sqs.attributes["ApproximateNumberOfMessages"] = 0
    receive, replies = sqs.ReceiveMessage, [{}]
    sqs.ReceiveMessage = lambda **request: replies.pop() if replies else receive(**request)
    sqs.redrive("drain", NAME)
    assert (replies, sqs.bodies()) == ([], [])


def test_at_the_limit_of_messages_in_flight_the_report_names_the_way_out(capsys):
    display.report(DrainCounts(unseen=11), 120_000, interrupted=False, as_json=False)
    assert "--park-to FILE" in capsys.readouterr().err


def test_peek_reads_the_live_rule(sqs):
    sqs.put(throttled(2))
    sqs.enabled = False
    (row,) = json.loads(sqs.redrive("peek", NAME, "--json").stdout)["incidents"]
    assert (row["drain"], row["reason"]) == ("leave", "the rule is disabled")


@pytest.mark.parametrize(
    ("limits", "sent"), [({"fulfilment": "4d"}, 3), ({"fulfilment": "4d", "new": "1h"}, 0)]
)
def test_a_redirected_drain_previews_and_acts_by_one_age_limit(sqs, tmp_path, limits, sent):
    sections = (f'[[target]]\nmatch = "{name}"\nmax_age = "{age}"\n' for name, age in limits.items())
    (tmp_path / "redrive.toml").write_text("".join(sections))
    sqs.put([dead_letter(body=event(at=time.time() - 2 * 86400)) for _ in range(3)])
    result = sqs.redrive("drain", NAME, "--yes", "--to", arn("sqs", "new"))
    assert (" send " in result.stderr, len(sqs.bodies(arn("sqs", "new")))) == (bool(sent), sent)
