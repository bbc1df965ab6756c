import json
import os
import subprocess
import sys
from pathlib import Path

import aws_cdk as cdk
import pytest
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_kms as kms
from aws_cdk import aws_scheduler as scheduler
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs

from redrive.cdk import Triage
from tests.cdk.deployed import HERE, REGION, Deployed, arn, function, grants, rule

ALARM = "AWS::CloudWatch::Alarm"
OF_RULES = ("InvocationsFailedToBeSentToDlq", "RetryInvocationAttempts")
PARAMETER = "/redrive/prod/alarm-topic"


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    app = cdk.App(outdir=str(tmp_path_factory.mktemp("cdk.out")))
    home, shop = cdk.Stack(app, "Redrive"), cdk.Stack(app, "Shop")
    triage = Triage(home, "Triage", config=None, name="prod", encryption_key=kms.Key(home, "Key"))
    triage.protect(rule(home, "Local"))
    triage.protect(rule(shop, "Orders", rule_name="orders"))
    triage.protect(rule(shop, "Refunds"))
    return Deployed(app)


def dimensions(alarm):
    return {each["Name"]: each["Value"] for each in alarm["Dimensions"]}


def watched(deployed, metric, stack="Shop"):
    return [dimensions(each) for each in deployed.all(stack, ALARM) if each["MetricName"] == metric]


def configured(stack, tmp_path, alerts):
    (config := tmp_path / "redrive.toml").write_text(f'name = "prod"\n[alerts]\n{alerts}')
    return Triage(stack, "Triage", config=config)


def parameter(stack, value):
    return cdk.CfnParameter(stack, "Bus", default=value).value_as_string


DEFAULT, CUSTOM = {"RuleName": "orders"}, {"EventBusName": "shop", "RuleName": "orders"}
BUSES = {
    "none": (lambda _: None, [DEFAULT]),
    "default": (lambda _: "default", [DEFAULT]),
    "default by ARN": (lambda _: arn("events", "event-bus/default"), [DEFAULT]),
    "name": (lambda _: "shop", [CUSTOM]),
    "ARN with tokens": (lambda s: s.format_arn(service="events", resource="event-bus/shop"), [CUSTOM]),
    "partner": (
        lambda _: arn("events", "event-bus/aws.partner/x.com/1"),
        [CUSTOM | {"EventBusName": "aws.partner/x.com/1"}],
    ),
    "defined": (lambda s: events.CfnEventBus(s, "Bus", name="shop").ref, [CUSTOM]),
    "defined, by ARN": (lambda s: events.CfnEventBus(s, "B", name=parameter(s, "shop")).attr_arn, [CUSTOM]),
    "parameter": (lambda s: parameter(s, "shop"), [CUSTOM, DEFAULT]),
    "parameter that is an ARN": (lambda s: parameter(s, arn("events", "event-bus/shop")), [CUSTOM, DEFAULT]),
}


@pytest.mark.parametrize(("bus", "expected"), BUSES.values(), ids=BUSES)
def test_a_rules_alarms_have_the_dimensions_of_its_kind_of_bus(app, stack, triage, bus, expected):
    triage.protect(events.CfnRule(stack, "Rule", name="orders", event_bus_name=bus(stack)))

    deployed = Deployed(app)

    assert [watched(deployed, metric) for metric in OF_RULES] == [expected, expected]


def test_generated_names_of_a_rule_and_of_another_stacks_bus_are_the_dimensions(app, stack, triage):
    triage.protect(rule(stack, "Orders", event_bus=events.EventBus(cdk.Stack(app, "Hub", env=HERE), "Bus")))

    deployed = Deployed(app)

    (rule_arn,) = deployed.admission("Shop")["Condition"]["ArnEquals"]["aws:SourceArn"]
    _, bus, name = rule_arn.split("/")
    assert watched(deployed, OF_RULES[0]) == [{"EventBusName": bus, "RuleName": name}]


