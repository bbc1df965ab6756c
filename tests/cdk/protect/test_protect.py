import re

import aws_cdk as cdk
import jsii
import pytest
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_kinesis as kinesis
from aws_cdk import aws_kms as kms
from aws_cdk import aws_sqs as sqs

from redrive.cdk import Triage
from redrive.core.errors import InputError
from tests.cdk.deployed import ACCOUNT, HERE, REGION, Deployed, arn, function, grants, listed, rule


def to_queue(stack, name, **props):
    return targets.SqsQueue(sqs.Queue(stack, name, queue_name=name), **props)


def targets_of(deployed, stack="Shop"):
    return deployed.one(stack, "AWS::Events::Rule")["Targets"]


def test_a_stacks_rules_and_bus_share_one_queue_and_one_statement(app, stack, triage):
    bus = events.EventBus(stack, "Bus", event_bus_name="shop")
    triage.protect(bus)
    triage.protect(rule(stack, "A", to_queue(stack, "a"), rule_name="on-default"))
    triage.protect(rule(stack, "B", to_queue(stack, "b"), rule_name="on-custom", event_bus=bus))

    deployed = Deployed(app)

    dlq = deployed.dlq("Shop")
    assert re.fullmatch(arn("sqs", "redrive-prod--shop-[0-9a-f]{8}"), dlq)
    sources = ["event-bus/shop", "rule/on-default", "rule/shop/on-custom"]
    assert deployed.admission("Shop") == {
        "Sid": "RedriveDeadLetters",
        "Effect": "Allow",
        "Principal": {"Service": "events.amazonaws.com"},
        "Action": "sqs:SendMessage",
        "Resource": dlq,
        "Condition": {"ArnEquals": {"aws:SourceArn": [arn("events", each) for each in sources]}},
    }
    assert deployed.one("Shop", "AWS::Events::EventBus")["DeadLetterConfig"] == {"Arn": dlq}
    assert deployed.warnings("Shop") == []


def test_the_queue_keeps_letters_for_two_weeks_and_outlives_its_stack(app, stack, triage):
    triage.protect(rule(stack, "Rule"))

    deployed = Deployed(app)

    (queue,) = deployed.resources("Shop", "AWS::SQS::Queue")
    assert queue["DeletionPolicy"] == "RetainExceptOnCreate"
    assert queue["Properties"]["MessageRetentionPeriod"] == 14 * 86400
    assert queue["Properties"]["SqsManagedSseEnabled"] is True
    mapping = deployed.one("Shop", "AWS::Lambda::EventSourceMapping", FunctionName="redrive-prod-triage")
    assert mapping["FunctionResponseTypes"] == ["ReportBatchItemFailures"]


@pytest.mark.parametrize(("second_name", "waiting"), [("b", 2), (None, 0)])
def test_rules_wait_for_the_policy_only_if_it_does_not_refer_to_them(
    app, stack, triage, second_name, waiting
):
    triage.protect(rule(stack, "A", rule_name="a"))
    triage.protect(rule(stack, "B", rule_name=second_name))

    rules = Deployed(app).resources("Shop", "AWS::Events::Rule")

    assert sum("DependsOn" in each for each in rules) == waiting


def test_targets_added_later_are_covered_even_those_cdk_leaves_without_a_policy(app, stack, triage):
    orders = rule(stack, "Orders", to_queue(stack, "first"))
    triage.protect(orders)
    orders.add_target(to_queue(stack, "later"))
    orders.add_target(targets.KinesisStream(kinesis.Stream(stack, "Stream")))

    deployed = Deployed(app)

    assert [each["DeadLetterConfig"] for each in targets_of(deployed)] == [{"Arn": deployed.dlq("Shop")}] * 3
    assert ("sqs:SendMessage", arn("sqs", "later")) in grants(deployed.delivery_policy("Shop"))


def test_targets_set_on_the_cfn_rule_are_covered(app, stack, triage):
    orders = rule(stack, "Orders")
    triage.protect(orders)
    orders.node.default_child.targets = [events.CfnRule.TargetProperty(id="Raw", arn=arn("sqs", "raw"))]

    deployed = Deployed(app)

    assert targets_of(deployed)[0]["DeadLetterConfig"] == {"Arn": deployed.dlq("Shop")}
    assert ("sqs:SendMessage", arn("sqs", "raw")) in grants(deployed.delivery_policy("Shop"))


