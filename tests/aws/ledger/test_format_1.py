"""What release 0.1.0 stored and exported. Never regenerate format_1/: users' ledgers will not be."""

import base64
import io
import json
import math
from pathlib import Path

import pytest

from redrive.aws.ledger import schema
from redrive.aws.ledger.records import RECORD_TYPES, dump_record
from redrive.core.delivery.lane import Lane
from redrive.core.files import exports, json_stream
from redrive.core.incidents.activity import IncidentActivity
from redrive.core.incidents.alert_state import AlertState
from redrive.core.jobs.controls import Mute, Pause
from redrive.core.jobs.records import Job, JobProgress, LaneJob, SelectionPage
from redrive.core.letters.change import DedupeRecord
from redrive.core.letters.ids import digest
from tests.support.account import BUCKET, NAMES
from tests.support.json_values import holds
from tests.support.messages import DLQ, QUEUE, denial, event

FOLDER = Path(__file__).with_name("format_1")
WRITTEN_AT = 1_801_364_400


def lines(name):
    return [json.loads(line) for line in (FOLDER / f"{name}.jsonl").read_bytes().splitlines()]


def exported():
    records = lines("export")
    for record in records:
        del record["Redrive"]["format"]  # A later release writes its own.
    return records


def with_unlimited_rates(record):
    """That release wrote an unlimited rate as Infinity, which is not JSON, and is now left out."""
    paces = {name: {"rate": math.inf} | record[name] for name in ("pace", "fallback_pace") if name in record}
    return {"limit": math.inf} | record | paces


@pytest.fixture
def old(account):
    account.clock.move_to(WRITTEN_AT + 300)
    for table in schema.TABLES:
        for item in lines(table):
            if "content" in item:
                item["content"]["B"] = base64.b64decode(item["content"]["B"])
            account.db.put_item(TableName=NAMES.table(table), Item=item)
    key = f"letters/{digest(DLQ, 'large')}/833be78d3da47a64"
    account.s3.put_object(Bucket=BUCKET, Key=key, Body=(FOLDER / "payload.zlib").read_bytes())
    return account


def test_its_letters_are_found_and_open_whole(old):
    letters = {letter.id: letter for letter in old.letters()}
    assert holds(
        {key: exports.dump(letter) for key, letter in letters.items()},
        {each["Redrive"]["id"]: each for each in exported()},
    )
    held = letters[digest(DLQ, "held")].content.parse()
    assert (held.payload, held.failure.text) == (event(id="held", at=WRITTEN_AT), denial())
    assert len(letters[digest(DLQ, "large")].content.message.body.encode()) == 9184


def test_its_books_and_marks_open(old):
    assert old.totals() == {"held": 1, "parked": 1, "delivered": 2, "discarded": 1}
    assert sum(old.ledger.retained(WRITTEN_AT).values()) == 2
    key = "83c275a849c38724bb636ec9d18fbb3e"
    assert old.ledger.dedupe_records([key]) == {key: DedupeRecord(digest(DLQ, "sent"), WRITTEN_AT)}


def test_its_records_of_every_kind_open_whole(old):
    kinds = (Lane, IncidentActivity, AlertState, JobProgress, Job, SelectionPage, LaneJob, Pause, Mute)
    found = {
        (RECORD_TYPES[kind].partition, each.id): with_unlimited_rates(json.loads(dump_record(each)))
        for kind in kinds
        for each in old.ledger.read(kind)
    }
    stored = {
        (item["pk"]["S"], item["sk"]["S"]): json.loads(item["record"]["S"])
        | {"revision": int(item["revision"]["N"])}
        for item in lines("books") + lines("orders")
        if "record" in item
    }
    assert {folder for folder, _ in stored} == {RECORD_TYPES[kind].partition for kind in kinds}
    assert holds(found, stored)


def test_a_job_that_it_left_is_finished_and_its_held_letter_can_be_sent(old):
    old.records("resume", "--yes")
    old.records("retry", "--state", "held", "--yes", "--no-wait")
    old.wait(1)
    assert old.totals() == {"delivered": 3, "discarded": 2}
    assert old.bodies(QUEUE) == [event(id="held", at=WRITTEN_AT)]


def test_its_export_opens_whole():
    records = [
        found.record
        for found in json_stream.records(io.BytesIO((FOLDER / "export.jsonl").read_bytes()), "export")
    ]
    assert holds([exports.dump(exports.load(record)) for record in records], exported())
