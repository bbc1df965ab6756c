"""What is changed by an aspect or an override, or named by text, is seen or else refused."""

import json

import aws_cdk as cdk
import jsii
import pytest
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk import aws_scheduler as scheduler
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from aws_cdk.cloudformation_include import CfnInclude

from redrive.cdk import Triage
from redrive.cdk.protect import overrides
from redrive.core.errors import InputError
from tests.cdk.deployed import ACCOUNT, HERE, Deployed, arn, function, grants, lint
from tests.cdk.updates.apps import KEPT_QUEUES

CONFIG = "AWS::Lambda::EventInvokeConfig"
ELSEWHERE = arn("sqs", "elsewhere")


def l1_rule(stack, id, *arns, **props):
    targets = [{"id": f"t{n}", "arn": each} for n, each in enumerate(arns or [arn("sqs", "orders")])]
    return events.CfnRule(stack, id, event_pattern={"source": ["shop"]}, targets=targets, **props)


def change_in_an_aspect(resource, path, value):
    @jsii.implements(cdk.IAspect)
    class Change:
        def visit(self, node):
            resource.add_property_override(path, value)

    cdk.Aspects.of(resource).add(Change())


def test_a_source_that_an_aspect_takes_from_its_dlq_is_refused(app, stack, triage):
    triage.protect(l1_rule(stack, "First"))  # The DLQ follows it, so aspects reach the rest too late.
    role = iam.Role(stack, "Role", assumed_by=iam.ServicePrincipal("scheduler.amazonaws.com"))

    def schedule(id):
        target = {"arn": arn("sqs", "orders"), "roleArn": role.role_arn}
        when = {"schedule_expression": "rate(1 day)", "flexible_time_window": {"mode": "OFF"}}
        return scheduler.CfnSchedule(stack, id, target=target, **when)

    def subscription(id):
        return sns.CfnSubscription(
            stack, id, protocol="sqs", endpoint=ELSEWHERE, topic_arn=arn("sns", "news")
        )

    refused = [
        (l1_rule(stack, "Renamed", name="orders"), "Name", "prod-orders"),
        (l1_rule(stack, "Moved", name="moved"), "EventBusName", "prod"),
        (l1_rule(stack, "Extended"), "Targets.1", {"Id": "late", "Arn": ELSEWHERE}),
        (l1_rule(stack, "Diverted"), "Targets.0.DeadLetterConfig.Arn", ELSEWHERE),
        (events.CfnEventBus(stack, "Bus", name="shop"), "Name", "prod-shop"),
        (schedule("Schedule"), "Target.RoleArn", arn("iam", "role/other")),
        (subscription("Subscription"), "TopicArn", arn("sns", "other")),
        (sqs.CfnQueue(stack, "Work"), "RedrivePolicy.deadLetterTargetArn", ELSEWHERE),
    ]
    harmless = [
        (l1_rule(stack, "Unnamed"), "Name", "named"),  # The policy refers to it, whatever its name.
        (l1_rule(stack, "Described", name="described"), "Description", "text"),
    ]
    for resource, path, value in refused + harmless:
        triage.protect(resource)
        change_in_an_aspect(resource, path, value)

    with pytest.raises(RuntimeError, match="Make the change before synthesis") as error:
        app.synth()

    named = [each for each, *_ in refused + harmless if f"of {each.node.path} after" in str(error.value)]
    assert named == [each for each, *_ in refused]


def test_a_function_that_is_named_by_text_has_one_set_of_settings(app, stack, triage):
    spellings = {
        "whole": arn("lambda", "function:whole"),
        "partial": f"{ACCOUNT}:function:partial",
        "built": arn("lambda", f"function:{function(stack, 'built').function_name}"),
    }
    for name, spelling in spellings.items():
        made = stack.node.try_find_child(name) or function(stack, name)
        lambda_.CfnEventInvokeConfig(stack, f"{name}Settings", function_name=spelling, qualifier="$LATEST")
        triage.protect(made)
    function(stack, "target")
    function(stack, "namesake")
    function(cdk.Stack(app, "Other", env=HERE), "apart")
    abroad = arn("lambda", "function:namesake", account="444455556666")
    triage.protect(
        l1_rule(stack, "Rule", arn("lambda", "function:target:live"), abroad, arn("lambda", "function:apart"))
    )

    deployed = Deployed(app)

    settings = deployed.all("Shop", CONFIG)
    found = sorted((each["FunctionName"].rpartition(":")[2], each["Qualifier"]) for each in settings)
    assert found == [("built", "$LATEST"), ("partial", "$LATEST"), ("target", "live"), ("whole", "$LATEST")]
    assert {each["DestinationConfig"]["OnFailure"]["Destination"] for each in settings} == {
        deployed.dlq("Shop")
    }
    assert ["is imported" in each for each in deployed.warnings("Shop")] == [True, True]


