"""Wrong options and a wrong environment: each gets one line and its exit status, and no traceback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import boto3
import pytest

from tests.support.account import BUCKET, NAMES
from tests.support.loopback import NAME
from tests.support.messages import DLQ, dead_letter, denial, event


def run(*arguments, stdout=subprocess.PIPE, **environment):
    command = [sys.executable, "-m", "redrive", *arguments]
    return subprocess.run(
        command, env=os.environ | environment, stdout=stdout, stderr=subprocess.PIPE, encoding="utf-8"
    )


@pytest.mark.parametrize(
    ("command", "says"),
    [
        ("pause fulfilment --target other --yes", "only one of TARGET and --target"),
        ("resume fulfilment --target other --yes", "only one of TARGET and --target"),
        ("policy check redrive.toml --config other.toml", "only one of FILE and --config"),
        ("policy test redrive.toml redrive.toml --cause denied", "Selectors choose among stored letters"),
        (f"list --limit {10**30}", "not in the range"),
        ("status --region eu_west_1", "Check the region"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(account, command, says):
    account.triage(dead_letter())
    result = account.redrive(*command.split())
    assert (result.exit_code, says in result.stderr) == (2, True)


def test_an_endpoint_with_no_scheme_is_named(sqs):
    result = run("peek", NAME, AWS_ENDPOINT_URL=sqs.url.removeprefix("http://"))
    assert (result.returncode, result.stderr.count("\n"), "Invalid endpoint" in result.stderr) == (2, 1, True)


@pytest.mark.parametrize(
    "command", [("peek", NAME), ("status", "--deployment=default")], ids=["botocore", "direct"]
)
def test_exported_credentials_that_have_expired_are_explained(sqs, command):
    result = run(*command, AWS_ENDPOINT_URL=sqs.url, AWS_CREDENTIAL_EXPIRATION="2020-01-01T00:00:00Z")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert result.stderr.startswith("redrive: No usable AWS credentials")


@pytest.mark.parametrize("program", ["echo not-json", "./absent"])
def test_a_credential_process_that_does_not_work_is_explained(sqs, program):
    Path("config").write_text(f"[profile broken]\ncredential_process = {program}\n")
    result = run("peek", NAME, "--profile=broken", AWS_ENDPOINT_URL=sqs.url, AWS_CONFIG_FILE="config")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert result.stderr.startswith("redrive: No usable AWS credentials")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("form", [(), ("--json",)])
def test_a_full_disk_is_one_line_and_a_failure(no_aws, tmp_path, form):
    (file := tmp_path / "one.json").write_text(json.dumps(dead_letter().to_wire()))
    with Path("/dev/full").open("w") as full:
        result = run("explain", str(file), *form, stdout=full)
    assert (result.returncode, result.stderr) == (
        1,
        "redrive: No space left on device. The command did not finish.\n",
    )


def test_a_pipe_gets_utf_8_whatever_the_locale(sqs):
    sqs.put([dead_letter(body=event('{"city": "東京"}'))])
    result = run("peek", NAME, "--payloads", AWS_ENDPOINT_URL=sqs.url, PYTHONIOENCODING="cp1252")
    assert (result.returncode, "東京" in result.stdout) == (0, True)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_payload_that_is_missing_from_s3_is_not_shown_as_erased(account, is_damaged):
    account.triage(dead_letter("NO_PERMISSIONS", denial(), body=event({"a": os.urandom(8000).hex()})))
    (letter,) = account.letters()
    key = letter.location.split("/", 3)[3]
    account.s3.delete_object(Bucket=BUCKET, Key=key)
    if is_damaged:
        account.s3.put_object(Bucket=BUCKET, Key=key, Body=b"overwritten")
    shown = account.redrive("show", letter.id).stdout
    assert ("missing from S3" in shown, "erased" in shown) == (True, False)


def test_import_tells_apart_two_accounts_queues_of_one_name(account):
    other = "222222222222"
    role = json.dumps({"role": account.role})
    boto3.client("ssm").put_parameter(Name=NAMES.role_parameter(other, NAME), Value=role, Type="String")
    Path("one.jsonl").write_text(json.dumps(dead_letter().to_wire()))
    result = account.redrive("import", "one.jsonl", "--queue", NAME, "--yes", "--no-wait")
    assert (result.exit_code, DLQ in result.stderr) == (2, True)
    url = f"https://sqs.us-east-1.amazonaws.com/{other}/{NAME}"
    account.records("import", "one.jsonl", "--queue", url, "--yes", "--no-wait")
    account.sweep()
    assert [each.queue for each in account.letters()] == [f"arn:aws:sqs:us-east-1:{other}:{NAME}"]


def test_an_export_replaces_neither_a_pipe_nor_a_link(account):
    account.triage(dead_letter())
    os.mkfifo("pipe")
    assert (account.redrive("export", "pipe", "--yes").exit_code, Path("pipe").is_fifo()) == (2, True)
    Path("latest.jsonl").symlink_to("monday.jsonl")
    account.records("export", "latest.jsonl")
    assert Path("latest.jsonl").is_symlink()
    assert len(Path("monday.jsonl").read_text().splitlines()) == 1
