"""What `[[queue]]`, `[[rule]]`, `[reattach]` and the drill add to the stack of a Triage."""

import json
import re

import aws_cdk as cdk
import cfnlint
import pytest
from aws_cdk import aws_sqs as sqs
from cdk_nag import AwsSolutionsChecks

from redrive.cdk import Triage
from redrive.core.errors import InputError
from tests.cdk.deployed import ACCOUNT, HERE, REGION, Deployed, arn, grants, listed, rule, size

OTHER = "222222222222"
ORDERS_DLQ, ORDERS_RULE, CHARGE = (
    arn("sqs", "orders-dlq"),
    arn("events", "rule/shop/orders"),
    arn("lambda", "function:charge"),
)
THEIR_DLQ, THEIR_ROLE = arn("sqs", "their-dlq", OTHER), arn("iam", "role/delivery", OTHER)
CLUSTER, HOOK = arn("ecs", "cluster/jobs"), arn("events", "api-destination/hook/1234")
SETTINGS = f"""
[[queue]]
arn = "{ORDERS_DLQ}"
rules = ["{ORDERS_RULE}"]
targets = ["{CHARGE}", "{CLUSTER}", "{HOOK}"]

[[queue]]
arn = "{THEIR_DLQ}"
role = "{THEIR_ROLE}"

[[queue]]
arn = "{arn("sqs", "far-dlq", region="eu-west-1")}"

[[rule]]
name = "refunds"
bus = "shop"
pattern = '{{"detail": {{"reason": [null]}}}}'

[[rule.target]]
arn = "{arn("sqs", "refunds.fifo")}"
message_group = "all"
input_template = '{{"id": <id>}}'
input_paths = {{ id = "$.detail.id" }}
retry_attempts = 0
max_event_age = "1h"

[[rule]]
name = "nightly"
schedule = "cron(0 3 * * ? *)"
group = "batch"
target = [{{ arn = "{CHARGE}", input = {{ all = true }} }}]
"""


def app_with(folder, settings, env=HERE):
    (folder / "redrive.toml").write_text(settings)
    app = cdk.App(outdir=str(folder / "cdk.out"))
    return app, Triage(cdk.Stack(app, "Redrive", env=env), "Triage", config=folder / "redrive.toml")


@pytest.fixture(scope="module")
def configured(tmp_path_factory):
    return app_with(tmp_path_factory.mktemp("configured"), SETTINGS)[0]


@pytest.fixture(scope="module")
def deployed(configured):
    return Deployed(configured)


def role_of(deployed, queue):
    account, name = queue.split(":")[-2:]
    parameter = deployed.one(
        "Redrive", "AWS::SSM::Parameter", Name=f"/redrive/default/queues/{account}/{name}"
    )
    return json.loads(parameter["Value"])["role"]


def managed(deployed, role):
    policies = deployed.all("Redrive", "AWS::IAM::ManagedPolicy")
    return [each["PolicyDocument"] for each in policies if role in each.get("Roles", ())]


def warning(deployed, text):
    (found,) = (each for each in deployed.warnings("Redrive") if text in each)
    return found


def test_triage_reads_the_adopted_queues_of_its_region_and_their_policies_are_left_alone(deployed):
    read = {each["EventSourceArn"] for each in deployed.all("Redrive", "AWS::Lambda::EventSourceMapping")}
    (policy,) = managed(deployed, f"redrive-default-triage-{REGION}")

    assert {each for each in read if "redrive-default--" not in each} == {ORDERS_DLQ, THEIR_DLQ}
    assert {queue for _, queue in grants(policy)} == {ORDERS_DLQ, THEIR_DLQ}
    assert "leaves out" in warning(deployed, "eu-west-1")
    for each in deployed.all("Redrive", "AWS::SQS::QueuePolicy"):
        assert all(queue.startswith("redrive-default-") for queue in each["Queues"])


def test_a_delivery_role_reaches_what_its_queue_lists_and_synthesis_says_what_it_cannot(deployed):
    policy = deployed.role_policy("Redrive", role_of(deployed, ORDERS_DLQ).rpartition("/")[2])

    assert {on for action, on in grants(policy) if action != "kms:Decrypt"} == {ORDERS_RULE, CHARGE}
    assert "[[queue.ecs_task]]" in warning(deployed, CLUSTER)
    assert "[[queue.api_destination]]" in warning(deployed, HOOK)


