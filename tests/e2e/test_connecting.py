"""The examples of the how-to pages, each deployed beside a Redrive whose own stack does not change."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import cfnlint
import pytest
from samtranslator.parser.parser import Parser
from samtranslator.translator.translator import Translator

from redrive.local.deployment import ShopTarget
from redrive.local.isolation import ACCOUNT, REGION
from redrive.local.shop import THROTTLED, Shop, order
from redrive.local.waiting import until
from tests.cdk import deployed
from tests.cdk.deployed import listed
from tests.connect import serverless, terraform, typescript
from tests.connect.cloudformation import load
from tests.docs.pages import DOCS, blocks, lines_of
from tests.e2e.adaptations import adapt, path_style
from tests.e2e.terminal import Terminal

SAM, CLOUDFORMATION = blocks(DOCS / "how-to/protect-sam-rules.md", "yaml")
[SERVERLESS] = blocks(DOCS / "how-to/protect-sam-rules.md", "yml")
TERRAFORM_PAGE = DOCS / "how-to/protect-terraform-rules.md"
[TERRAFORM] = blocks(TERRAFORM_PAGE, "hcl")
# What that page takes the reader to have.
CHARGE = """
resource "aws_lambda_function" "charge" {
  function_name = "charge"
  role          = aws_iam_role.charge.arn
  runtime       = "python3.13"
  handler       = "index.handler"
  filename      = "${path.module}/index.py"
}
resource "aws_iam_role" "charge" {
  name = "charge"
  assume_role_policy = jsonencode({
    Statement = [
      { Effect = "Allow", Principal = { Service = "lambda.amazonaws.com" }, Action = "sts:AssumeRole" }
    ]
  })
}
"""
[TYPESCRIPT] = blocks(DOCS / "how-to/protect-typescript-cdk-rules.md", "typescript")
APP = """
import * as cdk from 'aws-cdk-lib';
import { Shipping } from './shipping';

const defaultStackSynthesizer = new cdk.CliCredentialsStackSynthesizer();
const app = new cdk.App({ outdir: '.', defaultStackSynthesizer });
new Shipping(app, 'Shipping');
app.synth();
"""


def naming_the_default_bus(node: dict[str, Any]) -> dict[str, Any]:
    """AWS leaves the default bus out of a rule's ARN. ministack authorizes DescribeRule with it in."""
    if "events:DescribeRule" not in node.get("Action", ()):
        return node
    rules = node["Resource"] if "Fn::Split" in node["Resource"] else listed(node["Resource"])
    parts = {"Fn::Split": [":rule/", {"Fn::Join": [",", rules]}]}
    return node | {"Resource": {"Fn::Split": [",", {"Fn::Join": [":rule/default/", parts]}]}}


