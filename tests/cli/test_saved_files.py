"""Files as other tools and people leave them give the same letters, or a refusal with its remedy."""

import json
import re
from io import BytesIO
from types import SimpleNamespace

import pytest

from redrive.core.config import load
from redrive.core.errors import InputError
from redrive.core.files import exports, json_stream, sqs_message
from redrive.core.jobs.repairs import Repair
from redrive.core.letters.message import Message
from redrive.core.util import exact_json, units
from redrive.flows.jobs.importing import Import
from tests.support.messages import DLQ, QUEUE, dead_letter, lambda_record, letter_of, message

AT = 1_801_364_400  # 2027-01-31T03:00:00Z
STALE = dead_letter(exhausted="MaximumEventAgeInSeconds", SentTimestamp=f"{AT}000")
WIRE = STALE.to_wire()
SEND = {"target": QUEUE, "payload": "Zürich"}


def imported(*lines, encoding="utf-8"):
    text = "\r\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines)
    found = Import(BytesIO(), AT + 999, DLQ, None)
    found.read(json_stream.records(BytesIO(text.encode(encoding)), "saved.json"))
    uploaded = (line for pages in found.pages().values() for page in pages for line in page.split(b"\n"))
    letters = {letter.id: letter for letter in map(exports.load, map(json.loads, uploaded))}
    return SimpleNamespace(letters=letters, problems=found.first_problems)


def bodies(found):
    return [letter.content.message.body for letter in found.letters.values()]


def rekeyed(value, spell):
    return {spell(k): rekeyed(v, spell) for k, v in value.items()} if isinstance(value, dict) else value


def revalued(spell, *names):
    changed = {name: {"StringValue": spell(STALE.get(name))} for name in names}
    return WIRE | {"MessageAttributes": WIRE["MessageAttributes"] | changed}


RESPELT = {
    "lower case": rekeyed(WIRE, str.lower),
    "upper case": rekeyed(WIRE, str.upper),
    "snake case": rekeyed(WIRE, lambda key: re.sub("(?<=[a-z])(?=[A-Z])", "_", key).lower()),
    "spaces around keys": rekeyed(WIRE, " {} ".format),
    "values in lower case": revalued(str.lower, "ERROR_CODE", "EXHAUSTED_RETRY_CONDITION"),
    "spaces around values": revalued(" {}\t".format, *STALE.attributes.keys() - {"ERROR_MESSAGE"}),
    "time as a number": WIRE | {"Attributes": {"SentTimestamp": AT * 1000.0}},
    "time in seconds": WIRE | {"Attributes": {"SentTimestamp": AT, "MessageGroupId": None}},
    "time as a date": WIRE | {"Attributes": {"SentTimestamp": "2027-01-31 03:00:00 UTC"}},
    "Windows PowerShell's array": {"value": [WIRE], "Count": 1},
    "--query with lists in lists": [[WIRE], None],
}


@pytest.mark.parametrize("record", RESPELT.values(), ids=RESPELT)
def test_a_respelt_message_is_the_same_message(record):
    (letter,) = imported(record, encoding="utf-16").letters.values()
    assert letter.content.message == STALE


def test_a_senders_own_attributes_are_not_respelt():
    own = {"rule_arn": " a ", "target_arn": "b", "error_code": "timeout"}
    moved = message("hi", own, DeadLetterQueueSourceArn=QUEUE)
    assert sqs_message.message(lambda_record(moved)) == moved


def test_an_export_with_lowered_keys_keeps_its_past():
    letter = letter_of(STALE).moved("delivered", "sent", AT)
    record = {key.lower(): value for key, value in exports.dump(letter).items()}
    assert imported(record).letters[letter.id].state == "delivered"