def test_a_stack_gets_two_alarms_for_each_rule_and_one_for_its_dlq(deployed):
    dlq = deployed.dlq("Shop").rpartition(":")[2]

    assert len(deployed.all("Shop", ALARM)) == 5
    assert watched(deployed, "ApproximateAgeOfOldestMessage") == [{"QueueName": dlq}]


def test_the_dlqs_alarm_lets_one_batch_fail_and_goes_off_before_sqs_stops_counting_it(deployed):
    hidden_for = deployed.one("Shop", "AWS::SQS::Queue")["VisibilityTimeout"]
    alarm = deployed.one("Shop", ALARM, MetricName="ApproximateAgeOfOldestMessage")

    assert hidden_for < alarm["Threshold"] < 2 * hidden_for - alarm["Period"]


def test_functions_schedules_and_subscriptions_have_an_alarm_for_lost_failures(app, stack, triage):
    def schedule(id, **more):
        target = {"arn": arn("sqs", "jobs"), "roleArn": arn("iam", "role/scheduler")}
        times = {"schedule_expression": "rate(1 day)", "flexible_time_window": {"mode": "OFF"}}
        return scheduler.CfnSchedule(stack, id, target=target, **times, **more)

    def subscription(id, topic):
        return sns.CfnSubscription(stack, id, topic_arn=topic, protocol="sqs", endpoint=arn("sqs", id))

    news = sns.Topic(stack, "News", topic_name="news").topic_arn
    own_dlq = function(stack, "own-dlq", dead_letter_queue_enabled=True)
    for source in (
        protected := function(stack, "protected"),
        protected.add_alias("live"),
        rule(stack, "Orders", *map(targets.LambdaFunction, (function(stack, "targeted"), own_dlq))),
        *(schedule("Nightly"), schedule("Hourly"), schedule("Grouped", group_name="billing")),
        *(subscription("a", news), subscription("b", news), subscription("c", arn("sns", "imported"))),
    ):
        triage.protect(source)
    triage.protect(rule(stack, "Quiet", targets.LambdaFunction(function(stack, "quiet"))), alarms=False)

    alarms = Deployed(app).all("Shop", ALARM)

    assert sorted(
        (each["Namespace"], each["MetricName"], *dimensions(each).items())
        for each in alarms
        if "--events-lost-" in each["AlarmName"] and each["Namespace"] != "AWS/Events"
    ) == [
        ("AWS/Lambda", "DestinationDeliveryFailures", ("FunctionName", "protected")),
        ("AWS/Lambda", "DestinationDeliveryFailures", ("FunctionName", "targeted")),
        ("AWS/SNS", "NumberOfNotificationsFailedToRedriveToDlq", ("TopicName", "imported")),
        ("AWS/SNS", "NumberOfNotificationsFailedToRedriveToDlq", ("TopicName", "news")),
        ("AWS/Scheduler", "InvocationsFailedToBeSentToDeadLetterCount", ("ScheduleGroup", "billing")),
        ("AWS/Scheduler", "InvocationsFailedToBeSentToDeadLetterCount", ("ScheduleGroup", "default")),
    ]


def test_an_adopted_function_or_subscription_has_one_too(app, stack, tmp_path):
    sections = f"""
        [[queue]]
        arn = "{arn("sqs", "one")}"
        function = "{arn("lambda", "function:charge:live")}"
        [[queue]]
        arn = "{arn("sqs", "two")}"
        subscription = "{arn("sns", "news:7f3c")}"
    """
    configured(stack, tmp_path, sections)

    deployed = Deployed(app)

    for metric in ("DestinationDeliveryFailures", "DeadLetterErrors"):
        assert watched(deployed, metric) == [{"FunctionName": "charge"}]
    assert watched(deployed, "NumberOfNotificationsFailedToRedriveToDlq") == [{"TopicName": "news"}]


