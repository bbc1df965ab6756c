import json
import re
from datetime import timedelta

import aws_cdk as cdk
import jsii
import pytest
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_scheduler as scheduler
from aws_cdk import aws_scheduler_targets as scheduled
from aws_cdk import aws_sqs as sqs
from aws_cdk.assertions import Template
from aws_cdk.cloudformation_include import CfnInclude

from redrive.cdk import Triage
from redrive.core.errors import InputError
from tests.cdk.deployed import Deployed, arn, function, grants, lint, rule


def to_queue(stack, name):
    return rule(
        stack, name, targets.SqsQueue(sqs.Queue(stack, f"{name}Queue", queue_name=name)), rule_name=name
    )


def test_a_stack_stands_for_its_rules_and_schedules_also_later_ones(app, stack, triage):
    to_queue(stack, "early")
    triage.protect(stack, retry_attempts=3, max_event_age=cdk.Duration.hours(2))
    rule(stack, "late", targets.LambdaFunction(function(stack, "charge")), rule_name="late")
    triage.protect(to_queue(stack, "own"), max_event_age=cdk.Duration.minutes(1))
    hourly = scheduler.ScheduleExpression.rate(cdk.Duration.hours(1))
    scheduler.Schedule(
        stack, "Hourly", schedule=hourly, target=scheduled.SqsSendMessage(sqs.Queue(stack, "Q"))
    )

    deployed = Deployed(app)

    dlq, of_stack = deployed.dlq("Shop"), {"MaximumRetryAttempts": 3, "MaximumEventAgeInSeconds": 7200}
    found = {each["Name"]: each["Targets"][0] for each in deployed.all("Shop", "AWS::Events::Rule")}
    found["hourly"] = deployed.one("Shop", "AWS::Scheduler::Schedule")["Target"]
    assert {name: (each["DeadLetterConfig"]["Arn"], each["RetryPolicy"]) for name, each in found.items()} == {
        **dict.fromkeys(("early", "late", "hourly"), (dlq, of_stack)),
        "own": (dlq, {"MaximumEventAgeInSeconds": 60}),
    }
    assert ("lambda:InvokeFunction", arn("lambda", "function:charge")) in grants(
        deployed.delivery_policy("Shop")
    )
    config = deployed.one("Shop", "AWS::Lambda::EventInvokeConfig")
    assert config["DestinationConfig"]["OnFailure"]["Destination"] == dlq
    assert lint(deployed.templates["Shop"]) == []


def test_a_nested_stack_gets_a_queue_of_its_own(stack, triage):
    triage.protect(stack, removal_policy=cdk.RemovalPolicy.DESTROY)
    nested = cdk.NestedStack(stack, "Nested")
    to_queue(nested, "inner")

    template = Template.from_stack(nested)

    [(id, dlq)] = template.find_resources(
        "AWS::SQS::Queue", {"Properties": {"SqsManagedSseEnabled": True}}
    ).items()
    [inner] = template.find_resources("AWS::Events::Rule").values()
    assert inner["Properties"]["Targets"][0]["DeadLetterConfig"] == {"Arn": {"Fn::GetAtt": [id, "Arn"]}}
    assert dlq["DeletionPolicy"] == "Delete"
    assert len(template.find_resources("AWS::SQS::QueuePolicy")) == 2


def test_redrives_own_rules_are_left_alone_and_its_policies_are_outputs(app, stack):
    Triage(stack, "Triage", config=None).protect(stack)
    to_queue(stack, "orders")
    cdk.CfnOutput(stack, "OperatorPolicyArn", value="the user's own")

    deployed = Deployed(app)

    rules = deployed.all("Shop", "AWS::Events::Rule")
    dlqs = {target.get("DeadLetterConfig", {}).get("Arn") for each in rules for target in each["Targets"]}
    [sweep] = (each for each in rules if "ScheduleExpression" in each)
    [orders] = (each for each in rules if each.get("Name") == "orders")
    assert "DeadLetterConfig" not in sweep["Targets"][0]
    assert dlqs - {None, arn("sqs", "redrive-default--drill")} == {
        orders["Targets"][0]["DeadLetterConfig"]["Arn"]
    }
    policy = arn("iam", "policy/redrive-default-{}-ap-southeast-2")
    assert deployed.outputs("Shop") == {
        "ViewerPolicyArn": policy.format("viewer"),
        "PayloadReaderPolicyArn": policy.format("payload-reader"),
        "OperatorPolicyArn": "the user's own",
        "OperatorPolicyArnDefault": policy.format("operator"),
    }


