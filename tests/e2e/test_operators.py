"""Someone who has one of the three managed policies and nothing else, with IAM enforced."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from redrive.aws.ledger import items, schema
from redrive.local.deployment import LocalDeployment
from redrive.local.isolation import ACCOUNT, REGION
from redrive.local.shop import Shop, order
from tests.e2e import people
from tests.e2e.terminal import Terminal

SECRET = "4111-1111"
REJECTED = {"ERROR_CODE": "INVALID_PARAMETER", "ERROR_MESSAGE": f"{SECRET} is not a card"}
# One is stored in its item, and one in S3.
BODIES = [order(1, card=SECRET), order(2, card=SECRET, scan=Random(0).randbytes(20_000).hex())]


@dataclass(frozen=True)
class Person:
    terminal: Terminal
    client: Callable[[str], Any]

    def is_denied(self, line: str, call: str) -> bool:
        said = self.terminal.run(line, status=1).stderr
        assert "Traceback" not in said
        assert SECRET not in said
        last = said.splitlines()[-1]
        return last.startswith(f"redrive: {call} failed with AccessDenied") and "permissions.md" in last


@pytest.fixture(scope="module")
def having(deployment: LocalDeployment, tmp_path_factory: pytest.TempPathFactory) -> Callable[[str], Person]:
    @cache
    def sign_in(policy: str) -> Person:
        keys = people.keys_of(deployment, policy, role_name=policy)
        return Person(
            people.terminal_with(keys, deployment, tmp_path_factory.mktemp(policy)),
            lambda service: boto3.Session(**keys).client(
                service, REGION, endpoint_url=deployment.emulator.endpoint, config=Config(proxies={})
            ),
        )

    return sign_in


@pytest.fixture
def incident(shop: Shop, no_aws: None) -> str:
    shop.dead_letter(shop.queue, REJECTED, BODIES)
    return shop.status_when(parked=2)["incidents"][0]["id"]


def refused(call: Callable[..., object], **request: object) -> bool:
    try:
        call(**request)
    except ClientError as error:
        return "AccessDenied" in error.response["Error"]["Code"]
    return False


def test_a_viewer_sees_incidents_and_jobs_and_no_payload(
    shop: Shop, incident: str, having: Callable[[str], Person], tmp_path: Path
) -> None:
    # A search and a failed repair are the ways by which a payload could get into a job's record.
    (patch := tmp_path / "patch.json").write_text(
        '[{"op": "test", "path": "/detail/card", "value": "other"}]'
    )
    search = f"--contains {SECRET} --where \"detail.card == '{SECRET}'\""
    job = having("operator").terminal.record(f"redrive retry {search} --patch {patch} --yes", status=1)["id"]
    viewer, names = having("viewer"), shop.deployment.names

    assert viewer.terminal.record("redrive status")["parked"] == 2
    assert viewer.terminal.record(f"redrive show {incident}")["diagnosis"]["fix"]
    assert viewer.terminal.record(f"redrive show {job}") == viewer.terminal.record(
        f"redrive show {job} --wait"
    )
    assert viewer.terminal.record("redrive list --jobs")["failed"] == 2
    letter, _ = viewer.terminal.records("redrive list")

    assert "AccessDenied" in viewer.terminal.refusal(f"redrive show {letter['id']}")
    assert viewer.is_denied(f"redrive list --contains {SECRET}", "BatchGetItem")
    assert viewer.is_denied("redrive export", "BatchGetItem")
    assert viewer.is_denied("redrive discard --all --yes", "BatchGetItem")  # Its preview reads the letters.
    assert viewer.is_denied("redrive pause --yes", "PutItem")
    assert refused(viewer.client("dynamodb").scan, TableName=names.table(schema.LETTERS))
    bucket, anyone = names.bucket(ACCOUNT, REGION), shop.deployment.emulator.client
    key = anyone("s3").list_objects_v2(Bucket=bucket)["Contents"][0]["Key"]
    assert refused(viewer.client("s3").get_object, Bucket=bucket, Key=key)
    assert refused(viewer.client("sqs").receive_message, QueueUrl=shop.queue.dlq_url)
    for readable in (schema.BOOKS, schema.ORDERS):
        assert SECRET not in str(anyone("dynamodb").scan(TableName=names.table(readable))["Items"])


def test_a_payload_reader_finds_and_exports_and_changes_nothing(
    shop: Shop, incident: str, having: Callable[[str], Person]
) -> None:
    reader = having("payload-reader")

    found = reader.terminal.record("redrive list --where \"detail.orderId == 'order-2'\"")
    assert reader.terminal.record(f"redrive show {found['id']}")["payload"] == BODIES[1]
    assert len(reader.terminal.records(f"redrive export --contains {SECRET}")) == 2

    assert reader.is_denied(f"redrive retry --incident {incident} --yes", "PutItem")
    assert reader.is_denied("redrive pause --yes", "PutItem")
    assert shop.deployment.records("list", "--jobs") == []


def test_an_operator_gives_every_order_with_no_right_on_the_target(
    shop: Shop, incident: str, having: Callable[[str], Person]
) -> None:
    operator, target = having("operator"), shop.deployment.queue(shop.queue.target_arn)
    me = operator.terminal
    (me.folder / "patch.json").write_text('[{"op": "remove", "path": "/detail/card"}]')
    (me.folder / "sends.jsonl").write_text(json.dumps({"target": shop.sibling.target_arn, "payload": "{}"}))

    me.run(f"redrive mute {incident} --for 1h --yes && redrive pause --yes")
    waiting = me.record(f"redrive retry --incident {incident} --yes --no-wait")["id"]
    assert me.record(f"redrive cancel {waiting} --yes")["status"] == "cancelled"
    assert me.record("redrive resume --yes")["resumed"] == ["*"]
    report = me.record(f"redrive retry --incident {incident} --patch patch.json --yes")
    assert me.record("redrive import sends.jsonl --yes")["outcomes"] == {"imported": 1}
    assert me.record("redrive erase --all --yes")["outcomes"] == {"erased": 3}

    assert report["caller"] == f"arn:aws:sts::{ACCOUNT}:assumed-role/operator/ada"
    assert sorted(target.drain()) == sorted(body.replace(f',"card":"{SECRET}"', "") for body in BODIES)
    assert refused(operator.client("sqs").send_message, QueueUrl=target.url, MessageBody="{}")


def test_dispatch_checks_an_operators_redirect_under_the_delivery_role(
    shop: Shop, incident: str, having: Callable[[str], Person]
) -> None:
    me, retry = having("operator").terminal, f"redrive retry --incident {incident} --to"
    said = me.run(f"echo n | {retry} {shop.sibling.target_arn}", status=1).stderr
    assert "2 sent" in said
    assert "could not" not in said
    topic = shop.deployment.emulator.client("sns").create_topic(Name="payroll")["TopicArn"]
    # The emulator gives no verdict on a policy, and an operator may not look at a topic.
    said = me.run(f"echo n | {retry} {topic}", status=1).stderr
    assert "Whether sns:payroll exists could not be told" in said
    assert "Whether the delivery role may send to sns:payroll could not be told" in said


def test_an_operator_can_start_dispatch_but_cannot_do_its_work(
    shop: Shop, no_aws: None, having: Callable[[str], Person]
) -> None:
    names, anyone = shop.deployment.names, shop.deployment.emulator.client
    db, s3, functions, sts = map(having("operator").client, ("dynamodb", "s3", "lambda", "sts"))
    key, bucket = items.key("forged", "forged"), names.bucket(ACCOUNT, REGION)
    parameter = names.role_parameter(ACCOUNT, shop.queue.dlq_url.rpartition("/")[2])
    delivery_role = json.loads(anyone("ssm").get_parameter(Name=parameter)["Parameter"]["Value"])["role"]

    assert not refused(functions.invoke, FunctionName=names.function("dispatch"), InvocationType="DryRun")
    for duty in ("triage", "sweep"):
        assert refused(functions.invoke, FunctionName=names.function(duty), InvocationType="DryRun")
    for table in map(names.table, (schema.LETTERS, schema.BOOKS)):
        assert refused(db.put_item, TableName=table, Item=key)
        assert refused(db.update_item, TableName=table, Key=key, UpdateExpression="REMOVE content")
        assert refused(db.delete_item, TableName=table, Key=key)
    assert refused(s3.put_object, Bucket=bucket, Key="letters/forged", Body=b"")
    assert refused(sts.assume_role, RoleArn=delivery_role, RoleSessionName="ada")
