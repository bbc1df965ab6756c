"""What the emulator's IAM cannot show of the three policies. tests/e2e/test_operators.py has the rest."""

import aws_cdk as cdk
import pytest
from aws_cdk import aws_kms as kms

from redrive.cdk import Triage
from tests.cdk.deployed import ACCOUNT, REGION, Deployed, arn, grants, listed

BUCKET = f"arn:aws:s3:::redrive-prod-{ACCOUNT}-{REGION}"
ORDERS = arn("dynamodb", "table/redrive-prod-orders")


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    app = cdk.App(outdir=str(tmp_path_factory.mktemp("cdk.out")))
    stack = cdk.Stack(app, "Redrive")
    Triage(stack, "Triage", config=None, name="prod", encryption_key=kms.Key(stack, "Key"))
    return Deployed(app)


def policy(deployed, name):
    found = deployed.one(
        "Redrive", "AWS::IAM::ManagedPolicy", ManagedPolicyName=f"redrive-prod-{name}-{REGION}"
    )
    return found["PolicyDocument"]


def statement(document, action):
    (found,) = (each for each in document["Statement"] if action in listed(each["Action"]))
    return found


def test_each_policy_includes_the_one_before(deployed):
    viewer, reader, operator = (grants(policy(deployed, n)) for n in ("viewer", "payload-reader", "operator"))

    assert viewer < reader < operator


def test_the_only_part_of_the_letters_that_a_viewer_reads_holds_keys_alone(deployed):
    table = deployed.one("Redrive", "AWS::DynamoDB::Table", TableName="redrive-prod-letters")
    projections = {each["IndexName"]: each["Projection"] for each in table["GlobalSecondaryIndexes"]}

    (index,) = (on for _, on in grants(policy(deployed, "viewer")) if "letters" in on or BUCKET in on)

    assert projections[index.partition("/index/")[2]] == {"ProjectionType": "KEYS_ONLY"}


def test_a_payload_reader_may_finish_a_search_by_reading_the_table(deployed):
    scan = ("dynamodb:Scan", arn("dynamodb", "table/redrive-prod-letters"))

    assert scan in grants(policy(deployed, "payload-reader"))


def test_an_operator_adds_only_the_means_to_give_orders_and_to_drill(deployed):
    added = grants(policy(deployed, "operator")) - grants(policy(deployed, "payload-reader"))

    assert {(action, on) for action, on in added if not action.startswith("kms:")} == {
        ("dynamodb:PutItem", ORDERS),
        ("dynamodb:DeleteItem", ORDERS),
        ("s3:PutObject", f"{BUCKET}/orders/*"),
        ("s3:PutObject", f"{BUCKET}-*/orders/*"),
        ("lambda:InvokeFunction", arn("lambda", "function:redrive-prod-dispatch")),
        ("ssm:GetParametersByPath", arn("ssm", "parameter/redrive/prod/queues")),
        ("events:ListTargetsByRule", arn("events", "rule/*")),
        ("events:PutEvents", arn("events", "event-bus/redrive-prod-drill")),
        ("sqs:GetQueueAttributes", arn("sqs", "redrive-prod--drill")),
        *(
            (action, arn("sqs", f"redrive-prod-drill-{queue}"))
            for action in ("sqs:ReceiveMessage", "sqs:DeleteMessage")
            for queue in ("target", "witness")
        ),
    }


def test_whoever_lists_a_rules_targets_may_use_its_buss_key_through_eventbridge_alone(deployed):
    sweep = deployed.role_policy("Redrive", f"redrive-prod-sweep-{REGION}")

    for document in (sweep, policy(deployed, "operator")):
        (found,) = (each for each in document["Statement"] if each["Resource"] == arn("kms", "key/*", "*"))
        assert found["Action"] == "kms:Decrypt"
        assert found["Condition"] == {"StringEquals": {"kms:ViaService": [f"events.{REGION}.amazonaws.com"]}}


def test_an_operator_can_delete_a_pause_but_not_a_job(deployed):
    condition = statement(policy(deployed, "operator"), "dynamodb:DeleteItem")["Condition"]

    assert condition == {"ForAllValues:StringEquals": {"dynamodb:LeadingKeys": ["pause", "limit"]}}


@pytest.mark.parametrize(
    ("name", "actions", "services"),
    [
        ("viewer", ["kms:Decrypt"], ["dynamodb"]),
        ("payload-reader", ["kms:Decrypt"], ["dynamodb", "s3"]),
        ("operator", ["kms:Decrypt", "kms:GenerateDataKey"], ["dynamodb", "s3"]),
    ],
)
def test_the_key_can_be_used_only_through_the_ledgers_services(deployed, name, actions, services):
    key = deployed.one("Redrive", "AWS::SNS::Topic")["KmsMasterKeyId"]
    (found,) = (each for each in policy(deployed, name)["Statement"] if each["Resource"] == key)

    assert listed(found["Action"]) == actions
    assert found["Condition"] == {
        "StringEquals": {"kms:ViaService": [f"{each}.{REGION}.amazonaws.com" for each in services]}
    }
