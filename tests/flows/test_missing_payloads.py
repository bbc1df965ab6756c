"""A letter whose payload is gone from S3, though nobody erased it, is never passed over in silence."""

import json
import os
from pathlib import Path

import pytest

from redrive.core.letters.location import address_of
from tests.console.visitor import Visitor
from tests.support.account import BUCKET
from tests.support.messages import DLQ, dead_letter, event

ADA = "ada@example.com"


@pytest.fixture
def missing(account):
    """The id of a letter whose payload is missing. One other letter is whole."""
    details = {"email": ADA}, {"email": ADA, "scan": os.urandom(8000).hex()}
    account.triage(*(dead_letter("INVALID_PARAMETER", body=event(each)) for each in details))
    (letter,) = (each for each in account.letters() if each.location)
    account.s3.delete_object(Bucket=BUCKET, Key=address_of(letter.location).removeprefix(f"s3://{BUCKET}/"))
    return letter.id


def records_in(name):
    return {each["Redrive"]["id"]: each for each in map(json.loads, Path(name).read_text().splitlines())}


def test_an_export_writes_the_rest_and_fails_and_does_not_call_it_erased(account, missing):
    result = account.redrive("export", "letters.jsonl")
    assert (result.exit_code, missing[:12] in result.stderr) == (1, True)
    records = records_in("letters.jsonl")
    record = records.pop(missing)
    assert (record["Body"], record["Redrive"]["erased"], record["Redrive"]["missing"]) == (None, False, True)
    assert [ADA in each["Body"] for each in records.values()] == [True]
    assert "missing from S3" in account.redrive("export", "--format", "csv").stdout


def test_an_export_does_not_replace_a_file_that_may_have_the_only_copy(account, missing):
    Path("letters.jsonl").write_text("yesterday's")
    assert account.redrive("export", "letters.jsonl", "--yes").exit_code == 1
    assert Path("letters.jsonl").read_text() == "yesterday's"


def test_an_import_leaves_it_out_so_that_a_whole_copy_can_be_imported_later(account, missing):
    account.redrive("export", "letters.jsonl")
    account.wipe()
    result = account.redrive("import", "letters.jsonl", "--queue", DLQ, "--yes", "--no-wait")
    assert "was missing from S3" in " ".join(result.stderr.split())
    account.sweep()
    assert missing not in [each.id for each in account.letters()]


@pytest.mark.parametrize("command", [("list", "--json"), ("export",)])
@pytest.mark.parametrize("selector", [("--contains", ADA), ("--where", "detail.email")])
def test_a_search_gives_what_it_found_and_names_what_it_could_not_read(account, missing, command, selector):
    result = account.redrive(*command, *selector)
    assert (result.exit_code, len(result.stdout.splitlines()), missing[:12] in result.stderr) == (1, 1, True)


def test_a_search_that_leaves_it_out_anyway_is_complete(account, missing):
    assert account.redrive("list", "--contains", ADA, "--rule", "another").exit_code == 0


@pytest.mark.parametrize(("text", "totals"), [(ADA, {"parked": 1, "discarded": 1}), ("bob", {"parked": 2})])
def test_an_erasure_by_text_goes_ahead_and_does_not_pass_for_complete(account, missing, text, totals):
    result = account.redrive("erase", "--contains", text, "--yes", "--no-wait")
    account.sweep()
    assert (result.exit_code, missing[:12] in result.stderr, account.totals()) == (1, True, totals)


def test_the_console_shows_its_matches_and_names_what_it_could_not_read(account, missing):
    (whole,) = (each.id for each in account.letters() if each.content)
    page = Visitor().signed_in().get(f"/parts/letters?text={ADA}").text
    assert (whole[:12] in page, f"lacks the payload of 1 letter: {missing[:12]}" in page) == (True, True)
