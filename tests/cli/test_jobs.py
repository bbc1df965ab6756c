import csv
import io
import json
import os
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.account import BUCKET, NAMES
from tests.support.messages import DLQ, QUEUE, SIBLING, dead_letter, denial, event, message

DAY = 86400


def denied(detail="{}", **how):
    return dead_letter("NO_PERMISSIONS", denial(), **{"body": event(detail), **how})


def act(account, *arguments, input=None):
    """Start a job, let dispatch carry it out, and return its report."""
    result = account.redrive(*arguments, "--yes", "--no-wait", "--json", input=input)
    account.said = result.stderr
    account.sweep()
    return account.records("show", json.loads(result.stdout)["id"])[0]


def everything_stored(account):
    tables = [
        account.db.scan(TableName=NAMES.table(name))["Items"] for name in ("letters", "books", "orders")
    ]
    return tables, account.s3.list_object_versions(Bucket=BUCKET).get("Versions", [])


@pytest.mark.parametrize(("answer", "status"), [("n\n", 1), ("\n", 1), ("", 2)])
def test_nothing_changes_without_a_yes(account, answer, status):
    account.triage(denied(), denied(body=event(at=time.time() - 2 * DAY), target=SIBLING))
    result = account.redrive("retry", "--rate", "0.01", input=answer)
    assert result.exit_code == status
    for part in (
        "2 held",
        "sqs:analytics (1)",
        " to 2d",
        "about 1m 41s",
        "older than max_age",
        "Retry 2 letters?",
    ):
        assert part in result.stderr
    assert account.records("list", "--jobs") == []


def test_the_audit_trail_has_who_why_what_and_outcome_but_not_the_text_searched_for(account):
    account.triage(denied({"mail": "ada@example.com"}), denied())
    act(account, "discard", "--cause", "denied", "--contains", "ada@example.com", "--reason", "test order")
    (job,) = account.records("list", "--jobs")
    assert (job["verb"], job["reason"], job["outcomes"]) == ("discard", "test order", {"discarded": 1})
    assert job["caller"].startswith("arn:aws:")
    assert job["selection"] == "--cause denied --contains (not recorded)"


def test_a_discarded_letter_can_be_restored_and_then_never_expires(account):
    account.triage(letter := denied())
    (listed,) = account.records("list")
    act(account, "discard", listed["id"][:8])
    assert "ttl" in everything_stored(account)[0][0][0]
    act(account, "restore", listed["incident"])
    assert "ttl" not in everything_stored(account)[0][0][0]
    act(account, "retry")
    assert account.bodies(QUEUE) == [letter.body]


@pytest.mark.parametrize("verb", ["discard", "erase"])
def test_giving_up_on_everything_must_be_asked_for(account, verb):
    account.triage(denied())
    assert "pass --all" in account.redrive(verb, "--yes").stderr
    assert act(account, verb, "--all")["handled"] == 1


def test_a_patch_changes_only_what_it_names_and_the_original_is_kept(account):
    fits = denied('{"currency":"EURO","exact":0.12345678901234567890}')
    account.triage(fits, denied({"other": 1}))
    patch = '[{"op": "replace", "path": "/detail/currency", "value": "EUR"}]'
    Path("fix.json").write_text(patch, encoding="utf-16")
    report = act(account, "retry", "--patch", "fix.json")
    assert '+    "currency": "EUR",' in account.said
    assert "1 not sent: the patch names a path" in account.said
    assert report["outcomes"] == {
        "delivered": 1,
        "not sent: the patch names a path that its payload lacks": 1,
    }
    assert account.bodies(QUEUE) == [fits.body.replace("EURO", "EUR")]
    (letter,) = account.records("show", account.records("list", "--state", "delivered")[0]["id"])
    assert letter["original_payload"] == fits.body
    assert "EURO" not in letter["payload"]
    assert everything_stored(account)[1] == []


@pytest.mark.parametrize(
    "patch", ["{}", "[]", "[{", '[{"op": "rename", "path": "/a"}]', "[1]", '[{"op": "add", "path": "a"}]']
)
def test_a_bad_patch_is_refused_before_anything_is_selected(account, patch):
    result = account.redrive("retry", "--patch", "-", "--yes", input=patch)
    assert result.exit_code == 2
    assert "not a JSON Patch" in result.stderr