def test_a_target_that_an_aspect_adds_too_late_is_not_left_uncovered_in_silence(app, stack, triage):
    triage.protect(rule(stack, "First"))
    orders, late = rule(stack, "Orders"), to_queue(stack, "late")
    triage.protect(orders)

    @jsii.implements(cdk.IAspect)
    class AddTarget:
        def visit(self, node):
            if node is orders:
                orders.add_target(late)

    cdk.Aspects.of(orders).add(AddTarget())

    with pytest.raises(RuntimeError, match="Make the change before synthesis"):
        app.synth()


def test_the_delivery_role_reaches_only_protected_rules_and_their_targets(app, stack, triage):
    charge = targets.LambdaFunction(function(stack, "charge"))
    triage.protect(rule(stack, "Orders", to_queue(stack, "orders"), charge, rule_name="orders"))
    rule(stack, "Unprotected", to_queue(stack, "other"))

    deployed = Deployed(app)

    assert grants(deployed.delivery_policy("Shop")) == {
        ("events:DescribeRule", arn("events", "rule/orders")),
        ("events:ListTargetsByRule", arn("events", "rule/orders")),
        ("kms:Decrypt", arn("kms", "key/*", account="*")),
        ("sqs:SendMessage", arn("sqs", "orders")),
        ("sqs:GetQueueAttributes", arn("sqs", "orders")),
        ("lambda:InvokeFunction", arn("lambda", "function:charge")),
        ("lambda:GetFunctionConfiguration", arn("lambda", "function:charge")),
    }


def test_only_dispatch_may_assume_the_role_and_finds_it_by_the_queues_name(app, stack, triage):
    triage.protect(rule(stack, "Orders"))

    deployed = Deployed(app)

    role = deployed.one("Shop", "AWS::IAM::Role", Path="/redrive/prod/")
    (trust,) = role["AssumeRolePolicyDocument"]["Statement"]
    assert trust["Principal"] == {"AWS": arn("iam", "root")}
    assert trust["Condition"] == {
        "ArnEquals": {"aws:PrincipalArn": arn("iam", f"role/redrive-prod-dispatch-{REGION}")}
    }
    queue_name = deployed.dlq("Shop").rpartition(":")[2]
    assert (
        deployed.one("Shop", "AWS::SSM::Parameter")["Name"] == f"/redrive/prod/queues/{ACCOUNT}/{queue_name}"
    )


def test_targets_in_other_stacks_with_the_same_logical_id_keep_their_own_types(app, stack, triage):
    queue = sqs.Queue(cdk.Stack(app, "Queues", env=HERE), "Target", queue_name="far")
    charge = function(cdk.Stack(app, "Functions", env=HERE), "charge")
    for each in (queue, charge):
        each.node.default_child.override_logical_id("Target")
    # Imported by attribute, as CDK's own grant to the rule would make the stacks a cycle.
    far = sqs.Queue.from_queue_attributes(stack, "Far", queue_arn=queue.queue_arn)
    triage.protect(rule(stack, "Orders", targets.SqsQueue(far), targets.LambdaFunction(charge)))

    deployed = Deployed(app)

    assert {
        each
        for each in grants(deployed.delivery_policy("Shop"))
        if not each[0].startswith(("events:", "kms:"))
    } == {
        ("sqs:SendMessage", arn("sqs", "far")),
        ("sqs:GetQueueAttributes", arn("sqs", "far")),
        ("lambda:InvokeFunction", arn("lambda", "function:charge")),
        ("lambda:GetFunctionConfiguration", arn("lambda", "function:charge")),
    }
    assert deployed.depends_on("Shop") == {"Queues", "Functions"}


def test_a_target_known_only_as_an_import_gets_every_action_on_that_arn_alone(app, stack, triage):
    queue = sqs.Queue.from_queue_arn(stack, "Imported", cdk.Fn.import_value("orders"))
    triage.protect(rule(stack, "Orders", targets.SqsQueue(queue)))

    allowed = grants(Deployed(app).delivery_policy("Shop"))

    assert {("sqs:SendMessage", "import:orders"), ("lambda:InvokeFunction", "import:orders")} <= allowed


