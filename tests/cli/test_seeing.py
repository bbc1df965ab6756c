import json
import shlex

import pytest

from tests.support.messages import dead_letter, denial, destination_record, event


@pytest.mark.parametrize(
    ("reply", "trace"),
    [
        ({"stackTrace": ['  File "a.py", line 7\n    pay()\n']}, '  File "a.py", line 7\n    pay()'),
        ({"trace": ["Error: no", "    at pay (a.js:7)"]}, "Error: no\n    at pay (a.js:7)"),
        ({"stackTrace": [{"path": "a.go", "line": 7, "label": "pay"}]}, "a.go:7 pay"),
    ],
)
def test_a_lambda_letter_shows_its_stack_trace_and_the_command_for_its_logs(account, reply, trace):
    record = destination_record(request_id="req-1", errorType="Error", **reply)
    body = record.body.replace('"condition"', '"approximateInvokeCount": 3, "condition"')
    account.triage(type(record)(record.id, record.queue, body))
    letter = account.letters()[0].id
    (shown,) = account.records("show", letter)
    assert (
        shown["invocation"].items()
        >= {"request_id": "req-1", "invoke_count": 3, "stack_trace": trace}.items()
    )
    assert {"--log-group-name=/aws/lambda/charge", '--filter-pattern="req-1"'} < set(
        shlex.split(shown["invocation"]["logs"])
    )
    assert trace in account.redrive("show", letter).stdout


def test_the_payload_alone_is_written_byte_for_byte(account):
    body = '\ufeff{"a":\r\n"\x1b[2J\u00a0"}'
    account.triage(dead_letter("INVALID_PARAMETER", body=body))
    result = account.redrive("show", account.letters()[0].id, "--payload")
    assert (result.stdout_bytes, result.stderr) == (body.encode(), "")
    assert account.redrive("show", account.letters()[0].incident, "--payload").exit_code == 2


def test_a_search_shows_the_text_that_matched(account):
    account.triage(dead_letter("INVALID_PARAMETER", body=event({"note": json.dumps({"to": "Zoë\x1b"})})))
    assert account.records("list", "--contains", "Zoë")[0]["match"].endswith('{"to": "Zoë\x1b"}"}}')
    assert '"to": "Zoë\\u001b"' in account.redrive("list", "--contains", "Zoë").stdout


def test_an_incidents_timeline_has_its_arrivals_alerts_people_and_where_its_letters_went(account):
    account.triage(*(dead_letter("NO_PERMISSIONS", denial()) for _ in range(3)), dead_letter("INVALID_JSON"))
    incident = account.letters(causes=("denied",))[0].incident
    account.wait(1)
    for words in (
        "discard --cause rejected --no-wait",
        f"mute {incident} --for 1m --reason looking",
        f"discard {incident} --limit 1 --no-wait --reason stale",
    ):
        account.records(*words.split(), "--yes")
        account.wait(3)
    account.sqs.delete_queue(QueueUrl="fulfilment")
    account.records("retry", incident, "--reason=mended", "--yes", "--no-wait")
    account.wait(2)

    (shown,) = account.records("show", incident)
    story = [(each["type"], each["reason"]) for each in shown["timeline"]]
    assert story == [
        ("arrived", None),
        ("alert", None),
        ("mute", "looking"),
        ("discard", "stale"),
        ("discarded", None),
        ("retry", "mended"),
        ("alert", None),
    ]
    assert shown["timeline"][0]["text"] == "3 letters arrived"
    ((successor, moved),) = shown["moved_to"].items()
    assert account.records("show", successor)[0]["moved_from"] == {incident: moved} == {incident: 2}
    assert f"{successor} (2 letters)" in account.redrive("show", incident).stdout
    assert [each["verb"] for each in account.records("list", "--jobs", "--incident", incident)] == [
        "retry",
        "discard",
        "mute",
    ]


def test_the_terminal_escapes_only_what_can_deceive_and_as_json_does(account):
    harmless = "a\u00a0b\u3000c \U0001f469\u200d\U0001f4bb"
    payload = f'{{"text": "{harmless} \u202ed a\u200db \U000e0041"}}'
    account.triage(destination_record(payload, errorType="KeyError"))
    heading, shown = account.redrive("show", account.letters()[0].id).stdout.splitlines()[-2:]
    assert shown == f'{{"text": "{harmless} \\u202ed a\\u200db \\udb40\\udc41"}}'
    assert (json.loads(shown), heading) == (json.loads(payload), f"Payload ({len(payload.encode())} bytes)")