def test_a_nudge_that_waits_is_dropped_by_the_next_sweep(deployed):
    nudged = deployed.all("Redrive", "AWS::Lambda::EventInvokeConfig")
    (target,) = deployed.one("Redrive", "AWS::Events::Rule", ScheduleExpression="rate(1 minute)")["Targets"]

    assert [each["MaximumEventAgeInSeconds"] for each in (*nudged, target["RetryPolicy"])] == [60, 60, 60]


def test_alarms_can_be_left_out(app, stack, triage):
    triage.protect(rule(stack, "Orders"), alarms=False)

    deployed = Deployed(app)

    assert deployed.all("Shop", ALARM) == []
    assert PARAMETER not in json.dumps(deployed.templates)


def test_another_accounts_queue_has_no_metrics_here_to_watch(app, stack, triage):
    theirs = sqs.Queue.from_queue_arn(stack, "Theirs", arn("sqs", "theirs", account="222222222222"))
    triage.protect(rule(stack, "Orders"), dead_letter_queue=theirs)

    assert {each["MetricName"] for each in Deployed(app).all("Shop", ALARM)} == set(OF_RULES)


def test_every_alarm_has_its_own_name_and_ends_with_the_next_command(deployed):
    alarms = deployed.all("Redrive", ALARM) + deployed.all("Shop", ALARM)

    assert len({each["AlarmName"] for each in alarms}) == len(alarms) == 13
    for alarm in alarms:
        meaning, command = alarm["AlarmDescription"].split("\n\nNext: ")
        assert list(dimensions(alarm).values())[-1] in meaning
        assert command.startswith("aws ")
        assert command.endswith(f" --region {REGION}")
        assert (alarm["TreatMissingData"] == "breaching") == (alarm["MetricName"] == "Heartbeat")


def test_each_functions_errors_are_watched(deployed):
    functions = deployed.all("Redrive", "AWS::Lambda::Function")

    assert watched(deployed, "Errors", "Redrive") == [{"FunctionName": f["FunctionName"]} for f in functions]


@pytest.mark.parametrize(
    ("name", "event", "comparison"),
    [
        ("sweep", "'swept', **totals([])", "LessThanThreshold"),
        ("triage", "'ledger failed', count=3", "GreaterThanOrEqualToThreshold"),
    ],
)
def test_an_alarm_watches_the_metric_that_its_function_really_emits(
    deployed, no_aws, name, event, comparison
):
    function = deployed.one("Redrive", "AWS::Lambda::Function", FunctionName=f"redrive-prod-{name}")
    script = (
        "from lambdas.runtime import log, metrics; from redrive.core.incidents.incident import totals;"
        f"log({event}); metrics.flush_metrics()"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[3],
        env=os.environ | function["Environment"]["Variables"],
    )

    record = json.loads(printed.splitlines()[-1])
    (emitted,) = record["_aws"]["CloudWatchMetrics"]
    (metric,), (names,) = emitted["Metrics"], emitted["Dimensions"]
    alarm = deployed.one("Redrive", ALARM, Namespace=emitted["Namespace"], MetricName=metric["Name"])
    assert dimensions(alarm) == {name: record[name] for name in names}
    assert alarm["ComparisonOperator"] == comparison


def test_other_stacks_find_the_topic_through_a_parameter_and_its_own_stack_directly(deployed):
    topic = deployed.one("Redrive", "AWS::SSM::Parameter", Name=PARAMETER)["Value"]

    assert deployed.one("Redrive", "AWS::SNS::TopicPolicy")["Topics"] == [topic]
    assert {tuple(each["AlarmActions"]) for each in deployed.all("Redrive", ALARM)} == {(topic,)}
    assert {tuple(each["AlarmActions"]) for each in deployed.all("Shop", ALARM)} == {(f"ssm:{PARAMETER}",)}


