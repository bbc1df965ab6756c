"""No copy of a payload outlives its erasure, or the command that wrote it."""

import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from redrive.aws.ledger import orphans, payloads
from redrive.core.jobs.records import LaneJob
from redrive.core.letters.change import Change
from tests.cli.test_jobs import DAY, act
from tests.support.account import BUCKET, NAMES, killed
from tests.support.messages import DLQ, QUEUE, SIBLING, dead_letter, event

ADA = "ada@example.com"


def parked(text="Bad.", large=False):
    detail = {"email": ADA, "pad": os.urandom(8000 if large else 1).hex()}
    return dead_letter("INVALID_PARAMETER", text, body=event(detail))


def objects(account):
    return [each["Key"] for each in account.s3.list_object_versions(Bucket=BUCKET).get("Versions", [])]


def files():
    return {each.name for each in Path().iterdir()}


def after(account, days):
    account.clock.shift(days * DAY)
    account.sweep()


def import_file(account):
    lines = [json.dumps({"target": target, "payload": ADA}) for target in (QUEUE, SIBLING)]
    Path("failed.jsonl").write_text("\n".join(lines))
    return account.redrive("import", "failed.jsonl", "--queue", DLQ, "--yes", "--no-wait")


def on_call(account, operation, number, action):
    first = account.count(operation)

    def intercept(name, request, call):
        if name == operation and account.count(name) == first + number:
            action()
        return call()

    account.intercept = intercept


def list_versions_as_s3_does(s3, KeyMarker="", **request):
    """If the marker's own key has been deleted, moto skips the key after it."""
    everything = s3.list_object_versions(Bucket=request["Bucket"]).get("Versions", [])
    passed = [each["Key"] for each in everything if each["Key"] <= KeyMarker]
    return s3.list_object_versions(**request, **({"KeyMarker": max(passed)} if passed else {}))


def test_erase_finds_text_that_is_only_in_an_error(account):
    account.triage(parked("No such user: bob@example.com"), parked())
    assert act(account, "erase", "--contains", "bob@example.com")["outcomes"] == {"erased": 1}


def test_erase_says_what_it_leaves_in_other_capitals(account):
    account.triage(parked(), dead_letter("INVALID_PARAMETER", body=event({"email": "Ada@Example.com"})))
    (other,) = account.letters(contains="Ada@")
    left = f"1 letter with this text only in other capitals: {other.id[:12]}"

    preview = account.redrive("erase", "--contains", ADA, "--dry-run", "--json")
    assert (preview.exit_code, preview.stderr.count("other capitals")) == (1, 1)
    assert left in " ".join(json.loads(preview.stdout)["warnings"])
    for _ in range(2):  # The second time nothing matches.
        result = account.redrive("erase", "--contains", ADA, "--yes", "--no-wait")
        account.sweep()
        assert (result.exit_code, left in " ".join(result.stderr.split())) == (1, True)
        assert [each.id for each in account.letters() if not each.erased] == [other.id]

    job = act(account, "erase", "--contains", ADA, "--ignore-case")
    assert (job["outcomes"], "--ignore-case" in job["selection"]) == ({"erased": 1}, True)
    assert account.redrive("erase", "--contains", ADA, "--yes").exit_code == 0


def test_other_capitals_are_noticed_among_ids_and_use_up_no_limit(account):
    account.triage(dead_letter("NO_PERMISSIONS", body=event({"email": ADA.upper()})), parked(), parked())
    for selecting, count in ((["--limit=1"], 1), ([each.id for each in account.letters()], 2)):
        result = account.redrive("erase", "--contains", ADA, *selecting, "--dry-run", "--json")
        assert (result.exit_code, json.loads(result.stdout)["letters"]) == (1, count)
    assert account.records("discard", "--contains", ADA, "--dry-run")[0]["letters"] == 2


def test_a_dry_run_that_selects_nothing_still_warns_of_other_capitals(account):
    account.triage(parked())
    result = account.redrive("erase", "--contains", ADA.upper(), "--dry-run", "--json")
    preview = json.loads(result.stdout)
    assert (result.exit_code, preview["letters"]) == (1, 0)
    assert any("only in other capitals" in each for each in preview["warnings"])


def test_ignore_case_alone_selects_nothing(account):
    account.triage(parked())
    result = account.redrive("erase", "--ignore-case", "--yes")
    assert (result.exit_code, "--ignore-case needs --contains" in result.stderr) == (2, True)


def test_a_redelivery_after_an_erasure_is_removed_by_the_next_sweep(account):
    erased, kept = parked(large=True), parked(large=True)
    account.triage(erased)
    act(account, "erase", "--all")
    account.triage(kept)
    account.triage(erased, kept)
    account.sweep()
    (letter,) = account.letters(contains=ADA)
    assert {key.split("/")[1] for key in objects(account)} == {letter.id}


def test_the_daily_listing_removes_orphans_and_nothing_else(account, monkeypatch):
    monkeypatch.setattr(orphans, "_PER_SWEEP", 2)
    monkeypatch.setattr(payloads, "_list_versions", list_versions_as_s3_does)
    erased = parked(large=True)
    account.triage(erased)
    act(account, "erase", "--all")
    account.triage(parked(large=True), parked())
    (small,) = (each for each in account.letters(contains=ADA) if not each.location)
    account.s3.put_object(Bucket=BUCKET, Key="letters/notes/mine.txt", Body=b"")
    kept = objects(account)
    for message in (erased, parked(large=True)):
        assert killed(account, lambda each=message: account.triage(each), 1, True) == "PutObject"
    for key in (f"letters/{small.id}/0", "orders/j-0123456789ab/lane/0"):
        account.s3.put_object(Bucket=BUCKET, Key=key, Body=ADA.encode())

    after(account, 2)
    account.wait(3)
    assert len(objects(account)) == len(kept) + 1  # That of the message that may still be in its DLQ.
    after(account, 15.1)
    account.wait(2)
    assert objects(account) == kept