def test_a_target_is_followed_through_every_form_of_fn_sub(app, stack, triage, tmp_path):
    trust = {"Effect": "Allow", "Principal": {"Service": "lambda.amazonaws.com"}, "Action": "sts:AssumeRole"}
    code = {"Runtime": "python3.13", "Handler": "index.handler", "Code": {"ZipFile": "handler = print"}}
    here = "${AWS::Region}:${AWS::AccountId}"
    subs = [
        "${Old.Arn}:live",
        f"arn:${{AWS::Partition}}:lambda:{here}:function:${{Old}}",
        ["${Function}:${Alias}", {"Function": {"Fn::GetAtt": ["Old", "Arn"]}, "Alias": "canary"}],
        f"arn:${{AWS::Partition}}:sqs:{here}:orders-${{Stage}}",
    ]
    properties = {
        "AWS::IAM::Role": {"AssumeRolePolicyDocument": {"Version": "2012-10-17", "Statement": [trust]}},
        "AWS::Lambda::Function": {"FunctionName": "old", "Role": {"Fn::GetAtt": ["Role", "Arn"]}, **code},
        "AWS::Events::Rule": {
            "ScheduleExpression": "rate(1 day)",
            "Targets": [{"Id": f"t{n}", "Arn": {"Fn::Sub": each}} for n, each in enumerate(subs)],
        },
    }
    resources = {
        id: {"Type": type, "Properties": each}
        for id, (type, each) in zip(("Role", "Old", "Rule"), properties.items(), strict=True)
    }
    parameters = {"Stage": {"Type": "String", "Default": "prod"}}
    (tmp_path / "old.json").write_text(json.dumps({"Parameters": parameters, "Resources": resources}))
    triage.protect(
        CfnInclude(stack, "Included", template_file=str(tmp_path / "old.json")).get_resource("Rule")
    )

    deployed = Deployed(app)

    assert sorted(each["Qualifier"] for each in deployed.all("Shop", CONFIG)) == ["$LATEST", "canary", "live"]
    assert grants(deployed.delivery_policy("Shop")) >= {
        ("lambda:InvokeFunction", arn("lambda", "function:old:live")),
        ("lambda:InvokeFunction", arn("lambda", "function:old:canary")),
        ("lambda:InvokeFunction", arn("lambda", "function:old")),
        ("sqs:SendMessage", arn("sqs", "orders-prod")),
    }
    assert (deployed.warnings("Shop"), lint(deployed.templates["Shop"])) == ([], [])


def test_what_an_override_gives_a_target_is_granted(app, stack, triage):
    group = logs.CfnLogGroup(stack, "Logs")
    group.add_property_override("KmsKeyId", arn("kms", "alias/logs"))
    connection = arn("events", "connection/login/1")
    partner = events.CfnApiDestination(
        stack,
        "Partner",
        connection_arn=connection,
        http_method="POST",
        invocation_endpoint="https://old.test/",
    )
    partner.add_property_override("InvocationEndpoint", "https://new.test/")
    triage.protect(l1_rule(stack, "Rule", group.attr_arn, partner.attr_arn))

    deployed = Deployed(app)

    assert "kms:Encrypt" in {action for action, _ in grants(deployed.delivery_policy("Shop"))}
    policies = str(deployed.all("Shop", "AWS::IAM::Policy"))
    assert ("new.test" in policies, "old.test" in policies) == (True, False)


def test_a_subscription_that_names_another_region_is_refused_though_its_topic_is_an_import(stack, triage):
    topic = cdk.Fn.import_value("topic")
    abroad = sns.CfnSubscription(
        stack, "S", protocol="sqs", endpoint=ELSEWHERE, topic_arn=topic, region="eu-west-1"
    )

    with pytest.raises(InputError, match="Define the subscription in a stack in eu-west-1"):
        triage.protect(abroad)


