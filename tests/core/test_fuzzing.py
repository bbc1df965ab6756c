"""Whatever a message or file holds, it is read or refused, and its text stays out of what is shown."""

import json
import tomllib
from contextlib import suppress
from io import BytesIO

import pytest
import tomlkit
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from redrive.aws.ledger import items
from redrive.core import origins
from redrive.core.config import load, schema
from redrive.core.deployment.names import Names
from redrive.core.errors import InputError
from redrive.core.files import exports, json_stream
from redrive.core.incidents import alert_state
from redrive.core.incidents.alert_state import AlertCondition, AlertType
from redrive.core.incidents.incident import counter_additions
from redrive.core.letters.change import Change
from redrive.core.letters.message import Message
from redrive.core.policy.arrival import arrive
from redrive.core.util import exact_json
from redrive.flows.jobs.importing import Import
from redrive.presentation import alert_text, manual_steps
from redrive.presentation.diagnosis import Evidence, diagnose
from tests.core.origins.test_origins import CASES, SUBSCRIPTION
from tests.support.messages import DESTINATION, DLQ, FUNCTION, QUEUE, dead_letter, denial, letter_of, suffix

NOW = 1_801_364_400.0
# With its digits it cannot pass for an error's name, which is the one part of a text that may be shown.
MARKER = "card4111"

LETTERS = [case[0] for case in CASES.values()] + [
    dead_letter("NO_PERMISSIONS", denial()),
    dead_letter("NO_RESOURCE", f"Gone. {suffix('AmazonSQS', 400, 'NonExistentQueue')}"),
    dead_letter("UNKNOWN", "ApiDestination returned HTTP status 503 with payload: no", target=DESTINATION),
]
SETTINGS = b"""name = "prod"
retain = "30d"
alerts = { email = ["oncall@example.com"], alert_after = "10m" }
residency = { allowed_regions = ["us-east-1"] }
policy = [{ error_code = "TIMEOUT", where = "detail.total > `1`", action = "park" }]
target = [{ match = "*", rate = 20, dedupe_key = "id", retry = { max_attempts = 5 } }]
rule = [{ name = "a", pattern = { source = ["shop"] }, target = [{ arn = "%s", input_path = "$.a" }] }]
queue = [{ arn = "%s", targets = ["%s"], mode = "auto" }]
""" % (QUEUE.encode(), DLQ.encode(), QUEUE.encode())

texts = st.text(max_size=12) | st.sampled_from(
    [
        *("", " ", "\ud800", "\x00", "\n", "-1", "200", "٣", "9" * 13, "9" * 5000, "true", MARKER),
        *(
            "0001-01-01T00:00+23:59",
            "9999-12-31",
            "2249-12-31T23:59:59Z",
            "arn:aws:events:::rule/",
            "arn:aws:sqs:::",
        ),
        *("arn:aws:scheduler:::x", QUEUE, FUNCTION, SUBSCRIPTION, DESTINATION, denial(), denial("\x1b[2J")),
    ]
)
values = st.recursive(
    texts | st.none() | st.booleans() | st.integers() | st.floats() | st.just(10**400),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=3,
)


