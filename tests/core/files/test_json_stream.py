"""A file that is read in many small parts gives what it gives when it is read whole."""

import json
from io import BytesIO

import pytest

from redrive.core.errors import InputError
from redrive.core.files import json_stream, text_window

RECORDS = [{"Body": f"Zürich \U0001f600 {n} " + "x" * (n * 37 % 400), "MessageId": str(n)} for n in range(60)]
LINES = [json.dumps(each, ensure_ascii=False) for each in RECORDS]
FORMS = {
    "lines": "\r\n".join(LINES),
    "array on one line": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "replies": "".join(json.dumps({"Messages": RECORDS[n : n + 20]}, indent=4) for n in (0, 20, 40)),
    "reply with more after its list": json.dumps(
        {"Messages": RECORDS, "ResponseMetadata": {"a": [1]}, "n": 5}
    ),
    "reply with more before its list": json.dumps({"ResponseMetadata": {}, "Messages": RECORDS}),
    "PowerShell's array": json.dumps({"value": RECORDS, "Count": 60}, indent=4),
    "array of replies": json.dumps([{"Messages": RECORDS[:30]}, {}, {"Records": RECORDS[30:]}]),
}


def read(data):
    return list(json_stream.records(BytesIO(data), "saved.json"))


@pytest.fixture(params=[101, 128, 1000])
def small_parts(request, monkeypatch):
    monkeypatch.setattr(text_window, "CHUNK", request.param * 2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_its_records(small_parts, form, encoding):
    found = read(FORMS[form].encode(encoding))
    assert [(each.record, each.problem) for each in found] == [(record, "") for record in RECORDS]


def test_bad_lines_are_reported_by_number_and_the_rest_are_read(small_parts):
    lines = [*LINES[:10], LINES[10][:-9], *LINES[11:30], "oops " * 900, "", *LINES[30:], '{"Body": ']
    found = read("\n".join(lines).encode())
    assert [each.line for each in found if each.problem] == [11, 31, 63]
    assert [each.text for each in found if not each.problem] == LINES[:10] + LINES[11:]


@pytest.mark.parametrize("text", [json.dumps(RECORDS)[:-1], json.dumps({"Messages": RECORDS})[:-1]])
def test_a_long_list_that_is_cut_short_is_a_problem(small_parts, text):
    assert [bool(each.problem) for each in read(text.encode())] == [False] * 60 + [True]


def test_a_long_list_is_never_held_whole(monkeypatch):
    monkeypatch.setattr(text_window, "CHUNK", 1000)
    monkeypatch.setattr(text_window, "LARGEST", 2000)
    assert len(read(json.dumps({"Messages": RECORDS}).encode())) == 60
    with pytest.raises(InputError, match="line 2: one value is over"):
        read(b"\n" + json.dumps({"Body": "x" * 9000}).encode())


def test_a_byte_that_is_not_text_is_named_by_its_place_in_the_file(small_parts):
    with pytest.raises(InputError, match=r"not Unicode text \(byte 5,000\)"):
        read(b" " * 5000 + b"\xff")
