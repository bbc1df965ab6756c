"""A deployment in us-east-1, whose payloads may be stored only in eu-west-1."""

import itertools
import json
import logging
import os
import zlib
from functools import partial
from pathlib import Path

import boto3
import pytest
from botocore.exceptions import EndpointConnectionError

from lambdas import runtime
from redrive.core.config import load
from redrive.core.deployment.names import Names
from redrive.core.jobs.records import Job
from redrive.flows.jobs.start import cancel_job
from redrive.flows.residency import move
from tests.support.account import BUCKET, NAMES, Killed, killed
from tests.support.messages import FIFO, QUEUE, SIBLING, arn, dead_letter, denial, event

MARKER = "Zq7xSecret"
ABROAD = "eu-west-1"
ONLY_ABROAD = f'residency.allowed_regions = ["{ABROAD}", "eu-central-1"]\n'
BUCKETS = {"us-east-1": BUCKET, ABROAD: Names.bucket_elsewhere(BUCKET, ABROAD)}


@pytest.fixture
def account(account):
    s3 = boto3.client("s3", ABROAD)
    s3.create_bucket(Bucket=BUCKETS[ABROAD], CreateBucketConfiguration={"LocationConstraint": ABROAD})
    s3.put_bucket_versioning(Bucket=BUCKETS[ABROAD], VersioningConfiguration={"Status": "Enabled"})
    account.logged = []
    handler = logging.Handler()
    handler.emit = lambda record: account.logged.append(runtime.logger.registered_formatter.format(record))
    runtime.logger.addHandler(handler)
    yield account
    runtime.logger.removeHandler(handler)


def deploy(account, toml):
    account.configure(toml)
    policy = json.dumps(load.parse(toml.encode()).about_residency())
    boto3.client("ssm").put_parameter(
        Name=NAMES.residency_parameter, Value=policy, Type="String", Overwrite=True
    )


def marked(account, region):
    """How many objects, items and log lines of a region hold the marker, compressed or not."""
    s3, bucket = boto3.client("s3", region), BUCKETS[region]
    versions = s3.list_object_versions(Bucket=bucket).get("Versions", ())
    blobs = [
        s3.get_object(Bucket=bucket, Key=v["Key"], VersionId=v["VersionId"])["Body"].read() for v in versions
    ]
    if region != ABROAD:
        items = [
            i
            for t in ("letters", "books", "orders")
            for i in account.db.scan(TableName=NAMES.table(t))["Items"]
        ]
        blobs += [item["content"]["B"] for item in items if "content" in item]
        blobs += [str(each).encode() for each in (*items, *account.logged, *account.alerts())]
    return sum(MARKER.encode() in (zlib.decompress(blob) if blob[:1] == b"x" else blob) for blob in blobs)


def secrets():
    error = f"Value {MARKER} is invalid."
    return [
        dead_letter("INVALID_PARAMETER", error, body=event({"card": MARKER})),
        dead_letter("INVALID_PARAMETER", error, body=event({"card": MARKER, "scan": os.urandom(9000).hex()})),
    ]


def start(account, *arguments):
    return account.records(*arguments, "--yes", "--no-wait")[0]["id"]


def test_the_marker_is_in_no_table_bucket_or_log_of_the_forbidden_region(account, capsys):
    deploy(account, ONLY_ABROAD)
    account.triage(*secrets())
    account.sweep()
    assert (marked(account, "us-east-1"), marked(account, ABROAD)) == (0, 2)

    def quoting(name, request, call):
        if name != "SendMessageBatch":
            return call()
        entries = request["Entries"]
        return {
            "Failed": [{"Id": e["Id"], "Code": "InvalidMessageContents", "Message": MARKER} for e in entries]
        }

    healthy, account.intercept = account.intercept, quoting
    start(account, "retry")
    account.sweep()
    account.intercept = healthy
    assert (marked(account, "us-east-1"), marked(account, ABROAD)) == (0, 4)

    Path("fix.json").write_text(json.dumps([{"op": "add", "path": "/detail/was", "value": MARKER}]))
    start(account, "retry", "--contains", MARKER, "--patch", "fix.json")
    assert (marked(account, "us-east-1"), marked(account, ABROAD)) == (0, 5)
    account.sweep()
    assert [json.loads(body)["detail"]["was"] for body in account.bodies(QUEUE)] == [MARKER] * 2
    assert (marked(account, "us-east-1"), marked(account, ABROAD)) == (0, 6)

    Path("log.jsonl").write_text(json.dumps({"target": QUEUE, "payload": MARKER, "error": MARKER}))
    start(account, "import", "log.jsonl")
    assert marked(account, "us-east-1") == 0
    account.sweep()
    start(account, "erase", "--contains", MARKER)
    account.sweep()
    assert (marked(account, "us-east-1"), marked(account, ABROAD)) == (0, 0)
    assert MARKER not in capsys.readouterr().out


