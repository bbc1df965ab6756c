"""A handler's errors never reach a rule's DLQ, so a Lambda target also needs a destination."""

import aws_cdk as cdk
import pytest
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_lambda_destinations as destinations
from aws_cdk import aws_sqs as sqs

from tests.cdk.deployed import HERE, Deployed, arn, function, grants, rule

CONFIG = "AWS::Lambda::EventInvokeConfig"


def protect_rule_to(triage, stack, target, **options):
    triage.protect(rule(stack, "Payments", targets.LambdaFunction(target)), **options)


def test_a_function_sends_its_failures_to_the_dlq_and_may_do_so(app, stack, triage):
    protect_rule_to(triage, stack, function(stack, "charge"), encryption_key=kms.Key(stack, "Key"))

    deployed = Deployed(app)

    assert deployed.one("Shop", CONFIG) == {
        "FunctionName": "charge",
        "Qualifier": "$LATEST",
        "DestinationConfig": {"OnFailure": {"Destination": deployed.dlq("Shop")}},
    }
    role = deployed.one("Shop", "AWS::Lambda::Function")["Role"].rpartition("/")[2]
    assert {
        ("sqs:SendMessage", deployed.dlq("Shop")),
        ("kms:GenerateDataKey", arn("kms", "key/*", account="*")),
    } <= grants(deployed.role_policy("Shop", role))


def test_an_alias_gets_a_destination_of_its_own(app, stack, triage):
    protect_rule_to(triage, stack, function(stack, "charge", retry_attempts=1).add_alias("live"))

    deployed = Deployed(app)

    assert "OnFailure" in deployed.one("Shop", CONFIG, Qualifier="live")["DestinationConfig"]
    assert "DestinationConfig" not in deployed.one("Shop", CONFIG, Qualifier="$LATEST")


@pytest.mark.parametrize("aliased", [False, True])
def test_existing_async_settings_are_extended_not_doubled(app, stack, triage, aliased):
    charge = function(stack, "charge")
    target = charge.add_alias("live") if aliased else charge
    protect_rule_to(triage, stack, target)
    done = destinations.SqsDestination(sqs.Queue(stack, "Done", queue_name="done"))
    target.configure_async_invoke(retry_attempts=1, on_success=done)

    deployed = Deployed(app)

    assert deployed.one("Shop", CONFIG, MaximumRetryAttempts=1)["DestinationConfig"] == {
        "OnSuccess": {"Destination": arn("sqs", "done")},
        "OnFailure": {"Destination": deployed.dlq("Shop")},
    }
    assert len(deployed.all("Shop", CONFIG)) == 1


def test_a_function_targeted_from_two_stacks_gets_one_destination(app, stack, triage):
    charge = function(cdk.Stack(app, "Functions", env=HERE), "charge")
    protect_rule_to(triage, stack, charge)
    protect_rule_to(triage, cdk.Stack(app, "Billing", env=HERE), charge)

    deployed = Deployed(app)

    assert [len(deployed.all(name, CONFIG)) for name in ("Functions", "Shop", "Billing")] == [0, 1, 0]
    assert deployed.depends_on("Functions") == set()
    assert deployed.warnings("Billing") == []


OBSTACLES = {
    "keeps its own on-failure destination": lambda s: function(
        s, "charge", on_failure=destinations.SqsDestination(sqs.Queue(s, "Own"))
    ),
    "keeps its own dead-letter queue": lambda s: function(s, "charge", dead_letter_queue_enabled=True),
    "is imported": lambda s: lambda_.Function.from_function_name(s, "Charge", "charge"),
    "has an imported role": lambda s: function(
        s, "charge", role=iam.Role.from_role_name(s, "Role", "theirs")
    ),
    "has its asynchronous settings in another stack": lambda s: function(
        cdk.Stack(s.node.root, "Functions", env=HERE), "charge", retry_attempts=1
    ),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_a_function_that_cannot_safely_be_changed_is_left_with_a_warning(app, stack, triage, obstacle):
    protect_rule_to(triage, stack, OBSTACLES[obstacle](stack))

    deployed = Deployed(app)

    (warning,) = deployed.warnings("Shop")
    assert obstacle in warning
    assert deployed.dlq("Shop") not in str([deployed.all(name, CONFIG) for name in deployed.templates])
    assert ("lambda:InvokeFunction", arn("lambda", "function:charge")) in grants(
        deployed.delivery_policy("Shop")
    )