def test_a_stack_does_not_wait_for_a_parameter_that_its_nested_stack_makes(app, stack):
    Triage(cdk.NestedStack(stack, "Inner"), "Triage", config=None, name="prod").protect(rule(stack, "Orders"))

    assert PARAMETER not in json.dumps(Deployed(app).templates["Shop"])


def test_the_topic_and_its_key_admit_these_alarms_and_no_others(deployed):
    policies = {
        "sns:Publish": deployed.one("Redrive", "AWS::SNS::TopicPolicy")["PolicyDocument"],
        "kms:GenerateDataKey*": deployed.one("Redrive", "AWS::KMS::Key")["KeyPolicy"],
    }
    names = [each["AlarmName"] for stack in ("Redrive", "Shop") for each in deployed.all(stack, ALARM)]

    assert all(name.startswith("redrive-prod--") for name in names)
    for action, policy in policies.items():
        (found,) = (
            s for s in policy["Statement"] if s["Principal"] == {"Service": "cloudwatch.amazonaws.com"}
        )
        assert action in found["Action"]
        assert found["Condition"] == {
            "ArnLike": {"aws:SourceArn": arn("cloudwatch", "alarm:redrive-prod--*")}
        }


def test_an_imported_keys_owner_is_told_what_the_alarms_need(app, stack):
    key = kms.Key.from_key_arn(stack, "Key", arn("kms", "key/1234"))
    Triage(stack, "Triage", config=None, encryption_key=key)

    warnings = Deployed(app).warnings("Shop")

    assert any('"Principal":{"Service":"cloudwatch.amazonaws.com"}' in each for each in warnings)


def test_the_users_own_topics_get_the_alarms_and_the_chat_alerts(app, stack, tmp_path):
    oncall, chat = arn("sns", "oncall"), arn("sns", "chat", region="us-east-2")
    configured(stack, tmp_path, f'topic_arn = "{oncall}"\nchat_topic_arn = "{chat}"')

    deployed = Deployed(app)

    assert {tuple(each["AlarmActions"]) for each in deployed.all("Shop", ALARM)} == {(oncall,)}
    assert ("sns:Publish", chat) in grants(deployed.role_policy("Shop", f"redrive-prod-sweep-{REGION}"))


def test_a_topic_in_another_region_cannot_take_alarms_so_they_get_their_own(app, stack, tmp_path):
    far = arn("sns", "oncall", region="eu-west-1")
    configured(stack, tmp_path, f'topic_arn = "{far}"\nemail = ["a@example.com"]')

    deployed = Deployed(app)

    (near,) = deployed.one("Shop", "AWS::SNS::TopicPolicy")["Topics"]
    assert {tuple(each["AlarmActions"]) for each in deployed.all("Shop", ALARM)} == {(near,)}
    assert {each["TopicArn"] for each in deployed.all("Shop", "AWS::SNS::Subscription")} == {far, near}
    assert "cannot notify" in deployed.warnings("Shop")[0]


def test_the_dashboard_searches_both_kinds_of_bus_and_shows_redrives_own_metrics(deployed):
    body = json.loads(deployed.one("Redrive", "AWS::CloudWatch::Dashboard")["DashboardBody"])
    lines = [line for widget in body["widgets"] for line in widget["properties"].get("metrics", ())]

    searches = {line[0]["expression"] for line in lines if isinstance(line[0], dict)}
    assert searches >= {
        f"SEARCH('{{AWS/Events,{schema}}} MetricName=\"{metric}\"', 'Sum')"
        for schema in ("RuleName", "EventBusName,RuleName")
        for metric in ("FailedInvocations", "InvocationsSentToDlq")
    }
    assert {tuple(line[1:4]) for line in lines if line[0] == "Redrive"} >= {
        ("Received", "service", "redrive-prod-triage"),
        ("Delivered", "service", "redrive-prod-dispatch"),
        ("Throttled", "service", "redrive-prod-dispatch"),
        ("NowHeld", "service", "redrive-prod-sweep"),
    }
