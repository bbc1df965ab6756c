import json
from types import SimpleNamespace

import aws_cdk as cdk
import pytest
from aws_cdk import aws_events_targets as targets

from redrive.cdk import Triage
from redrive.core.errors import InputError
from redrive.core.incidents.claims import Claims
from redrive.core.letters.enums import Origin
from tests.cdk.deployed import HERE, REGION, Deployed, arn, function, grants, rule

SECRET = arn("secretsmanager", "secret:pager-AbCdEf", region="us-west-2")
SETTINGS = f"""
[alerts]
slack_secret = "redrive/slack"

[[team]]
name = "payments"
rules = "payment-*"
email = "payments@example.com"
pagerduty_secret = "{SECRET}"

[[team]]
name = "shipping"
queues = "parcels-dlq"
topic_arn = "{arn("sns", "shipping")}"

[[team]]
name = "search"
slack_secret = "search/slack"

[[queue]]
arn = "{arn("sqs", "parcels-dlq")}"
rules = "{arn("events", "rule/parcel-sent")}"
targets = "{arn("sqs", "labels")}"
"""
PAYMENTS = arn("sns", "redrive-default--team-payments")


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    (config := folder / "redrive.toml").write_text(SETTINGS)
    app = cdk.App(outdir=str(folder / "cdk.out"))
    triage = Triage(stack := cdk.Stack(app, "Redrive", env=HERE), "Triage", config=config)
    charge = targets.LambdaFunction(function(stack, "charge"))
    triage.protect(rule(stack, "Taken", charge, rule_name="payment-taken"))
    triage.protect(rule(stack, "Indexed", rule_name="indexed"), team="search")
    triage.protect(rule(stack, "Packed", rule_name="payment-packed"), team="shipping")
    triage.protect(rule(stack, "Other", rule_name="other"))
    return Deployed(app)


def test_the_sweep_reaches_each_channel_and_no_other_secret(deployed):
    policies = deployed.all("Redrive", "AWS::IAM::ManagedPolicy")
    (policy,) = [each for each in policies if each.get("Roles") == [f"redrive-default-sweep-{REGION}"]]
    assert {each for each in grants(policy["PolicyDocument"]) if not each[0].startswith("kms")} == {
        ("sns:Publish", PAYMENTS),
        ("sns:Publish", arn("sns", "shipping")),
        ("secretsmanager:GetSecretValue", SECRET),
        ("secretsmanager:GetSecretValue", f"{SECRET}-??????"),
        ("secretsmanager:GetSecretValue", arn("secretsmanager", "secret:redrive/slack-??????")),
        ("secretsmanager:GetSecretValue", arn("secretsmanager", "secret:search/slack-??????")),
    }
    assert deployed.one("Redrive", "AWS::SNS::Subscription")["TopicArn"] == PAYMENTS


def test_a_teams_alarms_reach_its_topic(deployed):
    main = deployed.one("Redrive", "AWS::SSM::Parameter", Name="/redrive/default/alarm-topic")["Value"]
    lost = [each for each in deployed.all("Redrive", "AWS::CloudWatch::Alarm") if "lost" in each["AlarmName"]]
    assert {each["Dimensions"][-1]["Value"]: each["AlarmActions"] for each in lost} == {
        "payment-taken": [PAYMENTS],
        "charge": [PAYMENTS],
        "payment-packed": [arn("sns", "shipping")],
        "parcel-sent": [arn("sns", "shipping")],
        "indexed": [main],
        "other": [main],
    }


def claims(deployed, stack):
    values = [
        json.loads(each["Value"])
        for each in deployed.all(stack, "AWS::SSM::Parameter")
        if '"team' in each["Value"]
    ]
    return [(each.get("team"), each.get("teams")) for each in values]


def test_triage_is_told_the_claims_and_whose_function_a_matching_rule_invokes(deployed):
    teams = {
        "payments": [arn("lambda", "function:charge")],
        "search": [arn("events", "rule/indexed")],
        "shipping": [arn("events", "rule/payment-packed")],
    }
    assert claims(deployed, "Redrive") == [(None, teams)]


def test_a_stack_that_is_one_teams_claims_its_whole_queue(app, stack, triage):
    for number in range(3):
        triage.protect(rule(stack, f"Rule{number}"), team="payments")
    assert claims(Deployed(app), "Shop") == [("payments", None)]
    parameters = app.synth().get_stack_by_name("Shop").template["Parameters"].values()
    assert "/redrive/prod/teams/payments/alarm-topic" in [each["Default"] for each in parameters]


@pytest.mark.parametrize(
    ("team", "says"), [("paymnets", "They have payments, shipping"), ("A B", "lower-case")]
)
def test_a_team_that_the_settings_lack_is_refused(stack, tmp_path, team, says):
    (config := tmp_path / "redrive.toml").write_text(SETTINGS)
    with pytest.raises(InputError, match=says):
        Triage.from_name(stack, "Triage", config=config).protect(rule(stack, "Taken"), team=team)


@pytest.mark.parametrize(
    "pattern",
    [
        f'rules = "{arn("events", "rule/payment-*")}"',
        'rules = "events:payment-taken"',
        'queues = "redrive-default--shop-*"',
    ],
)
def test_a_pattern_of_any_form_routes_the_alarms_as_it_does_the_alerts(app, stack, tmp_path, pattern):
    (config := tmp_path / "redrive.toml").write_text(f'[[team]]\nname = "payments"\n{pattern}')
    Triage.from_name(stack, "Triage", config=config).protect(rule(stack, "Taken", rule_name="payment-taken"))

    lost = Deployed(app).one("Shop", "AWS::CloudWatch::Alarm", MetricName="InvocationsFailedToBeSentToDlq")

    assert lost["AlarmActions"] == ["ssm:/redrive/default/teams/payments/alarm-topic"]


@pytest.mark.parametrize("function_team", [None, "search"])
def test_a_function_that_two_teams_invoke_takes_no_rules_letters_from_its_team(
    app, stack, triage, function_team
):
    charge = function(stack, "charge")
    for name, team in [("taken", "payments"), ("due", "payments"), ("packed", "shipping")]:
        triage.protect(rule(stack, name, targets.LambdaFunction(charge), rule_name=name), team=team)
    if function_team:
        triage.protect(charge, team=function_team)
    ((of_queue, sources),) = claims(Deployed(app), "Shop")

    def team_of(origin, sender=""):
        letter = SimpleNamespace(origin=origin, sender=sender, target=arn("lambda", "function:charge"))
        return Claims(of_queue, sources).team_of(letter)

    assert team_of(Origin.RULE, arn("events", "rule/taken")) == "payments"
    assert team_of(Origin.RULE, arn("events", "rule/packed")) == "shipping"
    assert team_of(Origin.LAMBDA) == (function_team or "payments")