def test_an_encrypted_target_adds_the_use_of_keys_through_sqs_alone(app, stack, triage):
    queue = sqs.Queue(stack, "Secret", encryption_master_key=kms.Key(stack, "Key"))
    triage.protect(rule(stack, "Orders", targets.SqsQueue(queue)))

    statements = Deployed(app).delivery_policy("Shop")["Statement"]

    (statement,) = (each for each in statements if "kms:GenerateDataKey" in listed(each["Action"]))
    assert statement["Condition"] == {"StringEquals": {"kms:ViaService": [f"sqs.{REGION}.amazonaws.com"]}}


@pytest.mark.parametrize(("given", "expected"), [(None, 7), (0, 0)])
def test_a_retry_policy_changes_only_in_the_attempts_asked_for(app, stack, triage, given, expected):
    target = to_queue(stack, "orders", retry_attempts=7, max_event_age=cdk.Duration.hours(1))
    triage.protect(rule(stack, "Orders", target), retry_attempts=given)

    (deployed_target,) = targets_of(Deployed(app))

    assert deployed_target["RetryPolicy"] == {
        "MaximumRetryAttempts": expected,
        "MaximumEventAgeInSeconds": 3600,
    }


def test_a_bus_target_gets_a_dlq_but_no_retry_policy(app, stack, triage):
    triage.protect(rule(stack, "Relay", targets.EventBus(events.EventBus(stack, "Bus"))), retry_attempts=3)

    (target,) = targets_of(Deployed(app))

    assert "DeadLetterConfig" in target
    assert "RetryPolicy" not in target


def test_a_targets_or_a_bus_own_dlq_is_kept_with_a_warning(app, stack, triage):
    own = sqs.Queue(stack, "Own", queue_name="own")
    triage.protect(rule(stack, "Orders", to_queue(stack, "orders", dead_letter_queue=own)))
    triage.protect(events.EventBus(stack, "Bus", dead_letter_queue=own))

    deployed = Deployed(app)

    assert targets_of(deployed)[0]["DeadLetterConfig"] == {"Arn": arn("sqs", "own")}
    assert deployed.one("Shop", "AWS::Events::EventBus")["DeadLetterConfig"] == {"Arn": arn("sqs", "own")}
    assert ["keeps its own dead-letter queue, <Shop/Own" in each for each in deployed.warnings("Shop")] == [
        True
    ] * 2


def test_queue_names_fit_sqs_and_differ_for_long_and_nested_stacks(app):
    stacks = [cdk.Stack(app, "Long" * 30 + end) for end in "AB"]
    stacks += [cdk.NestedStack(stacks[0], id) for id in ("One", "Two")]

    queues = [Triage.from_name(each, "Triage", "x" * 16).protect(rule(each, "Rule")) for each in stacks]

    names = {queue.node.default_child.queue_name for queue in queues}
    assert len(names) == 4
    assert all(re.fullmatch(r"[\w-]{1,80}", name) for name in names)


def test_an_imported_rule_is_refused(stack, triage):
    with pytest.raises(InputError, match="Protect it in the app that defines it"):
        triage.protect(events.Rule.from_event_rule_arn(stack, "Rule", arn("events", "rule/theirs")))


def test_protecting_a_rule_twice_is_refused(stack, triage):
    orders = rule(stack, "Orders")
    triage.protect(orders)

    with pytest.raises(InputError, match="Shop/Orders is already protected"):
        Triage.from_name(stack, "Other", "other").protect(orders)


@pytest.mark.parametrize("attempts", [-1, 186])
def test_retry_attempts_that_eventbridge_would_reject_are_refused(stack, triage, attempts):
    with pytest.raises(InputError, match=f"retry_attempts is {attempts}. EventBridge allows 0 to 185"):
        triage.protect(rule(stack, "Orders"), retry_attempts=attempts)


def test_retry_attempts_on_a_bus_are_refused(stack, triage):
    with pytest.raises(InputError, match="Leave retry_attempts out"):
        triage.protect(events.EventBus(stack, "Bus"), retry_attempts=3)


def test_the_delivery_role_reaches_a_configured_fallback(app, stack, tmp_path):
    spare = arn("sqs", "spare")
    (tmp_path / "redrive.toml").write_text(f'[[target]]\nmatch = "a"\nfallback = "{spare}"')
    triage = Triage.from_name(stack, "Triage", config=tmp_path / "redrive.toml")
    triage.protect(rule(stack, "A", to_queue(stack, "a")))

    assert ("sqs:SendMessage", spare) in grants(Deployed(app).delivery_policy("Shop"))