def test_another_accounts_queue_is_delivered_under_its_own_role_and_its_owner_gets_the_statement(deployed):
    (policy,) = managed(deployed, f"redrive-default-dispatch-{REGION}")
    statement = json.loads(re.search(r"{.*}", warning(deployed, f"Account {OTHER}"))[0])

    assert role_of(deployed, THEIR_DLQ) == THEIR_ROLE
    assert grants(policy) == {("sts:AssumeRole", THEIR_ROLE), ("iam:SimulatePrincipalPolicy", THEIR_ROLE)}
    assert statement["Resource"] == THEIR_DLQ
    assert statement["Condition"] == {
        "ArnEquals": {"aws:PrincipalArn": arn("iam", f"role/redrive-default-triage-{REGION}")}
    }


def test_a_rule_has_its_settings_and_its_groups_dlq(deployed):
    refunds, nightly = (
        deployed.one("Redrive", "AWS::Events::Rule", Name=name) for name in ("refunds", "nightly")
    )
    ((queue,), (function,)) = refunds["Targets"], nightly["Targets"]

    assert json.loads(refunds["EventPattern"]) == {"detail": {"reason": [None]}}
    assert queue["InputTransformer"] == {
        "InputTemplate": '{"id": <id>}',
        "InputPathsMap": {"id": "$.detail.id"},
    }
    assert queue["RetryPolicy"] == {"MaximumRetryAttempts": 0, "MaximumEventAgeInSeconds": 3600}
    assert queue["SqsParameters"] == {"MessageGroupId": "all"}
    assert queue["DeadLetterConfig"]["Arn"] == arn("sqs", "redrive-default--rules")
    assert (nightly["ScheduleExpression"], function["Input"]) == ("cron(0 3 * * ? *)", '{"all":true}')
    assert function["DeadLetterConfig"]["Arn"] == arn("sqs", "redrive-default--rules_batch")


def test_a_rules_execution_role_serves_that_rule_and_its_targets_alone(deployed):
    (role,) = (
        each for each in deployed.all("Redrive", "AWS::IAM::Role") if "nightly" in each.get("Description", "")
    )
    (trust,), (policy,) = role["AssumeRolePolicyDocument"]["Statement"], role["Policies"]

    assert trust["Condition"] == {"ArnEquals": {"aws:SourceArn": arn("events", "rule/nightly")}}
    assert grants(policy["PolicyDocument"]) == {("lambda:InvokeFunction", CHARGE)}


def test_adopted_and_configured_rules_have_alarms_and_the_drill_has_none(deployed):
    watched = {
        each["Value"]
        for alarm in deployed.all("Redrive", "AWS::CloudWatch::Alarm")
        for each in alarm["Dimensions"]
    }

    assert {"orders", "orders-dlq", "refunds", "nightly"} <= watched
    assert not [each for each in watched if "drill" in each or each == "their-dlq"]


def test_the_drills_target_admits_nobody_but_its_delivery_role_may_send_to_it(deployed):
    def admitted(name):
        policy = deployed.one("Redrive", "AWS::SQS::QueuePolicy", Queues=[name])["PolicyDocument"]
        return [each["Condition"] for each in policy["Statement"] if each["Effect"] == "Allow"]

    role = role_of(deployed, arn("sqs", "redrive-default--drill")).rpartition("/")[2]
    drill = arn("events", "rule/redrive-default-drill/drill")

    assert admitted("redrive-default-drill-target") == []
    for name in ("redrive-default-drill-witness", "redrive-default--drill"):
        assert [listed(each["ArnEquals"]["aws:SourceArn"]) for each in admitted(name)] == [[drill]]
    assert ("sqs:SendMessage", arn("sqs", "redrive-default-drill-target")) in grants(
        deployed.role_policy("Redrive", role)
    )


def test_the_linters_find_nothing_new_but_keys_and_dlqs(configured, deployed):
    found = {
        violation.rule_name.removeprefix("AwsSolutions-")
        for violation in AwsSolutionsChecks().validate_scope(configured).violations
        for each in violation.violating_resources
        if re.search("/Adopted/|/Rules/|--rules", each.construct_path)
    }

    # An ARN does not say whether its resource has a key, so any may be used, by way of its service.
    # SQS3 asks for a DLQ's DLQ.
    assert found == {f"IAM5[Resource::arn:<AWS::Partition>:kms:{REGION}:*:key/*]", "SQS3"}
    matches = cfnlint.lint(
        json.dumps(deployed.templates["Redrive"]), config=cfnlint.ManualArgs(regions=[REGION])
    )
    assert {each.rule.id for each in matches} == {"W3005"}