def test_new_tables_leave_an_old_buckets_payloads_time_for_a_restore(account):
    account.triage(parked(large=True))
    after(account, 100)
    account.wipe()
    account.sweep()
    after(account, 14)
    assert len(objects(account)) == 1


def test_an_import_that_finds_no_bucket_does_not_stop_its_lanes(account):
    account.s3.delete_bucket(Bucket=BUCKET)
    assert import_file(account).exit_code == 1
    account.sweep()
    assert account.ledger.read(LaneJob) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_import_is_cancelled_and_leaves_nothing(account, number):
    on_call(account, "PutObject", 2, lambda: signal.raise_signal(number))
    assert import_file(account).exit_code != 0
    assert len(objects(account)) == 1
    account.sweep()
    assert (objects(account), account.totals()) == ([], {})
    assert [job["status"] for job in account.records("list", "--jobs")] == ["cancelled"]


def test_erase_names_a_killed_import_until_its_attachments_are_gone(account):
    others = (
        "GetCallerIdentity",
        "Query",
        "BatchGetItem",
        "PutItem",
        "GetFunctionConfiguration",
        "GetParameter",
        "GetParametersByPath",
    )
    assert killed(account, lambda: import_file(account), 0, True, sparing=others) == "PutObject"
    (key,) = objects(account)
    result = account.redrive("erase", "--contains", ADA, "--yes")
    assert result.exit_code == 1
    assert key.split("/")[1] in result.stderr
    account.triage(dead_letter())
    preview = account.redrive("erase", "--all", "--dry-run")
    assert (preview.exit_code, key.split("/")[1] in preview.stderr) == (1, True)
    after(account, 1.1)
    assert objects(account) == []
    assert account.redrive("erase", "--contains", ADA, "--yes").exit_code == 0


def test_an_abandoned_job_cannot_have_a_letters_payload_deleted(account):
    account.triage(parked(large=True))
    (letter,) = account.letters()
    account.ledger.write(
        LaneJob(LaneJob.id_of(letter.lane, "j-0123456789ab"), DLQ, QUEUE, 0, letter.location)
    )
    account.sweep()
    assert (account.ledger.read(LaneJob), len(objects(account))) == ([], 1)


def test_the_attachments_of_a_job_that_waits_are_kept(account):
    import_file(account)
    account.clock.shift(3 * DAY)
    account.sweep()  # The listing comes before dispatch.
    assert account.totals() == {"parked": 2}


def test_an_export_has_no_file_until_it_is_whole(account):
    account.triage(parked())
    before, meanwhile = files(), []
    on_call(account, "BatchGetItem", 1, lambda: meanwhile.append(files()))
    account.redrive("export", "out.jsonl")
    assert meanwhile == [before]
    assert files() == before | {"out.jsonl"}


def test_an_export_that_is_terminated_as_it_names_its_file_leaves_nothing(account, monkeypatch):
    account.triage(parked())
    before = files()
    monkeypatch.setattr(Path, "replace", lambda *_: signal.raise_signal(signal.SIGTERM))
    assert account.redrive("export", "out.jsonl").exit_code == 143
    assert files() == before


def test_an_edit_that_is_terminated_leaves_no_file(account, monkeypatch):
    account.triage(parked())
    (letter,), before = account.letters(), files()
    monkeypatch.setattr(tempfile, "tempdir", str(Path.cwd()))
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: signal.raise_signal(signal.SIGTERM))
    assert account.redrive("retry", letter.id, "--edit", "--yes").exit_code == 143
    assert files() == before


def test_a_payload_that_moves_between_two_reads_is_still_read(account):
    account.triage(parked(large=True))
    (letter,) = account.letters()
    elsewhere = letter._replace(location=f"s3://{BUCKET}/moved/0", revision=letter.revision + 1)
    blob = account.ledger.attachment(letter.location)

    def move():
        account.ledger.attach(elsewhere.location, blob)
        account.ledger.commit([Change(letter, elsewhere)])
        account.ledger.purge([letter.location])

    on_call(account, "GetObject", 1, move)
    assert account.ledger.get([letter.id]) == [elsewhere]


def test_an_incident_is_closed_only_when_its_last_letter_has_gone(account):
    account.triage(parked())
    act(account, "discard", "--all")
    account.wait(1)
    after(account, 60)  # As if `retain` had been longer when the letter was discarded.
    (listed,) = account.records("list")
    account.db.delete_item(
        TableName=NAMES.table("letters"), Key={"pk": {"S": listed["id"][:4]}, "sk": {"S": listed["id"]}}
    )
    after(account, 1.1)
    assert [each.is_closed_totals for each in account.ledger.incidents()] == [True]


@pytest.mark.parametrize("by_id", [True, False])
def test_a_letter_whose_incident_was_closed_early_can_be_erased(account, by_id):
    account.triage(parked())
    act(account, "discard", "--all")
    (letter,) = account.letters()
    assert account.ledger.retention.close(*account.ledger.incidents())
    assert act(account, "erase", *([letter.id] if by_id else ["--contains", ADA]))["outcomes"] == {
        "erased": 1
    }
    assert account.totals() == {"discarded": 1}
