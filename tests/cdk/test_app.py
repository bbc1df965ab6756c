"""The stacks that app.py deploys."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import aws_cdk as cdk
import cfnlint
import pytest
from aws_cdk import aws_kms as kms
from cdk_nag import AwsSolutionsChecks

import infra
from infra.shop_stack import ShopStack
from redrive.cdk import Triage
from tests.cdk.deployed import REGION, Deployed, arn

ROOT = Path(__file__).parents[2]

# cdk-nag's findings that stand: the rule, a pattern for the construct's path, and the reason.
SUPPRESSIONS = [
    (
        r"IAM5\[.*:s3:::redrive-default-.*-\*\]",
        "/Role|/Policies/",
        "The buckets of any past residency policy.",
    ),
    (r"IAM5\[.*:rule/\*\]", "Sweep/Role", "It counts the targets of whichever rule has held letters."),
    (r"IAM5\[.*:rule/\*\]", "Policies/operator", "A diagnosis lists the targets of whichever rule failed."),
    (r"IAM5\[Resource::\*\]", "Sweep/Role", "GetMetricData takes no resource."),
    (r"IAM5\[Resource::\*\]", "/Policies/", "ListTables, which finds the deployments, takes no resource."),
    (r"IAM5\[.*redrive-default--\*\]", "Triage/Role", "One statement covers the DLQs of every stack."),
    (r"IAM5\[.*:key/\*\]", "Triage/Role", "Any DLQ may have a key; kms:ViaService limits this to SQS."),
    (
        r"IAM5\[.*:key/\*\]",
        "Sweep/Role|Policies/operator|/Delivery/Policy",
        "Any bus may have a key; kms:ViaService limits this to EventBridge.",
    ),
    (r"IAM5\[.*:key/\*\]", "/Failures", "The DLQ's key, which kms:ViaService limits to SQS."),
    (
        r"IAM5\[.*/(letters|orders)/\*\]",
        "(Triage|Dispatch|Sweep)/Role|Policies/(payload-reader|operator)",
        "Each payload is an object under this prefix.",
    ),
    (
        r"IAM5\[.*(parameter|role)/redrive/default/\*\]",
        "(Triage|Dispatch)/Role",
        "Each DLQ adds a role and a parameter.",
    ),
    (
        "S1",
        "Ledger/Payloads",
        "Access logs need a bucket of the owner's choosing; CloudTrail can record access.",
    ),
    (
        "SQS3",
        "redrive-default(--drill)?/Queue",
        "This is the DLQ. Triage parks what it cannot read, so none is needed.",
    ),
    ("SQS3", "RedriveShop/(Warehouse|Analytics|Notices|Receipts)", "Nothing consumes the sample's queues."),
    ("SQS3", "Drill/(Target|Witness)", "Only `redrive drill` reads these, and it deletes what it reads."),
    ("L1", "Function|SendReceipt", "The runtime is pinned to the version that the bundle's bytecode is for."),
]


@pytest.fixture(scope="module")
def default_app(tmp_path_factory):
    app = cdk.App(outdir=str(tmp_path_factory.mktemp("cdk.out")))
    infra.build(app, str(ROOT / "redrive.toml"))
    return app


@pytest.fixture(scope="module")
def encrypted_app(tmp_path_factory):
    app = cdk.App(outdir=str(tmp_path_factory.mktemp("cdk.out")))
    stack = cdk.Stack(app, "Redrive")
    key = kms.Key(stack, "Key", enable_key_rotation=True)
    ShopStack(app, "RedriveShop", triage=Triage(stack, "Triage", config=None, encryption_key=key))
    return app


def test_redrive_deploys_alone_and_each_stack_names_the_next_command(default_app):
    deployed = Deployed(default_app)

    assert deployed.depends_on("Redrive") == set()
    assert deployed.all("Redrive", "AWS::SNS::Subscription") == []
    assert deployed.outputs("Redrive")["NextCommand"].startswith("redrive status")
    assert deployed.outputs("RedriveShop")["NextCommand"].startswith("aws events put-events")


def test_the_outputs_name_the_three_policies(default_app):
    outputs = Deployed(default_app).outputs("Redrive")

    assert [outputs[f"{name}PolicyArn"] for name in ("Viewer", "PayloadReader", "Operator")] == [
        arn("iam", f"policy/redrive-default-{name}-{REGION}")
        for name in ("viewer", "payload-reader", "operator")
    ]


def test_every_target_in_the_shop_is_protected(default_app):
    deployed = Deployed(default_app)

    targets = [each for rule in deployed.all("RedriveShop", "AWS::Events::Rule") for each in rule["Targets"]]
    assert [each["DeadLetterConfig"]["Arn"] for each in targets] == [deployed.dlq("RedriveShop")] * 4
    assert deployed.warnings("RedriveShop") == []


def lint(app):
    return [match for each in Deployed(app).templates.values() for match in cfnlint.lint(json.dumps(each))]


def test_cfn_lint_finds_nothing(default_app):
    assert lint(default_app) == []


def test_a_customer_key_adds_nothing_to_the_one_check_that_infra_suppresses(encrypted_app):
    assert {match.rule.id for match in lint(encrypted_app)} == {"W3005"}


def test_cdk_nag_finds_only_what_is_suppressed_and_no_suppression_is_idle(default_app, encrypted_app):
    findings = set()
    for app in (default_app, encrypted_app):
        app.synth()
        for violation in AwsSolutionsChecks().validate_scope(app).violations:
            findings |= {(violation.rule_name, each.construct_path) for each in violation.violating_resources}

    covered = [
        {
            (name, path)
            for name, path in findings
            if re.fullmatch(f"AwsSolutions-{rule}", name) and re.search(where, path)
        }
        for rule, where, _reason in SUPPRESSIONS
    ]
    assert findings - set().union(*covered) == set()
    assert [each for each, found in zip(SUPPRESSIONS, covered, strict=True) if not found] == []


def test_a_mistake_in_the_config_stops_synthesis_with_one_line(tmp_path):
    config = tmp_path / "redrive.toml"
    config.write_text('[[policy]]\naction = "prak"\n')
    environment = os.environ | {
        "CDK_CONTEXT_JSON": json.dumps({"config": str(config)}),
        "CDK_OUTDIR": str(tmp_path / "cdk.out"),
    }

    result = subprocess.run(
        [sys.executable, ROOT / "app.py"], env=environment, capture_output=True, text=True
    )

    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert re.search(f"^{re.escape(str(config))}.*action.*prak.*park.*$", result.stderr, re.MULTILINE)


def test_alarms_notify_a_topic_in_their_own_region_whatever_the_settings_name(app, tmp_path, monkeypatch):
    monkeypatch.setenv("CDK_DEFAULT_REGION", REGION)
    abroad = arn("sns", "pages", region="eu-west-1")
    (tmp_path / "redrive.toml").write_text(f'[alerts]\ntopic_arn = "{abroad}"')
    infra.build(app, str(tmp_path / "redrive.toml"))

    alarms = Deployed(app).all("Redrive", "AWS::CloudWatch::Alarm")

    assert {topic.split(":")[3] for alarm in alarms for topic in alarm["AlarmActions"]} == {REGION}
