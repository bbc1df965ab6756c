"""An account that had rules before Redrive: init, deploy, retry, destroy, and deploy again."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import pytest

from redrive.core.deployment.names import Names
from redrive.local.emulator import Emulator, running
from redrive.local.isolation import ACCOUNT, REGION
from redrive.local.queues import LocalQueue
from redrive.local.shop import THROTTLED, order
from redrive.local.waiting import until
from tests.e2e.adaptations import adapt
from tests.e2e.terminal import Terminal

SQS = f"arn:aws:sqs:{REGION}:{ACCOUNT}"
REJECTED = {"ERROR_CODE": "INVALID_PARAMETER", "ERROR_MESSAGE": "No."}
RULES_DLQ = f"{Names().queue_prefix}rules"
NEW_RULE = f"""
[[rule]]
name = "refunds"
bus = "legacy"
pattern = {{ source = ["refunds"] }}

[[rule.target]]
arn = "{SQS}:refunds"
input_template = '{{"refund":<id>}}'
input_paths = {{ id = "$.detail.id" }}
"""


@dataclass(frozen=True)
class Account:
    emulator: Emulator
    terminal: Terminal

    @property
    def settings(self) -> Path:
        return self.terminal.folder / "redrive.toml"

    def queue(self, name: str) -> LocalQueue:
        return LocalQueue.from_arn(self.emulator.client("sqs"), f"{SQS}:{name}")

    def cdk(self, verb: str, *options: str) -> None:
        assembly = self.emulator.sandbox.folder / "cdk.out"
        if verb == "deploy":
            self.emulator.python("redrive.local.app", assembly, self.settings).finish("Synthesis")
            adapt(assembly)
        self.emulator.cdk(verb, "Redrive", f"--app={assembly}", *options).finish(f"cdk {verb}")

    def dead_letter(self, dlq: str, name: str, failure: dict[str, str], body: str) -> None:
        """Each rule is named for its one target, unless the failure names another."""
        rule = f"arn:aws:events:{REGION}:{ACCOUNT}:rule/legacy/{name}"
        values = {"RULE_ARN": rule, "TARGET_ARN": f"{SQS}:{name}", **failure}
        attributes = {key: {"DataType": "String", "StringValue": value} for key, value in values.items()}
        queue = self.queue(dlq)
        queue.sqs.send_message(QueueUrl=queue.url, MessageBody=body, MessageAttributes=attributes)

    def wait_for(self, **totals: int) -> None:
        until(lambda: totals.items() <= self.terminal.record("redrive status").items(), str(totals), 30)

    def drift(self) -> list[tuple[str, str]]:
        found = map(json.loads, self.terminal.run("redrive doctor --json || [ $? = 1 ]").stdout.splitlines())
        checks = ("delivery-role", "letters-without-role")
        return [(each["check"], each["resource"]) for each in found if each["check"] in checks]

    def legacy(self) -> list[Any]:
        """All that Redrive must leave as it is."""
        events, dlq = self.emulator.client("events"), self.queue("orders-dlq")
        return [
            events.describe_rule(Name="orders", EventBusName="legacy") | {"ResponseMetadata": None},
            events.list_targets_by_rule(Rule="orders", EventBusName="legacy")["Targets"],
            dlq.sqs.get_queue_attributes(QueueUrl=dlq.url, AttributeNames=["Policy"])["Attributes"],
        ]


@pytest.fixture
def brownfield(tmp_path: Path) -> Iterator[Account]:
    with running(enforce_iam=True) as emulator:
        bootstrap = emulator.cdk("bootstrap", f"aws://{ACCOUNT}/{REGION}")
        sqs, events = map(emulator.client, ("sqs", "events"))
        events.create_event_bus(Name="legacy")
        rule = events.put_rule(Name="orders", EventBusName="legacy", EventPattern='{"source":["shop"]}')
        admit = {
            "Effect": "Allow",
            "Principal": {"Service": "events.amazonaws.com"},
            "Action": "sqs:SendMessage",
            "Resource": f"{SQS}:orders-dlq",
            "Condition": {"ArnEquals": {"aws:SourceArn": rule["RuleArn"]}},
        }
        policy = json.dumps({"Version": "2012-10-17", "Statement": [admit]})
        sqs.create_queue(QueueName="orders-dlq", Attributes={"Policy": policy})
        for name in ("orders", "refunds"):
            sqs.create_queue(QueueName=name)
        target = {"Id": "orders", "Arn": f"{SQS}:orders", "DeadLetterConfig": {"Arn": f"{SQS}:orders-dlq"}}
        events.put_targets(Rule="orders", EventBusName="legacy", Targets=[target])
        bootstrap.finish("cdk bootstrap")
        yield Account(emulator, Terminal.at(emulator.endpoint, tmp_path))
        # pytest shows this only if the test failed.
        print(emulator.server.stderr.read_bytes()[-6000:].decode(errors="replace"))


def test_an_account_is_adopted_left_and_reattached_with_every_letter_intact(brownfield: Account) -> None:
    # One story, since each part needs the deployment that the last has left.
    account, terminal, before = brownfield, brownfield.terminal, brownfield.legacy()
    terminal.run("redrive init")
    account.settings.write_text(account.settings.read_text() + NEW_RULE)
    account.cdk("deploy", "--require-approval=never")

    # An adopted queue's letter waits for an order, though its cause would pass.
    account.dead_letter("orders-dlq", "orders", THROTTLED, first := order(1))
    account.wait_for(parked=1)
    assert account.queue("orders").drain() == []
    terminal.run("redrive retry --state parked --yes")
    assert account.queue("orders").drain() == [first]

    # A configured rule delivers, and its letters need no order.
    refund = {"EventBusName": "legacy", "Source": "refunds", "DetailType": "Refund", "Detail": '{"id":7}'}
    account.emulator.client("events").put_events(Entries=[refund])
    account.dead_letter(RULES_DLQ, "refunds", THROTTLED, '{"refund":8}')
    assert account.queue("refunds").take(2) == ['{"refund":7}', '{"refund":8}']

    # One letter is in a table, one in the bucket, and one still in Redrive's DLQ when the stack goes.
    stored = [order(2), order(3, scan=Random(0).randbytes(20_000).hex())]
    for body in stored:
        account.dead_letter("orders-dlq", "orders", REJECTED, body)
    account.wait_for(parked=2, delivered=2)
    account.cdk("destroy", "--force")
    assert account.emulator.client("lambda").list_functions()["Functions"] == []
    assert account.drift() == [("letters-without-role", f"{SQS}:orders-dlq")]
    account.dead_letter(RULES_DLQ, "refunds", REJECTED, '{"refund":9}')

    reattach = f'[reattach]\nledger = true\nqueues = ["{RULES_DLQ}"]\n'
    account.settings.write_text(account.settings.read_text() + reattach)
    account.cdk("deploy", "--require-approval=never")

    account.wait_for(received=5, parked=3, delivered=2)
    terminal.run("redrive retry --state parked --yes")
    assert sorted(account.queue("orders").drain()) == sorted(stored)
    assert account.queue("refunds").drain() == ['{"refund":9}']
    assert account.legacy() == before


def test_a_new_api_destination_is_found_described_and_reached_with_no_role_of_ones_own(
    brownfield: Account,
) -> None:
    account, terminal = brownfield, brownfield.terminal
    events, states = map(account.emulator.client, ("events", "stepfunctions"))
    terminal.run("redrive init")
    account.cdk("deploy", "--require-approval=never")
    assert account.drift() == []

    # A team adds a rule. Nothing is put on its bus, so the emulator never calls the endpoint.
    key = {"ApiKeyAuthParameters": {"ApiKeyName": "key", "ApiKeyValue": "hunter2"}}
    login = events.create_connection(Name="crm", AuthorizationType="API_KEY", AuthParameters=key)[
        "ConnectionArn"
    ]
    hook = events.create_api_destination(
        Name="crm", ConnectionArn=login, InvocationEndpoint="https://crm.test/orders/*", HttpMethod="PUT"
    )["ApiDestinationArn"]
    events.put_rule(Name="crm", EventBusName="legacy", EventPattern='{"source":["crm"]}')
    target = {
        "Id": "crm",
        "Arn": hook,
        "RoleArn": f"arn:aws:iam::{ACCOUNT}:role/events",
        "HttpParameters": {"PathParameterValues": ["eu"]},
        "DeadLetterConfig": {"Arn": f"{SQS}:orders-dlq"},
    }
    events.put_targets(Rule="crm", EventBusName="legacy", Targets=[target])
    account.dead_letter("orders-dlq", "crm", {**THROTTLED, "TARGET_ARN": hook}, body := order(1))
    account.wait_for(parked=1)
    assert account.drift() == [("delivery-role", f"{SQS}:orders-dlq")]

    terminal.run("redrive init --update")
    account.cdk("deploy", "--require-approval=never")
    assert account.drift() == []
    terminal.run("redrive retry --state parked --yes")

    account.wait_for(delivered=1)
    (relay,) = states.list_state_machines()["stateMachines"]
    (execution,) = states.list_executions(stateMachineArn=relay["stateMachineArn"])["executions"]
    assert json.loads(states.describe_execution(executionArn=execution["executionArn"])["output"]) == {
        "ApiEndpoint": "https://crm.test/orders/eu",
        "Method": "PUT",
        "InvocationConfig": {"ConnectionArn": login},
        "Headers": {"content-type": "application/json; charset=utf-8"},
        "QueryParameters": {},
        "RequestBody": body,
    }