@pytest.mark.parametrize(
    ("typed", "sent"), [("[1, 0,\r\n 2]\n", ["[1, 0,\n 2]"]), ("[1,,2]\n", []), ("[1,2", []), ("", [])]
)
def test_an_edit_mends_a_broken_rendering(account, monkeypatch, typed, sent):
    account.triage(dead_letter("INVALID_JSON", body="[1,,2]"))
    Path("editor.py").write_text(f"import sys; open(sys.argv[1], 'w').write({typed!r})")
    monkeypatch.setenv("VISUAL", f"{sys.executable} editor.py")
    result = account.redrive("retry", "--edit", "--yes", "--no-wait")
    account.sweep()
    assert (result.exit_code, account.bodies(QUEUE)) == (0 if sent else 2, sent)


def test_a_broken_rendering_is_not_sent_as_it_is(account):
    account.triage(dead_letter("INVALID_JSON", body="[1,,2]"))
    assert act(account, "retry")["failed"] == 1
    assert account.bodies(QUEUE) == []


def test_erase_leaves_a_tombstone_and_no_version_of_the_payload(account):
    large = denied({"mail": "ada@example.com", "scan": os.urandom(20_000).hex()})
    account.triage(large, denied({"mail": "ada@example.com"}), denied({"mail": "bo@example.com"}))
    account.triage(large)  # SQS brings it again, and S3 gets a second version.
    act(account, "retry", "--contains", "scan")
    assert len(everything_stored(account)[1]) == 2

    assert act(account, "erase", "--contains", "ada@")["outcomes"] == {"erased": 2}
    (letters, *_), versions = everything_stored(account)
    assert (sum("content" in item for item in letters), versions) == (1, [])
    assert account.totals() == {"delivered": 1, "discarded": 1, "held": 1}
    assert account.records("list", "--contains", "ada@") == []
    assert act(account, "restore")["outcomes"] == {"skipped: already erased": 1}


def test_finished_letters_go_after_retain_and_their_totals_stay(account):
    large = {"scan": os.urandom(20_000).hex()}
    account.triage(dead_letter(body=event(large), target=SIBLING), denied(large), denied(large))
    act(account, "discard", "--state", "held", "--limit", "1")
    account.sweep()
    account.clock.shift(29 * DAY)
    act(account, "restore")
    assert len(everything_stored(account)[1]) == 3

    account.clock.shift(2 * DAY)
    account.sweep()
    assert [each["state"] for each in account.records("list")] == ["held", "parked"]
    assert len(everything_stored(account)[1]) == 2
    account.clock.shift(7 * DAY)
    account.sweep()
    assert {each.target for each in account.ledger.incidents()} == {QUEUE, ""}
    assert account.totals() == {"delivered": 1, "held": 1, "parked": 1}


def test_pause_and_resume_one_target(account):
    account.triage(dead_letter(), dead_letter(target=SIBLING))
    assert account.records("pause", "fulfilment", "--yes", "--reason", "migration") == [{"paused": [QUEUE]}]
    account.wait(2)
    assert account.totals() == {"waiting": 1, "delivered": 1}
    assert "sqs:fulfilment (migration)" in account.redrive("status").stdout
    assert account.records("resume", "--yes") == [{"resumed": [QUEUE]}]
    account.wait(5)
    assert account.totals() == {"delivered": 2}


def test_mute_shows_in_status_until_it_is_lifted(account):
    account.triage(denied())
    incident = account.records("list")[0]["incident"]
    (muted,) = account.records("mute", incident, "--for", "2h", "--yes")
    account.sweep()
    assert (account.records("status")[0]["incidents"][0]["muted_until"], account.alerts()) == (
        muted["muted_until"],
        [],
    )
    account.records("mute", incident, "--off", "--yes")
    account.sweep()
    assert len(account.alerts()) == 1


def test_an_export_comes_back_whole_and_manual_and_twice_adds_nothing(account):
    odd = message("caf\u00e9\n", DeadLetterQueueSourceArn=QUEUE)
    account.triage(dead_letter(target=SIBLING), odd, denied({"scan": os.urandom(20_000).hex()}))
    act(account, "erase", "--state", "waiting")
    account.triage(dead_letter(target=SIBLING))
    before = {letter.id: letter for letter in account.letters()}
    assert account.records("export", "out.jsonl") == [{"file": "out.jsonl", "letters": 4}]
    assert Path("out.jsonl").stat().st_mode & 0o077 == 0
    assert [each["action"] for each in account.records("explain", "out.jsonl")][:3] == [
        "alert",
        "park",
        "redrive",
    ]
    account.wipe()

    assert act(account, "import", "out.jsonl")["outcomes"] == {"imported": 4}
    assert act(account, "import", "out.jsonl")["outcomes"] == {"skipped: already in the ledger": 4}
    assert account.totals() == {"parked": 3, "discarded": 1}
    for letter in account.letters():
        original = before[letter.id]
        assert (letter.content, letter.history[:-1], letter.incident) == (
            original.content,
            original.history,
            original.incident,
        )