def test_payloads_stay_at_home_if_that_is_allowed_and_a_target_may_narrow_the_list(account):
    narrowed = f'[[target]]\nmatch = "analytics"\nallowed_regions = ["{ABROAD}"]'
    deploy(account, f'residency.allowed_regions = ["{ABROAD}", "us-east-1"]\n{narrowed}')
    account.triage(dead_letter(body=event({"card": MARKER})), dead_letter(body=f'"{MARKER}"', target=SIBLING))
    assert (marked(account, "us-east-1"), marked(account, ABROAD)) == (1, 1)


def test_while_that_bucket_is_unreachable_messages_wait_in_the_dlq(account):
    def unreachable(name, request, call):
        if request.get("Bucket") == BUCKETS[ABROAD]:
            raise EndpointConnectionError(endpoint_url="s3")
        return call()

    deploy(account, ONLY_ABROAD)
    healthy, account.intercept = account.intercept, unreachable
    assert len(account.triage(*secrets())) == 2
    account.intercept = healthy
    assert (account.totals(), marked(account, "us-east-1")) == ({}, 0)


def stocks(account):
    result = account.redrive("residency", "--json")
    rows = json.loads(result.stdout)["regions"]
    return result.exit_code, {
        row["region"]: (row["unfinished"], row["retained"], row["outside"]) for row in rows
    }


def test_a_new_policy_does_not_reach_back_until_the_letters_are_moved(account, capsys):
    account.triage(*(old := secrets()), dead_letter(body=f'"{MARKER}"', target=SIBLING))
    account.sweep()
    deploy(account, ONLY_ABROAD)
    account.triage(new := dead_letter("INVALID_PARAMETER", body=event()))
    assert stocks(account) == (1, {"us-east-1": (2, 1, 3), ABROAD: (1, 0, 0)})
    before = {letter.id: (letter.content, letter.history) for letter in account.letters()}

    job = start(account, "residency", "move")
    account.sweep()
    assert account.records("show", job)[0]["outcomes"] == {"moved": 3}
    assert stocks(account) == (0, {ABROAD: (3, 1, 0)})
    assert (marked(account, "us-east-1"), marked(account, ABROAD)) == (0, 3)
    assert {letter.id: (letter.content, letter.history) for letter in account.letters()} == before

    account.wait(5)
    lines = [
        json.loads(line) for line in capsys.readouterr().out.splitlines() if '"UnfinishedLetters"' in line
    ]
    size = sum(len(each.body.encode()) for each in (*old, new))
    found = [
        lines[-1][name] for name in ("region", "UnfinishedLetters", "UnfinishedBytes", "RetainedLetters")
    ]
    assert found == [ABROAD, [3], [size], [1]]
    assert lines[-1]["OldestUnfinishedAge"][0] >= 60

    account.clock.shift(32 * 86400)
    account.sweep()
    assert (stocks(account)[1], marked(account, ABROAD)) == ({ABROAD: (3, 0, 0)}, 2)


def test_a_crash_at_any_step_of_a_move_loses_nothing_and_forgets_no_copy(account):
    victims = set()
    for at in itertools.count():
        deploy(account, "")
        account.triage(*(messages := secrets()))
        deploy(account, ONLY_ABROAD)
        job = start(account, "residency", "move")
        lane = account.ledger.incidents()[0].lane
        if not (
            victim := killed(
                account, partial(account.dispatch, lane), at, after_effect=True, sparing=("Query",)
            )
        ):
            break
        victims.add(victim)
        assert sorted(each.content.message.body for each in account.letters()) == sorted(
            m.body for m in messages
        )
        account.clock.shift(120)
        account.dispatch(lane)
        assert account.records("show", job)[0]["outcomes"] == {"moved": 2}
        assert (marked(account, "us-east-1"), stocks(account)) == (0, (0, {ABROAD: (2, 0, 0)}))
        account.wipe()
    assert victims >= {"PutObject", "GetObject", "TransactWriteItems", "DeleteObject"}


