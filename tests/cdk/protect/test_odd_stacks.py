"""protect() covers a rule, or says that it does not. One stack holds every oddity, to be synthesized once."""

import json

import aws_cdk as cdk
import pytest
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_scheduler as scheduler
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from aws_cdk.cloudformation_include import CfnInclude

from redrive.cdk import Triage
from redrive.core.errors import InputError
from tests.cdk.deployed import ACCOUNT, HERE, Deployed, Templates, arn, function, grants, lint, rule

OTHER = "444455556666"
CONFIG = "AWS::Lambda::EventInvokeConfig"
CODE = {"Runtime": "python3.13", "Handler": "index.handler", "Code": {"ZipFile": "handler = print"}}
TRUST = {"Effect": "Allow", "Principal": {"Service": "lambda.amazonaws.com"}, "Action": "sts:AssumeRole"}
INCLUDED = {
    "Parameters": {"Extra": {"Type": "String", "Default": arn("sqs", "extra")}},
    "Conditions": {"HasExtra": {"Fn::Not": [{"Fn::Equals": [{"Ref": "Extra"}, ""]}]}},
    "Resources": {
        "OldRole": {
            "Type": "AWS::IAM::Role",
            "Properties": {"AssumeRolePolicyDocument": {"Version": "2012-10-17", "Statement": [TRUST]}},
        },
        "Old": {
            "Type": "AWS::Lambda::Function",
            "Properties": {"FunctionName": "old", "Role": {"Fn::GetAtt": ["OldRole", "Arn"]}, **CODE},
        },
        "OldSettings": {
            "Type": CONFIG,
            "Properties": {"FunctionName": {"Ref": "Old"}, "Qualifier": "$LATEST", "MaximumRetryAttempts": 1},
        },
        "OldRule": {
            "Type": "AWS::Events::Rule",
            "Properties": {
                "Name": "included",
                "ScheduleExpression": "rate(1 day)",
                "Targets": [
                    {"Id": "a", "Arn": {"Fn::GetAtt": ["Old", "Arn"]}},
                    {
                        "Id": "b",
                        "Arn": {"Fn::Sub": "arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:sub"},
                    },
                    {"Fn::If": ["HasExtra", {"Id": "c", "Arn": {"Ref": "Extra"}}, {"Ref": "AWS::NoValue"}]},
                ],
            },
        },
    },
}


