"""What an older reader does with a later release's items, and a later reader with an older one's."""

import dataclasses
import json
import math
import zlib

import pytest

from redrive.aws.ledger import items
from redrive.aws.ledger.records import PACE, RECORD_TYPES, dump_record, load_record
from redrive.core.config.schema import Config
from redrive.core.delivery.lane import Lane
from redrive.core.delivery.pacing import PacerState
from redrive.core.errors import RedriveError
from redrive.core.files import exports
from redrive.core.jobs.records import Job, LaneJob
from redrive.core.letters.enums import State
from redrive.core.letters.failure import Failure
from redrive.core.letters.letter import Letter
from redrive.core.policy.arrival import arrive
from redrive.core.record import Record
from tests.support.messages import DLQ, QUEUE, dead_letter


@pytest.fixture
def letter():
    return arrive(dead_letter(), Config(), 1_800_000_000)[0]


def test_every_type_of_record_has_a_stored_form():
    assert set(RECORD_TYPES) == set(Record.__subclasses__())


@pytest.mark.parametrize(
    ("record_class", "stored_form"),
    [(PacerState, PACE), *((each, record_type.format) for each, record_type in RECORD_TYPES.items())],
)
def test_every_field_of_a_record_is_stored(record_class, stored_form):
    declared = {field.name for field in dataclasses.fields(record_class)} - {"unknown_fields"}
    assert {field.attribute for field in stored_form.fields} == declared


def test_every_field_of_a_letter_is_stored():
    stored_apart = {"id", "revision", "content", "unknown_fields"}
    assert {field.attribute for field in items.STATUS.fields} == set(Letter._fields) - stored_apart


def test_a_letter_keeps_a_later_releases_fields_through_a_change(letter):
    about, _, body = zlib.decompress(items.dump_content(letter.content)).partition(b"\n")
    content = json.dumps(json.loads(about) | {"trace": "t-1"}).encode() + b"\n" + body
    item = (
        items.letter_key(letter.id) | items.dump_status(letter) | {"content": {"B": zlib.compress(content)}}
    )
    item["status"] = {"S": json.dumps(json.loads(item["status"]["S"]) | {"team": ["payments"]})}

    failure = Failure(letter.cause, "HTTP 400", text="bad")
    changed = items.load_letter(item).refused(State.PARKED, failure, "no", 1_800_000_001)

    assert json.loads(items.dump_status(changed)["status"]["S"])["team"] == ["payments"]
    about = json.loads(zlib.decompress(items.dump_content(changed.content)).partition(b"\n")[0])
    assert about["trace"] == "t-1"
    assert about["error"] == "bad"


@pytest.mark.parametrize("record_class", RECORD_TYPES)
def test_a_record_defaults_what_is_absent_and_keeps_what_it_does_not_know(record_class):
    record = load_record(record_class, '{"id": "x", "later": {"a": 1}}', 7)
    assert (record.id, record.revision) == ("x", 7)
    assert json.loads(dump_record(record))["later"] == {"a": 1}


def test_a_pace_keeps_what_it_does_not_know():
    lane = load_record(Lane, '{"id": "x", "pace": {"step": 2, "later": true}}', 1)
    assert lane.pace.backoff_step == 2
    assert json.loads(dump_record(lane))["pace"]["later"] is True


def test_an_unlimited_rate_is_stored_as_valid_json():
    text = dump_record(Lane("x", rate_limit=math.inf))
    json.loads(text, parse_constant=pytest.fail)
    assert load_record(Lane, text, 0) == Lane("x", rate_limit=math.inf)


def test_a_job_with_a_later_releases_verb_is_listed_and_left_alone(account):
    job = load_record(Job, '{"id": "j-1", "verb": "teleport", "lanes": {"a": 1}}', 0)
    account.ledger.write(job)
    account.ledger.write(LaneJob("a#j-1", DLQ, QUEUE))
    account.dispatch("a")
    (listed,) = account.records("list", "--jobs")
    assert listed["verb"] == "teleport"
    assert listed["status"] == "running"


def test_a_letter_in_a_state_that_only_a_later_release_knows_asks_for_an_upgrade(letter):
    item = items.letter_key(letter.id) | items.dump_status(letter._replace(state="lost"))
    with pytest.raises(RedriveError, match=r"holds a state that this Redrive does not know .* Upgrade it"):
        items.load_letter(item)


def test_an_export_opens_with_fields_added_or_left_out(letter):
    record = exports.dump(letter)
    record["Redrive"]["later"] = 1
    for optional in ("attempts", "twin", "erased", "owner", "patched", "error"):
        del record["Redrive"][optional]
    assert exports.load(record) == letter