class Teams:
    """Deploys and removes teams' stacks."""

    def __init__(self, shop: Shop, folder: Path) -> None:
        self.shop, self.folder, self.client = shop, folder, shop.deployment.emulator.client
        self.stacks: list[str] = []
        self.capability = "CAPABILITY_IAM"
        (folder / "index.py").write_text("def handler(event, context): pass")
        shop.deployment.redrive("connect", "--format", "cloudformation", "--out", str(folder))
        self.template = self.adapted(load((folder / "redrive.yaml").read_text()))

    def adapted(self, template: dict[str, Any]) -> str:
        (file := self.folder / "team.template.json").write_text(
            json.dumps(json.loads(json.dumps(template), object_hook=naming_the_default_bus))
        )
        adapt(self.folder)
        return file.read_text()

    def uploaded(self) -> str:
        """As `aws cloudformation package` and `sam deploy` do."""
        s3 = self.client("s3")
        s3.create_bucket(Bucket="teams")
        s3.put_object(Bucket="teams", Key="redrive.yaml", Body=self.template)
        return "https://s3.amazonaws.com/teams/redrive.yaml"

    def deploy(self, name: str, template: str, **parameters: str) -> dict[str, str]:
        cloudformation = self.client("cloudformation")
        given = [{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()]
        cloudformation.create_stack(
            StackName=name, TemplateBody=template, Parameters=given, Capabilities=[self.capability]
        )
        self.stacks.append(name)
        until(lambda: not self._describe(name)["StackStatus"].endswith("IN_PROGRESS"), f"{name} to deploy")
        stack = self._describe(name)
        assert stack["StackStatus"] == "CREATE_COMPLETE", cloudformation.describe_stack_events(StackName=name)
        return {each["OutputKey"]: each["OutputValue"] for each in stack.get("Outputs", ())}

    def remove(self) -> None:
        cloudformation = self.client("cloudformation")
        for name in self.stacks:
            cloudformation.delete_stack(StackName=name)
        until(lambda: not {each["StackName"] for each in self._all()} & set(self.stacks), "the stacks to go")

    def target_of(self, rule: str) -> ShopTarget:
        events = self.client("events")
        [target] = events.list_targets_by_rule(Rule=rule)["Targets"]
        dlq = self.shop.deployment.queue(target["DeadLetterConfig"]["Arn"])
        return ShopTarget(events.describe_rule(Name=rule)["Arn"], target["Arn"], dlq.url, transformed=False)

    def _all(self) -> list[dict[str, Any]]:
        return self.client("cloudformation").describe_stacks()["Stacks"]

    def _describe(self, name: str) -> dict[str, Any]:
        return next(each for each in self._all() if each["StackName"] == name)


@pytest.fixture
def teams(shop: Shop, tmp_path: Path) -> Iterator[Teams]:
    yield (teams := Teams(shop, tmp_path))
    teams.remove()


def nested(teams: Teams) -> str:
    text = CLOUDFORMATION.replace("redrive/redrive.yaml", teams.uploaded())
    return teams.adapted(load(text))


def sam(teams: Teams) -> str:
    text = SAM.replace("redrive/redrive.yaml", teams.uploaded())
    return teams.adapted(Translator({}, Parser()).translate(load(text), {}))


def cdk_app(teams: Teams) -> str:
    typescript.run(teams.folder, APP, shipping=TYPESCRIPT)
    return teams.adapted(json.loads((teams.folder / "Shipping.template.json").read_bytes()))


def serverless_service(teams: Teams) -> str:
    teams.capability = "CAPABILITY_NAMED_IAM"  # The Framework names its role, and always asks for this.
    teams.uploaded()
    text = path_style(SERVERLESS.replace("YOUR_BUCKET", "teams"))
    template, archive = serverless.package(
        teams.folder, text, "teams", teams.shop.deployment.emulator.environment
    )
    key = template["Resources"]["ReceiptsLambdaFunction"]["Properties"]["Code"]["S3Key"]
    teams.client("s3").put_object(Bucket="teams", Key=key, Body=archive)
    assert cfnlint.lint(json.dumps(template), config={"ignore_checks": ["W"]}) == []
    return teams.adapted(template)


def terraform_module(teams: Teams) -> str:
    """Terraform itself is not run. CloudFormation makes the resources that the example comes to."""
    teams.capability = "CAPABILITY_NAMED_IAM"
    [connect] = lines_of(TERRAFORM_PAGE)
    Terminal.at(teams.shop.deployment.emulator.endpoint, teams.folder).run(connect)
    text = json.dumps(terraform.as_template(terraform.Module(TERRAFORM + CHARGE, teams.folder)))
    text = text.replace(deployed.ACCOUNT, ACCOUNT).replace(deployed.REGION, REGION)
    return teams.adapted(json.loads(re.sub(r'"(ssm:/.*?)"', r'"{{resolve:\1}}"', text)))


@pytest.mark.parametrize(
    ("rule", "build"),
    [
        ("invoices", nested),
        ("receipts", sam),
        ("receipts", serverless_service),
        ("shipping", cdk_app),
        ("orders", terraform_module),
    ],
)
def test_an_examples_dead_letter_is_redriven_under_its_own_role(
    teams: Teams, rule: str, build: Callable[[Teams], str], monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("AWS_DEFAULT_REGION", REGION)  # SAM's translator takes the partition from it.
    teams.deploy(rule, build(teams))
    target, shop = teams.target_of(rule), teams.shop
    failures = teams.client("lambda").get_function_event_invoke_config(
        FunctionName=target.target_arn, Qualifier="$LATEST"
    )
    destination = failures["DestinationConfig"]["OnFailure"]["Destination"]
    assert shop.deployment.queue(destination).url == target.dlq_url
    role = teams.client("lambda").get_function_configuration(FunctionName=target.target_arn)["Role"]
    [sending] = teams.client("iam").simulate_principal_policy(
        PolicySourceArn=role, ActionNames=["sqs:SendMessage"], ResourceArns=[destination]
    )["EvaluationResults"]
    assert sending["EvalDecision"] == "allowed"

    shop.dead_letter(target, THROTTLED, [order(1)])
    # The shop's own role could deliver this one.
    shop.dead_letter(replace(shop.queue, dlq_url=target.dlq_url), THROTTLED, [order(2)])

    (incident,) = shop.status_when(delivered=1, held=1)["incidents"]
    assert (incident["target"], incident["cause"]) == (shop.queue.target_arn, "denied")
    assert shop.deployment.queue(shop.queue.target_arn).drain() == []


def test_the_template_alone_connects_lists_of_rules_and_targets_twice_in_one_account(teams: Teams) -> None:
    shop, sqs, events = teams.shop, teams.client("sqs"), teams.client("events")
    names = ("left-1", "left-2", "right")
    queues = {name: f"arn:aws:sqs:{REGION}:{ACCOUNT}:{name}" for name in names}
    rules = {name: events.put_rule(Name=name, EventPattern='{"source":["x"]}')["RuleArn"] for name in names}
    for stack, own in (("left", names[:2]), ("right", names[2:])):
        lists = {"RuleArns": ",".join(map(rules.get, own)), "TargetArns": ", ".join(map(queues.get, own))}
        dlq = teams.deploy(stack, teams.template, Deployment="default", **lists)["DeadLetterQueueArn"]
        for name in own:
            sqs.create_queue(QueueName=name)
            events.put_targets(
                Rule=name, Targets=[{"Id": "a", "Arn": queues[name], "DeadLetterConfig": {"Arn": dlq}}]
            )

    bodies = {name: order(number) for number, name in enumerate(names)}
    for name, body in bodies.items():
        shop.dead_letter(teams.target_of(name), THROTTLED, [body])

    shop.status_when(delivered=3)
    for name, body in bodies.items():
        assert shop.deployment.queue(queues[name]).drain() == [body]
        events.remove_targets(Rule=name, Ids=["a"])
        events.delete_rule(Name=name)