def test_a_copy_that_reads_back_wrong_is_not_trusted(account):
    def corrupting(name, request, call):
        if name == "PutObject":
            request["Body"] = request["Body"][:-1]
        return call()

    account.triage(*secrets())
    deploy(account, ONLY_ABROAD)
    start(account, "residency", "move")
    healthy, account.intercept = account.intercept, corrupting
    with pytest.raises(Exception, match="differs from what was written"):
        account.sweep()
    account.intercept = healthy
    assert marked(account, "us-east-1") == 2


def test_erasing_finds_the_copy_of_a_move_that_died_and_was_cancelled(account):
    def dying(name, request, call):
        if name == "TransactWriteItems":
            raise Killed
        return call()

    account.triage(*secrets())
    deploy(account, ONLY_ABROAD)
    job = start(account, "residency", "move")
    healthy, account.intercept = account.intercept, dying
    with pytest.raises(Killed):
        account.sweep()
    account.intercept = healthy
    assert marked(account, ABROAD) == 2
    (record,) = (each for each in account.ledger.read(Job) if each.id == job)
    cancel_job(runtime.services(), record, "me")
    start(account, "erase", "--all")
    account.wait(3)
    assert (marked(account, "us-east-1"), marked(account, ABROAD)) == (0, 0)


def test_expiry_takes_both_copies_of_a_move_that_was_cancelled_half_way(account):
    account.triage(*secrets())
    start(account, "discard", "--all")
    account.sweep()
    deploy(account, ONLY_ABROAD)
    account.ledger.commit(move.step(runtime.ledger(), account.letters()))
    assert (marked(account, "us-east-1"), marked(account, ABROAD)) == (1, 2)
    account.clock.shift(32 * 86400)
    account.sweep()
    assert (marked(account, "us-east-1"), marked(account, ABROAD)) == (0, 0)


def test_a_move_keeps_the_old_copy_if_the_new_one_is_gone(account):
    account.triage(secrets()[1])
    deploy(account, ONLY_ABROAD)
    account.ledger.commit(move.step(runtime.ledger(), account.letters()))
    runtime.ledger().purge([each.location for each in account.letters()])
    job = start(account, "residency", "move")
    account.sweep()
    assert (account.records("show", job)[0]["failed"], marked(account, "us-east-1")) == (1, 1)


IN_TRANSIT = 'residency = {allowed_regions = ["us-east-1"], enforce_in_transit = true}\n'
FOREIGN = arn("sqs", "fulfilment", region=ABROAD)


def test_delivery_to_a_forbidden_region_is_held_and_shows_in_status_a_metric_and_an_alert(account, capsys):
    deploy(account, IN_TRANSIT)
    account.add_target(FOREIGN, id="foreign")
    account.triage(*(dead_letter(target=FOREIGN) for _ in range(3)), dead_letter())
    account.wait(2)
    assert (account.totals(), account.count("SendMessageBatch")) == ({"held": 3, "delivered": 1}, 1)
    assert "paused by the residency policy" in account.redrive("status").stdout
    assert '"LanesPausedByResidency":[1.0]' in capsys.readouterr().out
    assert f"failed precondition: residency forbids {ABROAD}" in account.alerts()[0]["Message"]

    job = start(account, "retry")
    account.sweep()
    assert (account.records("show", job)[0]["failed"], account.count("SendMessageBatch")) == (3, 1)


def test_a_redirect_to_a_forbidden_region_is_refused_by_the_command_and_by_dispatch(account):
    deploy(account, IN_TRANSIT)
    account.triage(dead_letter("NO_PERMISSIONS", denial()))
    result = account.redrive("retry", "--to", FOREIGN, "--yes")
    assert result.exit_code == 1
    assert f"Failed precondition: residency forbids {ABROAD}" in result.stderr
    deploy(account, "")
    boto3.client("sqs", region_name=ABROAD).create_queue(QueueName=FOREIGN.rpartition(":")[2])
    start(account, "retry", "--to", FOREIGN)
    deploy(account, IN_TRANSIT)
    account.sweep()
    assert (account.totals(), account.count("SendMessageBatch")) == ({"held": 1}, 0)


def test_a_fifo_target_in_an_excluded_region_is_held_even_if_transit_is_free(account):
    deploy(account, ONLY_ABROAD)
    account.add_fifo()
    account.triage(dead_letter(target=FIFO), dead_letter())
    account.sweep()
    assert account.totals() == {"held": 1, "delivered": 1}