def fuzz(examples):
    chosen = settings(
        max_examples=examples, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    return lambda test: seed(1)(chosen(test))


def places(value):
    """Every container within a value, with each of its keys."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


@st.composite
def mutated(draw, originals):
    record = json.loads(json.dumps(draw(st.sampled_from(originals))))
    body = exact_json.parse_or_none(record.get("Body", ""))
    inside = isinstance(body, dict) and body and draw(st.booleans())
    for _ in range(draw(st.integers(1, 3))):
        if found := list(places(body if inside else record)):
            container, key = found[draw(st.integers(0, len(found) - 1))]
            if draw(st.integers(0, 4)):
                container[key] = draw(texts | values)
            else:
                del container[key]
    return record | {"Body": json.dumps(body)} if inside else record


@st.composite
def spliced(draw, original):
    start = draw(st.integers(0, len(original)))
    return original[:start] + draw(st.binary(max_size=3)) + original[start + draw(st.integers(0, 9)) :]


def shown(message, owner=""):
    """Take a message through all that reads it. Returns the texts that may go into logs and alerts."""
    parsed = origins.parse(message, owner)  # Not through Content.read, which would hide an exception.
    manual_steps.steps_for(parsed)
    letter, _ = arrive(message, schema.Config(), NOW)
    item = items.letter_key(letter.id) | items.dump_status(letter)
    assert items.load_letter(item | {"content": {"B": items.dump_content(letter.content)}}) == letter
    exported = json.dumps(exports.dump(letter))
    assert json.dumps(exports.dump(exports.load(json.loads(exported)))) == exported
    (incident,) = counter_additions([Change(None, letter)])
    diagnose(incident, Evidence(parsed, exists=True))
    alert = alert_text.about(
        alert_state.DueAlert(AlertType.OPEN, incident, (AlertCondition.HELD,), NOW), Names()
    )
    return " ".join((parsed.failure.signature, letter.reason, alert.subject, alert.text, alert.chat))


WIRES = [each.to_wire() for each in LETTERS]


@fuzz(700)
@given(mutated(WIRES), st.sampled_from(["", "", FUNCTION, SUBSCRIPTION, QUEUE]))
def test_any_message_is_read_stored_and_explained_without_being_quoted(record, owner):
    assert MARKER not in shown(Message.from_wire(record | {"EventSourceARN": DLQ}), owner)


@pytest.mark.parametrize("wire", WIRES)
def test_no_text_of_a_letter_is_quoted(wire):
    body = exact_json.parse_or_none(wire["Body"])
    for inside, whole in ((False, json.loads(json.dumps(wire))), (True, body)):
        for container, key in list(places(whole)):
            if isinstance(original := container[key], str) and key != "EventSourceARN":
                for container[key] in (MARKER, f"{original} {MARKER}", f"{MARKER} {original}"):
                    record = wire | {"Body": json.dumps(body)} if inside else whole
                    assert MARKER not in shown(Message.from_wire(record))
                container[key] = original


RECORDS = [
    *WIRES[:2],
    exports.dump(letter_of(LETTERS[0])),
    {"target": QUEUE, "payload": {"a": 1}, "error": "Throttling: no", "time": "2027-01-31", "id": "a"},
]


@fuzz(400)
@given(
    mutated(RECORDS).map(lambda record: json.dumps(record).encode()) | spliced(json.dumps(RECORDS).encode())
)
def test_any_file_is_refused_or_gives_letters_that_dispatch_can_take(data):
    found = Import(BytesIO(), NOW, None, lambda target: DLQ)
    with suppress(InputError):
        found.read(json_stream.records(BytesIO(data), "saved.json"))
    lines = [line for pages in found.pages().values() for page in pages for line in page.split(b"\n")]
    assert {exports.load(json.loads(line)).id for line in lines} == {entry.id for entry in found.selection}


@st.composite
def missets(draw):
    document = tomllib.loads(SETTINGS.decode())
    container, key = draw(st.sampled_from(list(places(document))))
    container[key] = draw(values.filter(_fits_toml) | st.dates() | st.times())
    return tomlkit.dumps(document).encode(errors="replace")


def _fits_toml(value):
    return all(container[key] is not None for container, key in places([value]))


@fuzz(400)
@given(missets() | spliced(SETTINGS))
def test_any_settings_are_read_or_refused_by_the_name_of_the_file(data):
    try:
        load.parse(data, "mine.toml").for_target(QUEUE)
    except InputError as error:
        assert str(error).startswith("mine.toml")  # noqa: PT017


def test_the_settings_that_are_mutated_are_valid():
    assert load.parse(SETTINGS).for_target(QUEUE).rate == 20
