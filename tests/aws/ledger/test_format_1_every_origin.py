"""A whole ledger that release 0.1.0 wrote, with every origin, state, optional field and type of record.

Never regenerate format_1/every_origin/: users' ledgers will not be.
"""

import base64
import json
import math
from collections import Counter
from pathlib import Path

import boto3
import pytest

from redrive.aws.ledger import items, schema
from redrive.aws.ledger.records import RECORD_TYPES, dump_record, load_record
from redrive.core.delivery.lane import Lane
from redrive.core.delivery.pacing import PacerState, RecentRound
from redrive.core.files import exports
from redrive.core.incidents.alert_state import AlertState, AlertType, SentAlert
from redrive.core.jobs.records import Job
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.enums import Cause, Origin, State
from redrive.core.letters.failure import Failure
from redrive.core.letters.ids import digest
from redrive.core.letters.letter import IndexEntry
from tests.support.account import NAMES
from tests.support.json_values import holds
from tests.support.messages import DLQ, QUEUE

FOLDER = Path(__file__).parent / "format_1/every_origin"
WRITTEN_AT = 1_801_364_585
CLASS_OF_PARTITION = {each.partition: record_class for record_class, each in RECORD_TYPES.items()}


def lines(name):
    return [json.loads(line) for line in (FOLDER / f"{name}.jsonl").read_bytes().splitlines()]


def letter_of(item):
    content = {"content": {"B": base64.b64decode(item["content"]["B"])}} if "content" in item else {}
    return items.load_letter(item | content)


def letter_items():
    return [item for item in lines("letters") if "status" in item]


def record_items():
    return [item for item in lines("books") + lines("orders") if "record" in item]


def record_of(item):
    text = item["record"]["S"]
    return load_record(CLASS_OF_PARTITION[item["pk"]["S"]], text, json.loads(text)["revision"])


def without_infinity(value):
    if isinstance(value, dict):
        return {key: without_infinity(each) for key, each in value.items() if each != math.inf}
    return value


@pytest.fixture
def old(account):
    account.clock.move_to(WRITTEN_AT)
    for table in schema.TABLES:
        for item in lines(table):
            if "content" in item:
                item["content"]["B"] = base64.b64decode(item["content"]["B"])
            account.db.put_item(TableName=NAMES.table(table), Item=item)
    for region, bucket in {(each["region"], each["bucket"]) for each in lines("objects")}:
        if region != account.s3.meta.region_name:
            where = {"LocationConstraint": region}
            boto3.client("s3", region).create_bucket(Bucket=bucket, CreateBucketConfiguration=where)
    for each in lines("objects"):
        body = (FOLDER / each["file"]).read_bytes()
        boto3.client("s3", each["region"]).put_object(Bucket=each["bucket"], Key=each["key"], Body=body)
    return account


def test_the_fixtures_cover_every_origin_state_cause_and_field():
    letters = list(map(letter_of, letter_items()))
    assert {letter.origin for letter in letters} == set(Origin)
    assert {letter.state for letter in letters} == set(State)
    assert {letter.cause for letter in letters} == set(Cause)
    stored_names = {name for item in letter_items() for name in json.loads(item["status"]["S"])}
    assert stored_names >= {"attempts", "crashes", "tried_at", "due", "twin", "job", "place", "left", "turn"}


def test_the_fixtures_cover_every_type_of_record_of_that_release():
    partitions = "lane progress watch notice job page order pause mute".split()
    assert {item["pk"]["S"] for item in record_items()} == set(partitions)
    verbs = {each.verb for each in map(record_of, record_items()) if isinstance(each, Job)}
    assert verbs == set(map(Verb, "retry discard restore erase import move".split()))


def test_each_letter_is_written_back_with_the_bytes_that_it_had():
    for item in letter_items():
        letter = letter_of(item)
        assert not letter.unknown_fields
        assert items.dump_status(letter).items() <= item.items()
        if "content" in item:
            assert items.load_content(items.dump_content(letter.content)) == letter.content


def test_each_record_is_written_back_as_it_was_but_for_infinity():
    for item in record_items():
        record = record_of(item)
        assert record.unknown_fields.keys() <= {"checked_at"}  # No longer used, and so only preserved.
        assert holds(json.loads(dump_record(record)), without_infinity(json.loads(item["record"]["S"])))


def test_each_stored_field_of_a_lane_lands_in_its_own_attribute():
    lane = next(each for each in map(record_of, record_items()) if isinstance(each, Lane) and each.in_flight)
    waiting = digest(DLQ, "rule-waiting")
    assert lane.lease_owner == "00c0ffee00c0ffee"
    assert lane.lease_until == 1801364629.25
    assert lane.rate_limit == 20
    assert lane.auto_delivered_at == 1801364542.75
    assert lane.sampled_up_to == IndexEntry(
        since=1801364400, sent=1801364400, id=waiting, size=220, region=""
    )
    assert lane.refusal == Failure(Cause.DENIED, "AccessDenied")
    assert lane.pace == PacerState(
        rate=7.5,
        gain=0.02,
        backoff_step=3,
        immediate_retries_used=1,
        rejections=12,
        next_at=1801364588.5,
        failing_since=1801364553.5,
        succeeded_at=1801364543.5,
        recent=[RecentRound(ended_at=1801364582.5, sent=9, accepted=2)],
    )


def test_each_stored_field_of_an_alert_state_lands_in_its_own_attribute():
    (state,) = (each for each in map(record_of, record_items()) if isinstance(each, AlertState))
    assert state.phase is AlertType.ESCALATING
    assert (state.unfinished, state.received) == (10, 11)
    assert (state.sent_at, state.mended_sent_at) == (1801364460.291681, 1801364578.5)
    assert state.timeline[1] == SentAlert(at=1801364520.5, type="escalating", unfinished=10)


def test_its_letters_open_whole_and_export_as_that_release_exported_them(old):
    assert old.totals() == {"waiting": 1, "held": 3, "parked": 15, "delivered": 2, "discarded": 5}
    exported = {each["Redrive"]["id"]: each for each in lines("export")}
    assert len(exported) == 24
    assert holds({letter.id: exports.dump(letter) for letter in old.letters()}, exported)
    assert holds([exports.dump(exports.load(each)) for each in lines("export")], lines("export"))


def test_the_patch_the_edit_and_the_import_that_it_left_are_carried_out(old):
    for _ in range(3):
        old.dispatch("fc1bd7e48c78bb0b10a9")
    jobs = ("j-2bbaf823971e", "j-6cb18c4078a0", "j-7e5861825871")
    outcomes = sum((Counter(old.records("show", job)[0]["outcomes"]) for job in jobs), Counter())
    assert outcomes == {"imported": 1, "delivered": 2}
    patched, edited = sorted(old.bodies(QUEUE), reverse=True)
    assert patched.endswith(
        '"note":"Zürich","total":19.90,"detail":{"price":{"amount": 19.90, "sign": "€"}}}'
    )
    assert edited.endswith('"note":"Genève","total":19.90,"detail":{}}')


def test_a_letter_that_retention_is_removing_is_said_to_be_gone(old):
    result = old.redrive("show", digest(DLQ, "rule-gone"))
    assert result.exit_code == 2
    assert "No letter has an id that starts with" in result.stderr