def queues(count, rules_each=1, targets_each=2):
    """Queues whose names are all as long as AWS allows."""

    def arns(service, prefix, longest, queue, number):
        return [arn(service, prefix + f"{queue}-{n}-".ljust(longest, "x")) for n in range(number)]

    return "".join(
        f'[[queue]]\narn = "{arn("sqs", f"{n}-".ljust(80, "x"))}"\n'
        f"rules = {arns('events', 'rule/shop/', 64, n, rules_each)}\n"
        f"targets = {arns('lambda', 'function:', 64, n, targets_each)}\n"
        for n in range(count)
    )


def test_sixty_rules_with_a_queue_each_fit_one_stack(tmp_path):
    deployed = Deployed(app_with(tmp_path, queues(60))[0])
    template, triage = deployed.templates["Redrive"], f"redrive-default-triage-{REGION}"
    policies = managed(deployed, triage)

    assert len(template["Resources"]) <= 500
    assert len(json.dumps(template, indent=1)) < 1_000_000
    assert size(deployed.role_policy("Redrive", triage)) < 10_240
    assert max(map(size, policies)) <= 6_144
    assert len({queue for each in policies for _, queue in grants(each)}) == 60


def test_sixty_rules_that_share_a_queue_fit_its_delivery_role(tmp_path):
    deployed = Deployed(app_with(tmp_path, queues(1, rules_each=60, targets_each=300))[0])
    policies = managed(deployed, role_of(deployed, arn("sqs", "0-".ljust(80, "x"))).rpartition("/")[2])

    assert max(map(size, policies)) <= 6_144
    assert len({on for each in policies for action, on in grants(each) if action != "kms:Decrypt"}) == 360


def test_more_than_a_stack_holds_is_refused_with_the_remedy(tmp_path):
    app, _ = app_with(tmp_path, queues(1, rules_each=230))

    with pytest.raises(RuntimeError, match="Set alarms = false"):
        app.synth()


def test_a_stack_that_does_not_know_its_region_cannot_choose_between_two(tmp_path):
    with pytest.raises(InputError, match="Give it an `env`"):
        app_with(tmp_path, SETTINGS, env=None)


def test_a_queue_cannot_be_both_adopted_and_passed_to_protect(tmp_path):
    app, triage = app_with(tmp_path, f'[[queue]]\narn = "{ORDERS_DLQ}"')
    shop = cdk.Stack(app, "Shop", env=HERE)

    with pytest.raises(InputError, match="one delivery role"):
        triage.protect(
            rule(shop, "Orders"), dead_letter_queue=sqs.Queue.from_queue_arn(shop, "Dlq", ORDERS_DLQ)
        )


def test_a_payload_bucket_in_another_region_can_be_reattached(tmp_path):
    settings = 'residency.allowed_regions = ["eu-west-1"]\nreattach.payload_regions = ["eu-west-1"]'

    resources = Deployed(app_with(tmp_path, settings)[0]).templates["Redrive-default-payloads-eu-west-1"][
        "Resources"
    ]

    assert [each["Type"] for each in resources.values()] == ["AWS::S3::BucketPolicy"]


def test_what_is_reattached_is_not_made_again_but_gets_its_policy_back(tmp_path):
    dlq = "redrive-default--shop-d00aae6b"
    app, triage = app_with(tmp_path, f'[reattach]\nledger = true\nqueues = ["{dlq}"]')
    triage.protect(rule(cdk.Stack(app, "Shop", env=HERE), "Orders", rule_name="orders"))

    deployed = Deployed(app)

    assert deployed.all("Redrive", "AWS::DynamoDB::Table") == deployed.all("Redrive", "AWS::S3::Bucket") == []
    assert deployed.one("Redrive", "AWS::S3::BucketPolicy")["Bucket"] == f"redrive-default-{ACCOUNT}-{REGION}"
    assert deployed.all("Shop", "AWS::SQS::Queue") == deployed.warnings("Shop") == []
    assert deployed.dlq("Shop") == deployed.admission("Shop")["Resource"] == arn("sqs", dlq)


def test_giving_a_queue_a_role_updates_its_parameter_in_place(tmp_path_factory):
    def parameters(more):
        app, _ = app_with(tmp_path_factory.mktemp("role"), f'[[queue]]\narn = "{ORDERS_DLQ}"\n{more}')
        resources = Deployed(app).templates["Redrive"]["Resources"]
        return {id for id, each in resources.items() if each["Type"] == "AWS::SSM::Parameter"}

    assert parameters(f'targets = ["{CHARGE}"]') == parameters(f'role = "{THEIR_ROLE}"')