def build(stack, triage):
    def l1_rule(name, *arns, scope=stack, named=True, **props):
        listed = [events.CfnRule.TargetProperty(id=f"t{n}", arn=each) for n, each in enumerate(arns)]
        props = {"event_pattern": {"source": ["shop"]}, "targets": listed or None, **props}
        made = events.CfnRule(scope, name, name=name if named else None, description=name, **props)
        triage.protect(made, retry_attempts=3)
        return made

    def l1_function(name):
        code = lambda_.CfnFunction.CodeProperty(zip_file="handler = print")
        settings = {"runtime": "python3.13", "handler": "index.handler", "role": role.role_arn}
        return lambda_.CfnFunction(stack, name, function_name=name, code=code, **settings)

    def entry(name):
        return {"Id": name, "Arn": arn("sqs", name)}

    triage.protect(events.EventBus(stack, "Bus"), encryption_key=kms.Key(stack, "Key"))
    role = iam.Role(stack, "Role", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))
    wanted = cdk.CfnParameter(stack, "Wanted", default="yes").value_as_string
    on = cdk.CfnCondition(stack, "On", expression=cdk.Fn.condition_equals(wanted, "yes"))
    one, two = arn("sqs", "one"), arn("sqs", "two")

    l1_rule("whole", one).add_property_override("Targets", [entry("x"), entry("y")])
    l1_rule("arn", one).add_property_override(
        "Targets.0.Arn", sqs.Queue(stack, "Z", queue_name="z").queue_arn
    )
    l1_rule("appended", one).add_property_override("Targets.1", entry("w"))
    l1_rule("raw", one).add_override("Properties.Targets.0.Arn", {"Fn::GetAtt": ["byid", "Arn"]})
    l1_function("byid")
    l1_rule("deleted", one, two).add_property_deletion_override("Targets.1")
    l1_rule("emptied", one).add_property_deletion_override("Targets")
    l1_rule("own", one).add_property_override("Targets.0.DeadLetterConfig.Arn", arn("sqs", "theirs"))
    l1_rule("before", one).add_property_override("Name", "renamed")
    l1_rule("either", targets=cdk.Fn.condition_if("On", [entry("yes")], [entry("no")]))
    l1_rule("optional", targets=[cdk.Fn.condition_if("On", entry("maybe"), cdk.Aws.NO_VALUE)])
    l1_rule("chosen", cdk.Fn.condition_if("On", one, arn("events", "event-bus/hub")).to_string())
    l1_rule("picked", targets=[cdk.Token.as_any({"Fn::Select": [0, [entry("hidden")]]})])
    aged = {"Fn::If": ["On", {"MaximumEventAgeInSeconds": 60}, {"Ref": "AWS::NoValue"}]}
    l1_rule("aged", one).add_property_override("Targets.0.RetryPolicy", aged)
    # Each of these takes much of a delivery role.
    opaque = cdk.Stack(stack.node.root, "Opaque", env=HERE)
    l1_rule("imported", cdk.Fn.import_value("hub"), scope=opaque)
    l1_rule("parameter", cdk.CfnParameter(opaque, "Arn", default=one).value_as_string, scope=opaque)
    l1_rule("odd", arn("ssm", "automation-definition/restart"))
    l1_rule("long", one, event_pattern={"source": ["s" * 2048]})
    l1_rule("foreign", one, event_bus_name=arn("events", "event-bus/hub", account=OTHER))

    plain = l1_function("plain")
    alias = lambda_.CfnAlias(stack, "Live", function_name=plain.ref, function_version="1", name="live")
    l1_rule("level1", plain.attr_arn, alias.ref)
    triage.protect(CfnInclude(stack, "Old", template_file=stack.included).get_resource("OldRule"))

    sometimes = l1_function("sometimes")
    target = {"arn": sometimes.attr_arn, "roleArn": role.role_arn}
    schedule = scheduler.CfnSchedule(
        stack,
        "Nightly",
        schedule_expression="rate(1 day)",
        flexible_time_window={"mode": "OFF"},
        target=target,
    )
    queue, topic = sqs.CfnQueue(stack, "Work"), sns.CfnTopic(stack, "News")
    subscription = sns.CfnSubscription(
        stack, "Reader", topic_arn=topic.ref, protocol="sqs", endpoint=queue.attr_arn
    )
    for source in (sometimes, schedule, queue, subscription):
        triage.protect(source)
    for each in (
        sometimes,
        schedule,
        queue,
        topic,
        subscription,
        l1_rule("off", sometimes.attr_arn, named=False),
    ):
        each.cfn_options.condition = on
    theirs = arn("sns", "news", account=OTHER)
    triage.protect(sns.CfnSubscription(stack, "Far", topic_arn=theirs, protocol="sqs", endpoint=one))


def settled(value, holds):
    """A template as it is once every condition has come out this way."""
    if isinstance(value, list):
        return [each for each in (settled(each, holds) for each in value) if each != {"Ref": "AWS::NoValue"}]
    if not isinstance(value, dict):
        return value
    if "Fn::If" in value:
        return settled(value["Fn::If"][1 if holds else 2], holds)
    kept = {key: each for key, each in value.items() if holds or not is_conditional(each)}
    results = {key: settled(each, holds) for key, each in kept.items()}
    return {key: each for key, each in results.items() if each != {"Ref": "AWS::NoValue"}}


