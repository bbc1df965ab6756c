import json
from pathlib import Path

import boto3
import pytest

from redrive.core.config import load
from tests.support.account import NAMES
from tests.support.messages import DLQ, QUEUE, arn, dead_letter

ORGANISATION = 'organisation_parameter = "/org/residency"\n'
WEST, CENTRAL, US = "eu-west-1", "eu-central-1", "us-east-1"


def put(name, value):
    boto3.client("ssm").put_parameter(Name=name, Value=value, Type="String", Overwrite=True)


@pytest.mark.parametrize(
    ("toml", "says"),
    [
        ('allowed_regions = ["!us-east-1"]', "a list of exclusions would allow every new region"),
        ('denied_regions = ["us-east-1"]', 'did you mean "allowed_regions"?'),
        ('allowed_regions = ["eu-*"]', "a wildcard would allow every new region"),
        ('allowed_regions = ["eu-west-1a"]', "that is a zone"),
        ('allowed_regions = ["euw1-az2"]', "that is a zone"),
        ('allowed_regions = ["us-west-2-lax-1"]', "that is a zone"),
        ('allowed_regions = ["europe"]', '"europe" is not a region'),
        ('allowed_regions = ["eu-wets-1"]', 'is not a region; did you mean "eu-west-1"?'),
        ("allowed_regions = []", "nothing could be stored"),
        ("enforce_in_transit = true", "has no list to enforce"),
        (
            f'allowed_regions = ["{WEST}"]\n[[target]]\nmatch = "*"\nallowed_regions = ["{US}"]',
            "may only narrow",
        ),
        (
            f'allowed_regions = ["{WEST}"]\nenforce_in_transit = true\n'
            f'[[target]]\nmatch = "*"\nfallback = "{QUEUE}"',
            "failed precondition: residency forbids us-east-1, where the fallback is",
        ),
    ],
)
def test_a_list_is_refused_with_the_reason(account, toml, says):
    account.configure(f"[residency]\n{toml}")
    result = account.redrive("policy", "check")
    assert result.exit_code == 2
    assert says in result.stderr


@pytest.mark.parametrize(
    ("deployed", "drift"),
    [
        ([CENTRAL, WEST], None),
        ([WEST, CENTRAL, US], "allows forbidden regions"),
        ([WEST], "omits allowed regions"),
        ([WEST, US], "allows forbidden regions and omits allowed regions"),
    ],
)
def test_drift_is_named_and_exits_1(account, deployed, drift):
    put("/org/residency", f"{WEST}, {CENTRAL}")
    toml = f"[residency]\n{ORGANISATION}allowed_regions = {json.dumps(deployed)}"
    put(NAMES.residency_parameter, json.dumps(load.parse(toml.encode()).about_residency()))
    result = account.redrive("residency", "--json")
    assert result.exit_code == bool(drift)
    assert json.loads(result.stdout)["policies"][0]["drift"] == drift
    assert (drift or WEST) in " ".join(account.redrive("residency").stdout.split())
    assert account.redrive("residency", "--allow-narrower").exit_code == (US in deployed)


def test_with_no_policy_every_region_is_allowed(account):
    account.triage(dead_letter())
    result = account.redrive("residency")
    assert result.exit_code == 0
    assert "every region" in result.stdout
    assert US in result.stdout


def test_sync_shows_the_diff_asks_and_keeps_comments_and_order(account):
    put(
        "/org/residency",
        json.dumps({"allowed_regions": [CENTRAL, WEST, "eu-north-1"], "enforce_in_transit": True}),
    )
    before = (
        f"\ufeff# Ours.\r\n[residency]\r\n{ORGANISATION.strip()}\r\n"
        f'allowed_regions = ["{WEST}", "{US}"]  # Preferred.\r\n'
        f"enforce_in_transit = false\r\n"
        f'[[target]]\r\nmatch = "charge"\r\nallowed_regions = ["{US}", "{WEST}"]\r\n'
    )
    Path("redrive.toml").write_bytes(before.encode())
    refused = account.redrive("residency", "sync", input="n\n")
    assert "+enforce_in_transit = true" in refused.stderr
    assert Path("redrive.toml").read_bytes() == before.encode()

    assert account.records("residency", "sync", "--yes")[0]["changed"]
    after = before.replace(f'["{WEST}", "{US}"]', f'["{WEST}", "{CENTRAL}", "eu-north-1"]').replace(
        "false", "true"
    )
    assert Path("redrive.toml").read_bytes().decode() == after.replace(f'"{US}", ', "")
    assert not account.records("residency", "sync")[0]["changed"]


@pytest.mark.parametrize(
    ("allowed", "arguments"),
    [
        (WEST, ("drain",)),
        (WEST, ("peek",)),
        (US, ("drain", "--to", arn("sqs", "far", region=WEST))),
        (US, ("drain", "--park-to", arn("sqs", "far", region=WEST))),
    ],
)
def test_drain_is_refused_in_or_towards_a_region_that_the_organisation_forbids(account, allowed, arguments):
    put("/org/residency", json.dumps({"allowed_regions": [allowed], "enforce_in_transit": True}))
    account.configure(f"[residency]\n{ORGANISATION}")
    account.create_queue(DLQ.rpartition(":")[2])
    boto3.client("sqs", WEST).create_queue(QueueName="far")
    result = account.redrive(*arguments, DLQ, "--yes")
    assert result.exit_code == 1
    assert "Failed precondition: residency forbids" in result.stderr
    assert account.count("ReceiveMessage") == 0