@pytest.mark.parametrize(
    ("record", "says"),
    [
        (WIRE | {"MessageAttributes": "@{RULE_ARN=; TARGET_ARN=}"}, "-Depth 10"),
        (WIRE | {"MessageAttributes": {"RULE_ARN": "Amazon.SQS.Model.MessageAttributeValue"}}, "-Depth 10"),
        (WIRE | {"MessageAttributes": [WIRE["MessageAttributes"]]}, "with no --query"),
        (WIRE | {"MessageAttributes": {"RULE_ARN": {"Value": "x"}}}, "RULE_ARN has no StringValue"),
        ({"Body": "hi", "Attributes": WIRE["MessageAttributes"]}, "Name them MessageAttributes"),
        ([STALE.body], "with no --query"),
        (exports.dump(letter_of(STALE)) | {"Body": {"parsed": 1}}, "Body is not a string"),
        (SEND | {"time": "01/02/2027"}, "year first"),
        (f'{{"payload": {"[" * 501}{"]" * 501}}}', "the limit is 500 levels"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_record_that_has_lost_something_is_refused_by_its_line(record, says):
    found = imported(SEND, "", record)
    ((line, problem),) = found.problems
    assert (line, bodies(found)) == (3, ["Zürich"])
    assert says in str(problem)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (",".join(f'"{name}"' for name in exports.COLUMNS), "a CSV export"),
        (";".join(exports.COLUMNS), "a CSV export"),
        (f"MESSAGES\t{STALE.body}\tmd5", "text output"),
        ("Messages:\n- Body: hi", "YAML"),
        ("---------------\n|  ReceiveMessage  |", "table output"),
        ("\nAttributes             : {}", "ConvertTo-Json"),
        ("{oops\n" * json_stream.MAX_BREAKS + "{oops", "more than 100 places"),
    ],
    ids=lambda value: value[:12],
)
def test_a_file_of_another_form_is_named_and_refused_whole(text, says):
    with pytest.raises(InputError, match=says):
        imported(text, SEND, encoding="utf-8-sig")


@pytest.mark.parametrize(
    "time",
    [
        {"time": "2027-01-31 03:00:00,000"},
        {"time": " 2027/1/31 3:00 UTC"},
        {"Time": "2027-01-31t04:00:00+0100"},
        {"time": f"/Date({AT}000)/"},
        {"time": AT + 0.0},
        {"timestamp": AT * 1000},
    ],
    ids=str,
)
def test_a_failed_send_keeps_its_time_however_it_was_logged(time):
    assert [letter.since for letter in imported(SEND | time).letters.values()] == [AT]


def test_no_failed_send_is_dropped_in_silence():
    sends = [{"id": "", "payload": "a"}, {"id": "", "payload": "b"}, {"payload": "c", "records": []}]
    sends += [{"id": 7, "payload": "d"}, {"id": "7", "payload": "e"}]
    indented = f"  {json.dumps(SEND)} "
    found = imported(*(SEND | each for each in sends), "Traceback:", indented)
    assert bodies(found) == ["a", "b", "c", "d", "Zürich"]
    assert [line for line, _ in found.problems] == [5, 6]


def test_payloads_in_an_array_keep_their_bytes():
    payloads = ['{"total": 19.90}', "[ 1e3 ]"]
    sends = ",\n".join(f'{{"target": "{QUEUE}", "payload": {payload}}}' for payload in payloads)
    assert bodies(imported(f"[\n{sends}\n]")) == payloads


def test_a_body_nested_past_any_limit_is_parked_whole():
    body = "[" * 10_000 + "]" * 10_000
    letter = letter_of(Message.from_wire(dead_letter(body=body).to_wire()))
    assert (letter.state, letter.reason) == ("parked", "the body is nested more than 500 deep")
    assert letter.content.message.body == body


@pytest.mark.parametrize(
    ("text", "seconds"), [("1 hour and 30 minutes", 5400), (".5h", 1800), ("2 WKS", 1_209_600)]
)
def test_durations_as_people_say_them(text, seconds):
    assert units.seconds(text) == seconds


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('[[policy]]\naction = "park"\nerror_code = "TIMEOUT, THROTTLING"', "each code by itself"),
        (f"name = {'9' * 5000}", "not valid TOML"),
        (f"{'a.' * exact_json.MAX_DEPTH}a = 1", "nested more than 500 deep"),
    ],
    ids=["codes in one string", "long number", "deep key"],
)
def test_settings_that_could_never_work_are_refused(text, says):
    with pytest.raises(InputError, match=says):
        load.parse(text.encode())


def test_a_patch_of_one_operation_needs_no_list():
    assert Repair.of_patch('{"op": "add", "path": "/a", "value": 1.50}\r\n').apply("{}") == '{"a":1.50}'


def test_a_patch_that_lacks_a_value_is_refused_before_any_payload_is_blamed():
    with pytest.raises(ValueError, match='"replace" needs "value"'):
        Repair.of_patch('[{"op": "replace", "path": "/a", "Value": 1}]')