def is_conditional(value):
    return isinstance(value, dict) and "Type" in value and "Condition" in value


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    app = cdk.App(outdir=str(folder / "cdk.out"))
    stack = cdk.Stack(app, "Shop", env=HERE)
    stack.included = str(folder / "old.json")
    (folder / "old.json").write_text(json.dumps(INCLUDED))
    build(stack, Triage.from_name(stack, "Triage"))
    return Deployed(app)


@pytest.fixture(scope="module")
def on(deployed):
    return Templates(settled(deployed.templates, True))


def stack_of(name):
    return "Opaque" if name in ("imported", "parameter") else "Shop"


def targets_of(templates, name):
    return templates.one(stack_of(name), "AWS::Events::Rule", Name=name).get("Targets", [])


def warning_ids(deployed, name):
    messages = (each for each in deployed.artifacts[stack_of(name)].messages if each.id.endswith(f"/{name}"))
    return sorted(
        text.rpartition("redrive:")[2].rstrip("]")
        for each in messages
        if "ack: redrive" in (text := str(each.entry.data))
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("whole", ["x", "y"]),
        ("arn", ["z"]),
        ("appended", ["one", "w"]),
        ("raw", ["byid"]),
        ("deleted", ["one"]),
        ("emptied", []),
        ("either", ["yes"]),
        ("optional", ["maybe"]),
        ("level1", ["plain", "live"]),
    ],
)
def test_each_target_is_covered_however_it_was_given(deployed, on, name, expected):
    found = targets_of(on, name)

    assert [each["Arn"].rpartition(":")[2] for each in found] == expected
    for each in found:
        assert each["DeadLetterConfig"] == {"Arn": on.dlq("Shop")}
        assert each["RetryPolicy"] == {"MaximumRetryAttempts": 3}
        assert each["Arn"] in {resource for _, resource in grants(on.delivery_policy("Shop"))}
    assert warning_ids(deployed, name) == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("own", ["ownDeadLetterQueue"]),
        ("picked", ["notCovered"]),
        ("chosen", ["retryAttempts"]),
        ("aged", ["retryAttempts"]),
        ("imported", ["retryAttempts", "unknownTarget"]),
        ("parameter", ["retryAttempts", "unknownTarget"]),
        ("odd", ["targetRights"]),
        ("long", ["patternSize"]),
        ("foreign", ["foreignBus"]),
    ],
)
def test_what_is_not_covered_is_said(deployed, name, expected):
    assert warning_ids(deployed, name) == expected


def test_what_protect_cannot_set_is_left_as_it_was(on):
    assert targets_of(on, "own")[0]["DeadLetterConfig"] == {"Arn": arn("sqs", "theirs")}
    assert targets_of(on, "aged")[0]["RetryPolicy"] == {"MaximumEventAgeInSeconds": 60}
    for name in ("chosen", "imported", "parameter"):
        assert targets_of(on, name)[0].keys() == {"Id", "Arn", "DeadLetterConfig"}


def test_an_included_rule_is_covered_in_every_branch(on):
    assert [each["DeadLetterConfig"]["Arn"] for each in targets_of(on, "included")] == [on.dlq("Shop")] * 3
    granted = grants(on.delivery_policy("Shop"))
    assert {action for action, resource in granted if resource == arn("sqs", "sub")} == {
        "sqs:SendMessage",
        "sqs:GetQueueAttributes",
    }


def test_functions_at_level_1_get_one_destination_each(on):
    configs = [
        (each["FunctionName"], each["Qualifier"], each["DestinationConfig"]["OnFailure"]["Destination"])
        for each in on.all("Shop", CONFIG)
    ]

    expected = [(name, "$LATEST") for name in ("byid", "old", "plain", "sometimes")] + [("plain", "live")]
    assert sorted(configs) == sorted((*each, on.dlq("Shop")) for each in expected)


def test_the_policies_and_alarms_name_each_rule_as_aws_will(on):
    admitted = on.admission("Shop")["Condition"]["ArnEquals"]["aws:SourceArn"]
    watched = str(on.all("Shop", "AWS::CloudWatch::Alarm"))

    assert {arn("events", "rule/renamed"), arn("events", "rule/hub/foreign", account=OTHER)} <= set(admitted)
    assert "--rule renamed" in watched
    assert "--rule foreign" not in watched