@pytest.mark.parametrize(
    ("private", "name"), [("_OVERRIDES", "gone"), ("_OVERRIDES", "_cfnProperties"), ("_CAPTURED", "gone")]
)
def test_a_cdk_that_keeps_overrides_elsewhere_is_refused(stack, triage, monkeypatch, private, name):
    monkeypatch.setattr(overrides, private, name)
    overrides._require_readable.cache_clear()

    with pytest.raises(InputError, match="go back to an earlier aws-cdk-lib"):
        triage.protect(l1_rule(stack, "Rule"))


@pytest.mark.parametrize("has_dlq_already", [True, False])
def test_a_source_that_an_aspect_protects_too_late_is_refused(tmp_path, has_dlq_already):
    @jsii.implements(cdk.IAspect)
    class Protect:
        def visit(self, node):
            triage.protect(node)

    # Without that flag, CDK runs no aspect on a DLQ that another aspect has made.
    app = cdk.App(outdir=str(tmp_path), context={"@aws-cdk/core:aspectStabilization": has_dlq_already})
    stack = cdk.Stack(app, "Shop", env=HERE)
    triage = Triage.from_name(stack, "Triage")
    if has_dlq_already:
        triage.protect(l1_rule(stack, "First"))
    cdk.Aspects.of(l1_rule(stack, "Late")).add(Protect())

    with pytest.raises(RuntimeError, match="called for Shop/Late too late"):
        app.synth()


def own_queue(stack, **props):
    return sqs.Queue(stack, "Own", visibility_timeout=cdk.Duration.minutes(5), **props)


@pytest.mark.parametrize("is_inline", [True, False])
@pytest.mark.parametrize("whose", ["shared", "own", "reattached"])
def test_a_second_policy_that_would_replace_the_dlqs_is_refused(app, stack, tmp_path, whose, is_inline):
    (config := tmp_path / "redrive.toml").write_text(f"[reattach]\n{KEPT_QUEUES}" * (whose == "reattached"))
    triage = Triage.from_name(stack, "Triage", config=config)
    dlq = triage.protect(
        l1_rule(stack, "Rule"), dead_letter_queue=own_queue(stack) if whose == "own" else None
    )
    sqs.CfnQueuePolicy(stack, "Unrelated", queues=[sqs.Queue(stack, "Work").queue_url], policy_document={})
    if is_inline:
        sqs.CfnQueueInlinePolicy(stack, "Second", queue=dlq.queue_url, policy_document={})
    else:
        sqs.CfnQueuePolicy(stack, "Second", queues=[dlq.queue_url], policy_document={})

    with pytest.raises(RuntimeError, match="Shop/Second is a second policy") as error:
        app.synth()

    assert str(error.value).count("is a second policy") == 1


def test_an_aspect_that_gives_the_dlq_the_aws_managed_key_is_refused(app, stack, triage):
    dlq = triage.protect(l1_rule(stack, "Rule"))
    change_in_an_aspect(dlq.node.default_child, "KmsMasterKeyId", "alias/aws/sqs")

    with pytest.raises(RuntimeError, match="uses the AWS managed key"):
        app.synth()


@pytest.mark.parametrize("has_another", [True, False])
def test_a_key_that_the_dlqs_construct_does_not_know_of_gets_a_warning(app, stack, triage, has_another):
    queue = own_queue(stack, encryption_master_key=kms.Key(stack, "Known") if has_another else None)
    queue.node.default_child.kms_master_key_id = kms.Key(stack, "Unknown").key_arn
    triage.protect(l1_rule(stack, "Rule"), dead_letter_queue=queue)

    (warning,) = Deployed(app).warnings("Shop")

    assert "<Shop/Unknown/Resource>" in warning
    assert "failed events are lost" in warning


@pytest.mark.parametrize("has_settings", [False, True], ids=["a second set", "another destination"])
def test_an_aspect_that_takes_a_functions_failures_from_its_dlq_is_refused(app, stack, triage, has_settings):
    @jsii.implements(cdk.IAspect)
    class Change:
        def visit(self, node):
            if has_settings:
                config = charge.node.find_child("EventInvokeConfig").node.default_child
                config.add_property_override("DestinationConfig.OnFailure.Destination", ELSEWHERE)
            else:
                charge.configure_async_invoke(retry_attempts=0)

    charge = function(stack, "charge", retry_attempts=1 if has_settings else None)
    triage.protect(charge)
    cdk.Aspects.of(sqs.CfnQueue(stack, "Marker")).add(Change())

    with pytest.raises(RuntimeError, match="asynchronous settings of Shop/charge after"):
        app.synth()
