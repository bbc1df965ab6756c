import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from redrive.core.delivery.request import Unsendable
from redrive.core.jobs.repairs import Repair, diff
from redrive.core.util.json_text import indented

SPACE = st.sampled_from(["", "", " ", "\n  ", "\r\n\t"])
NUMBERS = "0.00000001 -0 0.00000000 1E+2 19.90 1e9999999999999999999".split()
STRINGS = r'"" "Z\u00fcrich" "Zürich" "\/" "\ud800" "\"],:{" "\\"'.split()
SCALARS = st.sampled_from([*NUMBERS, *STRINGS, "9" * 5000, '"a \u2028"', "true", "null"])
KEYS = st.sampled_from(['"k"', '"k"', r'"\u006b"', '""', '"a/b"'])


def spaced(values):
    return st.tuples(SPACE, values, SPACE).map("".join)


def members(values):
    return st.tuples(spaced(KEYS), spaced(values)).map(":".join)


def containers(values):
    return st.one_of(
        st.lists(spaced(values), max_size=3).map(lambda each: f"[{','.join(each) or ' '}]"),
        st.lists(members(values), max_size=3).map(lambda each: f"{{{','.join(each)}}}"),
    )


VALUES = st.recursive(SCALARS, containers, max_leaves=6)


@st.composite
def payloads(draw):
    """A payload with HERE in place of one value, and that value's path."""
    text, path = '"HERE"', ""
    for is_object in draw(st.lists(st.booleans(), min_size=1, max_size=3)):
        others = draw(st.lists(members(VALUES) if is_object else spaced(VALUES), max_size=3))
        position, text = draw(st.integers(0, len(others))), draw(spaced(st.just(text)))
        others.insert(position, f'"field"{draw(SPACE)}:{text}' if is_object else text)
        text = ("{%s}" if is_object else "[%s]") % ",".join(others)
        path = f"/{'field' if is_object else position}{path}"
    return draw(spaced(st.just(text))), path


def patched(payload, *operations):
    return Repair.of_patch(json.dumps(operations)).apply(payload)


@settings(deadline=None)
@given(payloads(), VALUES, SCALARS)
def test_an_empty_or_one_field_repair_leaves_every_other_token_as_it_was(payload_and_path, value, scalar):
    payload, path = payload_and_path
    assert Repair(patch="[]").apply(payload) == payload
    assert patched(payload, {"op": "test", "path": path, "value": "HERE"}) == payload
    with pytest.raises(ValueError, match="not changed"):
        Repair.of_edit(payload, indented(payload).replace("\n", "\r\n") + "\r\n")

    repair = Repair.of_patch(f'[{{"op": "replace", "path": "{path}", "value": {value}}}]')
    assert repair.apply(payload) == payload.replace('"HERE"', value.replace("\r\n", "\n"))
    edited = Repair.of_edit(payload, indented(payload).replace('"HERE"', scalar)).apply(payload)
    assert edited == payload.replace('"HERE"', scalar)
    removed, added = (line for line in diff(payload, edited) if line[0] in "+-")
    assert added[1:] == removed[1:].replace('"HERE"', scalar)


@pytest.mark.parametrize(
    ("operation", "result"),
    [
        ({"op": "add", "path": "/c~1~0", "value": 1}, '{ "a": [1.0, -0], "b": {}, "c/~": 1 }'),
        ({"op": "add", "path": "/b", "value": 1}, '{ "a": [1.0, -0], "b": 1 }'),
        ({"op": "add", "path": "/b/é", "value": 1}, '{ "a": [1.0, -0], "b": {"é":1} }'),
        ({"op": "add", "path": "/a/0", "value": 7}, '{ "a": [7, 1.0, -0], "b": {} }'),
        ({"op": "add", "path": "/a/2", "value": 7}, '{ "a": [1.0, -0, 7], "b": {} }'),
        ({"op": "add", "path": "/a/-", "value": 7}, '{ "a": [1.0, -0, 7], "b": {} }'),
        ({"op": "add", "path": "", "value": 7}, "7"),
        ({"op": "remove", "path": "/a/0"}, '{ "a": [-0], "b": {} }'),
        ({"op": "remove", "path": "/b"}, '{ "a": [1.0, -0] }'),
        ({"op": "move", "from": "/a/0", "path": "/b/x"}, '{ "a": [-0], "b": {"x":1.0} }'),
        ({"op": "move", "from": "/a", "path": "/a"}, '{ "a": [1.0, -0], "b": {} }'),
        ({"op": "copy", "from": "/a", "path": "/b"}, '{ "a": [1.0, -0], "b": [1.0, -0] }'),
        ({"op": "test", "path": "/a", "value": [1, 0]}, '{ "a": [1.0, -0], "b": {} }'),
    ],
)
def test_each_operation(operation, result):
    assert patched('{ "a": [1.0, -0], "b": {} }', operation) == result


@pytest.mark.parametrize(
    ("payload", "operation", "says"),
    [
        ('{"k":1,"k":2}', {"op": "add", "path": "/k", "value": 3}, "repeats"),
        ("[1]", {"op": "test", "path": "/0", "value": True}, "does not hold"),
        ("[1e9999999999999999999]", {"op": "test", "path": "/0", "value": 1}, "does not hold"),
        ("[1]", {"op": "add", "path": "/2", "value": 1}, "lacks"),
        ("[1]", {"op": "remove", "path": "/-"}, "lacks"),
        ('["text"]', {"op": "add", "path": "/0/0", "value": 1}, "lacks"),
        ("[INFO] up", {"op": "remove", "path": "/0"}, "not JSON"),
        pytest.param("[" * 100_000, {"op": "remove", "path": "/0"}, "not JSON", id="deep"),
    ],
)
def test_a_patch_that_does_not_fit_says_why(payload, operation, says):
    with pytest.raises(Unsendable, match=says):
        patched(payload, operation)


def test_a_patch_cannot_fill_dispatchs_memory():
    with pytest.raises(Unsendable, match="larger than any target takes"):
        patched("[1]", *[{"op": "copy", "from": "", "path": "/-"}] * 60)


@pytest.mark.parametrize(
    ("original", "edited", "sent"),
    [
        ("  a\r\nb\r\n", "  a\nB\n", "  a\r\nB\r\n"),
        ("a\nb\r\nc\rd", "new\r\na\r\nb\r\nc\r\nD\r\n", "new\na\nb\r\nc\rD"),
        ("\na\n\n", "\r\nA\r\n\r\n", "\nA\n\n"),
        ("\ufeffa", "A\n", "\ufeffA"),
        ("[INFO] up\n", "[WARN] up", "[WARN] up\n"),
        ("12", "1 2\n", "1 2"),
        ('{"a": [ 1 ], "b": 2}\n', '{"b":2,"a":[1],\n"c": [ 1.50 ]}', '{"b": 2, "a": [ 1 ], "c": [1.50]}\n'),
        ('[{"a": 1}, {"b" :2}]', '[{"b": 2}]', '[{"b" :2}]'),
    ],
)
def test_an_edit_keeps_what_an_editor_would_change_unasked(original, edited, sent):
    assert Repair.of_edit(original, edited).apply(original) == sent


def test_a_diff_is_whole_and_shows_how_each_value_is_spelt():
    before, after = json.dumps([0.5] * 100), json.dumps([0.5] * 100).replace("0.5", "0.50")
    assert sum(line.startswith("+  0.50") for line in diff(before, after)) == 100
    assert diff('{"k":1,"k":2}', '{"k":2}')[2] == '-  "k": 1,'
    assert diff("[1]", "[ 1]")[1:] == ["-[1]", "+[ 1]"]