def test_a_rule_that_an_aspect_adds_too_late_stops_synthesis(app, stack, triage):
    @jsii.implements(cdk.IAspect)
    class AddsRule:
        def visit(self, node):
            if node is marker:
                events.CfnRule(stack, "TooLate", schedule_expression="rate(1 day)")

    triage.protect(stack)
    marker = sqs.Queue(stack, "Marker")
    cdk.Aspects.of(marker).add(AddsRule())
    with pytest.raises(RuntimeError, match="An aspect added Shop/TooLate"):
        app.synth()


@pytest.mark.parametrize(
    ("policy", "deletion"), [(None, "RetainExceptOnCreate"), (cdk.RemovalPolicy.DESTROY, "Delete")]
)
def test_the_queue_outlives_its_stack_unless_told_otherwise(app, stack, triage, policy, deletion):
    dlq = triage.protect(to_queue(stack, "first"))
    triage.protect(to_queue(stack, "second"), removal_policy=policy)
    id = stack.get_logical_id(dlq.node.default_child)
    assert Deployed(app).templates["Shop"]["Resources"][id]["DeletionPolicy"] == deletion


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"retry_attempts": "3"}, "retry_attempts is '3'. It must be a whole number"),
        ({"retry_attempts": True}, "retry_attempts is True"),
        (
            {"max_event_age": 3600},
            r"max_event_age is 3600. It must be a Duration, such as Duration.hours\(2\)",
        ),
        ({"max_event_age": timedelta(hours=1)}, "max_event_age is a timedelta"),
        ({"max_event_age": cdk.Duration.days(2)}, "172800 seconds. EventBridge allows 60 to 86400"),
        ({"max_event_age": cdk.Duration.millis(60_500)}, "whole seconds"),
        ({"max_receive_count": 3}, "takes no max_receive_count"),
        ({"dead_letter_queue": arn("sqs", "dlq")}, "use sqs.Queue.from_queue_arn"),
        ({"encryption_key": "alias/mine"}, "use kms.Key.from_key_arn"),
        ({"removal_policy": "destroy"}, "must be RemovalPolicy.DESTROY"),
        ({"removal_policy": cdk.RemovalPolicy.SNAPSHOT}, "must be RemovalPolicy.DESTROY"),
        ({"alarms": "false"}, "must be True or False"),
        ({"team": ["payments"]}, "team is a list"),
    ],
)
def test_a_wrong_argument_is_named_at_the_call(stack, triage, options, says):
    for source in (to_queue(stack, "orders"), stack):
        with pytest.raises(InputError, match=says):
            triage.protect(source, **options)


def test_so_is_a_wrong_source_or_deployment(stack, triage):
    orders = to_queue(stack, "orders")
    for source in (None, arn("events", "rule/orders"), [orders], targets.SqsQueue(sqs.Queue(stack, "Q"))):
        with pytest.raises(InputError, match=r"source is .* It must be a rule"):
            triage.protect(source)
    with pytest.raises(InputError, match="config is a dict"):
        Triage(stack, "Other", config={"name": "prod"})
    with pytest.raises(InputError, match="name is None"):
        Triage.from_name(stack, "Other", None)


def test_calls_that_contradict_each_other_are_refused(stack, triage):
    triage.protect(stack, removal_policy=cdk.RemovalPolicy.RETAIN)
    with pytest.raises(InputError, match="Shop is already protected"):
        triage.protect(stack)
    with pytest.raises(InputError, match="another removal_policy"):
        triage.protect(to_queue(stack, "a"), removal_policy=cdk.RemovalPolicy.DESTROY)
    with pytest.raises(InputError, match="Set it on that queue"):
        triage.protect(
            stack, dead_letter_queue=sqs.Queue(stack, "Q"), removal_policy=cdk.RemovalPolicy.DESTROY
        )


def test_the_rules_that_sam_will_make_are_said_not_to_be_covered(app, stack, triage, tmp_path):
    def with_event(type, **properties):
        code = {"Runtime": "python3.13", "Handler": "index.handler", "InlineCode": "handler = print"}
        events = {"Events": {"Start": {"Type": type, "Properties": properties}}}
        return {"Type": "AWS::Serverless::Function", "Properties": code | events}

    resources = {
        "Charge": with_event("EventBridgeRule", Pattern={"source": ["shop"]}),
        "Report": with_event("Schedule", Schedule="rate(1 day)"),
        "Web": with_event("Api", Path="/", Method="get"),
    }
    (file := tmp_path / "sam.json").write_text(json.dumps({"Resources": resources}))
    CfnInclude(stack, "Old", template_file=str(file))
    triage.protect(stack)

    warnings = Deployed(app).warnings("Shop")

    assert [re.search(r"Start of (\S+) .* are lost", each)[1] for each in warnings] == [
        "Shop/Old/Charge",
        "Shop/Old/Report",
    ]
