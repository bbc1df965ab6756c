import json
import os

import pytest
from botocore.exceptions import ClientError, EndpointConnectionError

from redrive.core import origins
from redrive.core.incidents import incident as incident_module
from redrive.core.incidents.incident import MAX_PER_LANE, OVERFLOW
from tests.support.account import BUCKET, NAMES
from tests.support.messages import RULE, SIBLING, dead_letter, denial, message

BAD = {
    "not JSON": (dead_letter(body="{order: 1"), "the body is not JSON"),
    "no attributes": (message('{"order": 1}'), "no attributes of a known origin"),
    "empty": (message(""), "the body is not JSON"),
    "target": (dead_letter(target="arn:aws:sqs"), "TARGET_ARN is not an ARN"),
    "no target": (dead_letter(target=None), "TARGET_ARN is not an ARN"),
    "rule": (dead_letter(rule="placed"), "RULE_ARN is not the ARN of a rule"),
    "no code": (dead_letter(None), "it has no ERROR_CODE"),
    "number": (dead_letter(retries="three"), "RETRY_ATTEMPTS is not a number"),
    "timestamp": (dead_letter(SentTimestamp="-1e9"), "SentTimestamp is not a number"),
    "1 MiB": (dead_letter(body=f'"{os.urandom((1 << 19) - 1).hex()}"'), "the body is too long"),
    "deep": (dead_letter(body="[" * 10_000 + "]" * 10_000), "nested more than 500 deep"),
    "a little deep": (dead_letter(body="[" * 501 + "]" * 501), "nested more than 500 deep"),
}


@pytest.mark.parametrize(("bad", "reason"), BAD.values(), ids=BAD)
def test_bad_input_is_parked_whole_and_does_not_fail_its_batch(account, bad, reason):
    assert account.triage(dead_letter(target=SIBLING), bad) == []
    assert account.totals() == {"waiting": 1, "parked": 1}
    (letter,) = account.letters(states=("parked",))
    assert letter.content.message == bad
    assert reason in letter.reason


def test_a_bug_in_a_parser_parks_the_letter(account, monkeypatch):
    monkeypatch.setattr(origins, "parse", lambda *_: 1 / 0)
    assert account.triage(dead_letter()) == []
    assert "reading it raised ZeroDivisionError" in account.letters(states=("parked",))[0].reason


@pytest.mark.parametrize("operation", ["Query", "TransactWriteItems", "PutObject"])
def test_messages_stay_in_the_dlq_while_the_ledger_is_down(account, operation):
    def outage(name, request, call):
        if name == operation:
            raise EndpointConnectionError(endpoint_url="ledger")
        return call()

    messages = [dead_letter(), dead_letter(body=json.dumps(os.urandom(50_000).hex()))]
    healthy, account.intercept = account.intercept, outage
    assert account.triage(*messages) == [each.id for each in messages]
    account.intercept = healthy
    assert account.totals() == {}
    assert account.triage(*messages) == []
    assert account.totals() == {"waiting": 2}


def test_a_message_that_sqs_brings_again_does_not_reset_its_letter(account):
    first = dead_letter()
    account.triage(first, first)
    account.sweep()
    assert account.triage(first, dead_letter(body=first.body, target=SIBLING)) == []
    assert account.totals() == {"delivered": 1, "waiting": 1}


def test_only_a_large_payload_goes_to_s3(account):
    account.triage(dead_letter(), dead_letter(body=json.dumps(os.urandom(400_000).hex())))
    assert account.s3.list_objects_v2(Bucket=BUCKET)["KeyCount"] == 1


def test_it_nudges_dispatch_for_waiting_letters_and_the_sweep_for_news(account):
    account.triage(dead_letter(), dead_letter())
    for _ in range(2):
        account.triage(dead_letter("NO_PERMISSIONS", denial(), target=SIBLING))
    assert len(account.invocations(NAMES.function("dispatch"))) == 1
    assert account.invocations(NAMES.function("sweep")) == ['{"only": "alerts"}']


def test_errors_of_endless_variety_share_one_overflow_incident(account):
    account.triage(*(dead_letter("NO_PERMISSIONS", denial(action=f"sqs:Do{n}")) for n in range(30)))
    counts = {incident.signature: incident.received for incident in account.ledger.incidents()}
    assert (len(counts), counts[OVERFLOW]) == (MAX_PER_LANE + 1, 30 - MAX_PER_LANE)


def test_an_incident_counts_only_so_many_senders_by_their_whole_keys(account, monkeypatch):
    monkeypatch.setattr(incident_module, "MAX_SENDERS", 3)
    for batch in ("ab", "bcde", "af"):
        account.triage(*(dead_letter("NO_PERMISSIONS", denial(), rule=f"{RULE}-{each}") for each in batch))
    (incident,) = account.ledger.incidents()
    assert sorted(map(len, incident.holding_by_sender)) == [3, 3, 3, 10, 10, 10]

    account.records("discard", "--all", "--yes", "--no-wait")
    account.sweep()
    (incident,) = account.ledger.incidents()
    assert list(incident.holding_by_sender.values()) == [0] * 6


def test_messages_that_the_ledger_refuses_are_counted_for_the_alarm(account, capsys):
    def refuse(operation, request, call):
        if operation == "TransactWriteItems":
            raise ClientError({"Error": {"Code": "AccessDeniedException", "Message": "no"}}, operation)
        return call()

    account.intercept = refuse
    assert len(account.triage(dead_letter(), dead_letter())) == 2
    lines = map(json.loads, capsys.readouterr().out.splitlines())
    assert [line["NotStored"] for line in lines if "NotStored" in line] == [[2]]
