"""CloudFormation replaces a resource whose logical id or name changes, and its letters stay behind."""

import aws_cdk as cdk
from aws_cdk import aws_sqs as sqs

import infra
from redrive.cdk import Triage
from tests.cdk.deployed import ACCOUNT, REGION, Deployed, arn

NAMED_BY = {
    "AWS::DynamoDB::Table": "TableName",
    "AWS::S3::Bucket": "BucketName",
    "AWS::SQS::Queue": "QueueName",
}
SETTINGS = f"""
[[rule]]
name = "nightly"
schedule = "rate(1 day)"
target = [{{ arn = "{arn("sqs", "orders")}" }}]
"""
# Never change a line: every deployment has these. A new resource that holds data adds one.
KEPT = {
    "Redrive/TriageLedgerLettersC350E1B1": "redrive-default-letters",
    "Redrive/TriageLedgerBooks9573AE16": "redrive-default-books",
    "Redrive/TriageLedgerOrdersA2C39ADC": "redrive-default-orders",
    "Redrive/TriageLedgerPayloads6B05FA74": "redrive-default-111111111111-ap-southeast-2",
    "Redrive/redrivedefaultrulesQueue3BF0969D": "redrive-default--rules",
    "RedriveShop/redrivedefaultQueue559D5F11": "redrive-default--redriveshop-ab67f844",
    "Ordered/redrivedefaultfifoQueue6945E42E": "redrive-default--ordered-00787747.fifo",
}


def test_what_holds_data_keeps_its_logical_id_and_its_name(app, tmp_path, monkeypatch):
    monkeypatch.setenv("CDK_DEFAULT_ACCOUNT", ACCOUNT)
    monkeypatch.setenv("CDK_DEFAULT_REGION", REGION)
    (tmp_path / "redrive.toml").write_text(SETTINGS)
    infra.build(app, str(tmp_path / "redrive.toml"))
    ordered = cdk.Stack(app, "Ordered")
    Triage.from_name(ordered, "Triage").protect(sqs.Queue(ordered, "Work", fifo=True))

    deployed = Deployed(app)

    kept = {
        f"{stack}/{id}": deployed.value(stack, resource["Properties"][NAMED_BY[resource["Type"]]])
        for stack, template in deployed.templates.items()
        for id, resource in template["Resources"].items()
        if (resource.get("DeletionPolicy"), resource.get("UpdateReplacePolicy"))
        == ("RetainExceptOnCreate", "Retain")
    }
    assert kept == KEPT