def test_the_key_admits_each_service_for_the_account_of_its_bus_or_topic(on):
    accounts = {
        each["Principal"]["Service"]: set(each["Condition"]["StringEquals"]["aws:SourceAccount"])
        for each in on.one("Shop", "AWS::KMS::Key")["KeyPolicy"]["Statement"]
        if "Service" in each["Principal"]
    }

    assert accounts == {"events.amazonaws.com": {ACCOUNT, OTHER}, "sns.amazonaws.com": {ACCOUNT, OTHER}}


def test_with_its_conditions_false_the_stack_refers_to_nothing_that_is_absent(deployed):
    off = Templates(settled(deployed.templates, False))
    resources = off.templates["Shop"]["Resources"]

    # Working out a reference to an absent resource raises.
    assert "sometimes" not in str(off.value("Shop", resources))
    assert {id for each in resources.values() for id in each.get("DependsOn", ())} <= resources.keys()
    assert targets_of(off, "either")[0]["DeadLetterConfig"] == {"Arn": off.dlq("Shop")}
    assert arn("sqs", "extra") not in str(off.delivery_policy("Shop"))


@pytest.mark.parametrize("name", ["Shop", "Opaque"])
def test_cfn_lint_passes(deployed, name):
    assert lint(deployed.templates[name]) == []


def durable(stack, name):
    config = lambda_.DurableConfig(execution_timeout=cdk.Duration.hours(1))
    return function(stack, name, durable_config=config)


def test_a_durable_function_gets_a_dlq_of_its_own_that_names_it(app, stack, triage):
    aliased, twice, bare = durable(stack, "aliased"), durable(stack, "twice"), durable(stack, "bare")
    invoked = (aliased.add_alias("live"), twice.add_alias("blue"), twice.add_alias("green"), bare)
    triage.protect(rule(stack, "Orders", *map(targets.LambdaFunction, invoked)))
    returned = triage.protect(durable(stack, "direct"))

    deployed = Deployed(app)

    assert deployed.all("Shop", CONFIG) == []
    assert lint(deployed.templates["Shop"]) == []
    read = {each["EventSourceArn"] for each in deployed.all("Shop", "AWS::Lambda::EventSourceMapping")}
    parameters = {each["Name"]: each["Value"] for each in deployed.all("Shop", "AWS::SSM::Parameter")}
    for name, qualifier in {"aliased": "live", "twice": None, "bare": "$LATEST", "direct": "$LATEST"}.items():
        made = deployed.one("Shop", "AWS::Lambda::Function", FunctionName=name)
        dlq = made["DeadLetterConfig"]["TargetArn"]
        read.remove(dlq)
        announced = json.loads(parameters[f"/redrive/prod/queues/{ACCOUNT}/{dlq.rpartition(':')[2]}"])
        assert announced.get("function") == (qualifier and arn("lambda", f"function:{name}:{qualifier}"))
        own, delivery = (
            deployed.role_policy("Shop", each.rpartition("/")[2])
            for each in (made["Role"], announced["role"])
        )
        assert ("sqs:SendMessage", dlq) in grants(own)
        assert ("lambda:InvokeFunction", arn("lambda", f"function:{name}:*")) in grants(delivery)
    assert dlq == arn("sqs", returned.node.default_child.queue_name)
    both, unqualified = deployed.warnings("Shop")
    assert "invoked as both" in both
    assert "bare is durable, and Lambda refuses to invoke it without" in unqualified