def test_an_imported_refusal_holds_no_live_letter(account):
    account.triage(dead_letter())
    Path("old.log").write_text(json.dumps({"target": QUEUE, "payload": "{}", "error": "AccessDenied: no"}))
    act(account, "import", "old.log")
    assert "denied" in [letter.cause for letter in account.letters()]
    account.triage(*(dead_letter() for _ in range(5)))
    account.wait(2)
    assert account.totals() == {"parked": 1, "delivered": 6}
    assert len({letter.lane for letter in account.letters()}) == 1


def test_a_producers_log_is_imported_with_its_bad_lines_reported_by_number(account):
    line = f'{{"Target": "{QUEUE}", "payload": {{"total": 19.90}}, "error": "RequestThrottled: slow down"}}'
    text = json.dumps(
        {"target": QUEUE, "payload": "as text", "error": "boom 4111", "time": "2026-12-31T10:00Z"}
    )
    bad = ['{"target": "orders", "payload": "x"}', '{"target": ', '{"Redrive": {"format": 1}}']
    Path("failed.log").write_text(
        "\r\n".join([line, line, "", bad[0], text, bad[2], bad[1]]), encoding="utf-8-sig"
    )
    assert account.redrive("import", "failed.log", "--yes", "--no-wait").exit_code == 2
    act(account, "import", "failed.log")
    assert [f"line {n}:" in account.said for n in range(1, 8)] == [
        False,
        False,
        False,
        True,
        False,
        True,
        True,
    ]
    assert {(each.state, each.queue, each.signature) for each in account.letters()} == {
        ("parked", DLQ, "RequestThrottled"),
        ("parked", DLQ, "the producer could not send it"),
    }
    act(account, "retry")
    assert sorted(account.bodies(QUEUE)) == ["as text", '{"total": 19.90}', '{"total": 19.90}']


def test_no_csv_cell_can_become_a_formula(account):
    bodies = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\n=1", "\t=1", '",=1']
    account.triage(*map(message, bodies))
    account.redrive("export", "out.csv")
    rows = list(csv.DictReader(io.StringIO(Path("out.csv").read_text("utf-8-sig"))))
    expected = [f"'{body}" for body in bodies[:6]] + [r"\t=1", '",=1']
    assert sorted(row["payload"] for row in rows) == sorted(expected)


def test_an_export_does_not_replace_a_file_unasked(account):
    Path("out.jsonl").write_text("precious")
    assert account.redrive("export", "out.jsonl", input="n\n").exit_code == 1
    assert Path("out.jsonl").read_text() == "precious"


def test_import_asks_which_dlq_when_a_target_has_letters_from_two(account):
    other = DLQ.replace("shop", "billing")
    account.triage(dead_letter(id="a"), replace(dead_letter(id="b"), queue=other))
    Path("failed.log").write_text(json.dumps({"target": QUEUE, "payload": "x"}))
    result = account.redrive("import", "failed.log", "--yes")
    assert result.exit_code == 2
    assert "Say with --queue which DLQ" in result.stderr


def test_import_warns_of_a_dlq_that_has_no_delivery_role(account):
    account.triage(replace(dead_letter("INVALID_PARAMETER"), queue=DLQ.replace("shop", "drained")))
    account.records("export", "out.jsonl")
    account.wipe()

    assert "has no delivery role" in account.redrive("import", "out.jsonl", "--dry-run").stderr
    act(account, "import", "out.jsonl", "--queue", DLQ)
    assert "has no delivery role" not in account.said
    assert act(account, "retry", "--all")["outcomes"] == {"delivered": 1}


def test_a_redirected_letter_says_where_it_went(account):
    account.triage(dead_letter("INVALID_PARAMETER"))
    act(account, "retry", "--to", SIBLING)
    (listed,) = account.records("list")
    assert (listed["target"], listed["delivered_to"]) == (QUEUE, SIBLING)
    assert "sqs:analytics (instead of sqs:fulfilment)" in account.redrive("list").stdout
    assert account.records("show", listed["id"])[0]["delivered_to"] == SIBLING
    assert account.records("export")[0]["Redrive"]["delivered_to"] == SIBLING