def test_what_could_not_work_is_refused_with_the_remedy(stack, triage):
    theirs = sqs.Queue.from_queue_arn(stack, "Theirs", arn("sqs", "dlq", account=OTHER))
    subscription = sns.CfnSubscription(stack, "Reader", topic_arn=arn("sns", "news"), protocol="sqs")
    sometimes = sqs.Queue(stack, "Sometimes")
    sometimes.node.default_child.add_override("Condition", "On")
    refused = [
        (sqs.Queue(stack, "Work"), theirs, f"is in account {OTHER}, and SQS writes only"),
        (subscription, theirs, f"is in account {OTHER}, and SNS writes only"),
        (rule(stack, "Orders"), sometimes, "exists only under a condition"),
        (durable(stack, "slow"), theirs, "needs a queue that nothing else writes to"),
        (cdk.CfnResource(stack, "Plain", type="AWS::Events::Rule"), None, "Define it with CfnRule"),
    ]
    for source, queue, message in refused:
        with pytest.raises(InputError, match=message):
            triage.protect(source, dead_letter_queue=queue)


def test_a_key_in_another_stack_does_not_wait_for_a_topic_that_is_a_parameter(app, stack, triage):
    key = kms.Key(cdk.Stack(app, "Keys", env=HERE), "Key")
    topic = cdk.CfnParameter(stack, "Topic").value_as_string
    reader = sns.CfnSubscription(stack, "Reader", topic_arn=topic, protocol="sqs", endpoint=arn("sqs", "one"))
    triage.protect(reader, encryption_key=key)

    deployed = Deployed(app)

    assert deployed.depends_on("Keys") == set()
    assert "known only after deployment" in deployed.warnings("Shop")[0]


def test_a_rule_whose_foreign_bus_cdk_cuts_to_a_name_is_admitted_by_its_real_arn(app, stack, triage):
    hub = events.EventBus.from_event_bus_arn(stack, "Hub", arn("events", "event-bus/hub", account=OTHER))
    triage.protect(rule(stack, "Orders", rule_name="orders", event_bus=hub))

    deployed = Deployed(app)

    (policy,) = deployed.resources("Shop", "AWS::SQS::QueuePolicy")
    (admitted,) = policy["Properties"]["PolicyDocument"]["Statement"][-1]["Condition"]["ArnEquals"][
        "aws:SourceArn"
    ]
    assert admitted["Fn::GetAtt"][0].startswith("Orders")
    assert f"If you meant {hub.event_bus_arn}" in deployed.warnings("Shop")[0]


def test_more_queues_of_the_users_than_triages_role_can_name_are_refused(app, stack, triage):
    for number in range(30):
        queue = sqs.Queue.from_queue_arn(stack, f"Dlq{number}", arn("sqs", f"{number:080}"))
        triage.protect(sqs.CfnQueue(stack, f"Work{number}"), dead_letter_queue=queue, alarms=False)

    with pytest.raises(RuntimeError, match=r"role of redrive-prod-triage may reach [\d,]+ bytes"):
        app.synth()


@pytest.mark.parametrize("env", [HERE, None])
def test_email_is_subscribed_in_the_topics_region(app, tmp_path, env):
    topic = arn("sns", "oncall", region="eu-west-1")
    (tmp_path / "redrive.toml").write_text(f'[alerts]\ntopic_arn = "{topic}"\nemail = ["a@example.com"]')
    Triage(cdk.Stack(app, "Redrive", env=env), "Triage", config=tmp_path / "redrive.toml")

    templates = Deployed(app).templates

    elsewhere = Templates(settled(templates, False))
    assert elsewhere.one("Redrive", "AWS::SNS::Subscription", TopicArn=topic)["Region"] == "eu-west-1"
    assert lint(templates["Redrive"]) == []


def test_a_dynamic_reference_that_is_written_as_text_is_an_unknown_target(app, stack, triage):
    orders = rule(stack, "Orders")
    orders.node.default_child.add_property_override("Targets", [{"Id": "a", "Arn": "{{resolve:ssm:/a/b:1}}"}])
    triage.protect(orders)

    deployed = Deployed(app)

    assert ("sqs:SendMessage", "{{resolve:ssm:/a/b:1}}") in grants(deployed.delivery_policy("Shop"))
    assert "unknownTarget" in deployed.warnings("Shop")[0]
