"""protect() for a function, a schedule, a queue and a subscription."""

import json

import aws_cdk as cdk
import cfnlint
import pytest
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_scheduler as scheduler
from aws_cdk import aws_scheduler_targets as scheduled
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sns_subscriptions as subscriptions
from aws_cdk import aws_sqs as sqs

from redrive.cdk import Triage
from redrive.core.errors import InputError
from tests.cdk.deployed import Deployed, arn, function, grants, rule

CONFIG = "AWS::Lambda::EventInvokeConfig"


def queue(stack, name, **props):
    return sqs.Queue(stack, name, queue_name=name, **props)


def own_dlq(stack, name="own"):
    return queue(stack, name, visibility_timeout=cdk.Duration.minutes(7))


def schedule(stack, target=None, **props):
    return scheduler.Schedule(
        stack,
        "Nightly",
        schedule_name="nightly",
        schedule=scheduler.ScheduleExpression.rate(cdk.Duration.days(1)),
        target=target or scheduled.SqsSendMessage(queue(stack, "reports"), **props),
    )


def subscription(stack, **props):
    topic = sns.Topic(stack, "News", topic_name="news")
    return topic.add_subscription(subscriptions.SqsSubscription(queue(stack, "reader"), **props))


def actions_on(deployed, resource):
    return {action for action, on in grants(deployed.delivery_policy("Shop")) if on == resource}


@pytest.mark.parametrize(("alias", "qualifier"), [("", "$LATEST"), (":live", "live")])
def test_a_function_gets_a_destination_and_can_be_invoked_again(app, stack, triage, alias, qualifier):
    charge = function(stack, "charge")
    triage.protect(charge.add_alias("live") if alias else charge)

    deployed = Deployed(app)

    destination = deployed.one("Shop", CONFIG, Qualifier=qualifier)["DestinationConfig"]["OnFailure"]
    assert destination == {"Destination": deployed.dlq("Shop")}
    assert "lambda:InvokeFunction" in actions_on(deployed, arn("lambda", f"function:charge{alias}"))
    assert "RedriveDeadLetters" not in json.dumps(deployed.templates["Shop"])


def test_a_functions_own_choice_of_queue_beats_that_of_a_rule_which_targets_it(app, stack, triage):
    charge = function(stack, "charge")
    triage.protect(rule(stack, "Orders", targets.LambdaFunction(charge)))
    triage.protect(charge, dead_letter_queue=own_dlq(stack))

    assert Deployed(app).one("Shop", CONFIG)["DestinationConfig"]["OnFailure"]["Destination"] == arn(
        "sqs", "own"
    )


def test_a_schedule_may_write_to_the_dlq_and_its_target_can_be_reached(app, stack, triage):
    triage.protect(schedule(stack), retry_attempts=2, encryption_key=kms.Key(stack, "Key"))

    deployed = Deployed(app)

    target, dlq = deployed.one("Shop", "AWS::Scheduler::Schedule")["Target"], deployed.dlq("Shop")
    assert target["DeadLetterConfig"] == {"Arn": dlq}
    assert target["RetryPolicy"]["MaximumRetryAttempts"] == 2
    assert {("sqs:SendMessage", dlq), ("kms:GenerateDataKey", arn("kms", "key/*", account="*"))} <= grants(
        deployed.role_policy("Shop", target["RoleArn"].rpartition("/")[2])
    )
    assert actions_on(deployed, arn("scheduler", "schedule/default/nightly")) == {"scheduler:GetSchedule"}
    assert "sqs:SendMessage" in actions_on(deployed, arn("sqs", "reports"))


def test_a_scheduled_function_also_gets_a_destination(app, stack, triage):
    triage.protect(schedule(stack, scheduled.LambdaInvoke(function(stack, "report"))))

    assert "OnFailure" in Deployed(app).one("Shop", CONFIG)["DestinationConfig"]


def test_a_universal_call_is_granted_nothing(app, stack, triage):
    triage.protect(schedule(stack, scheduled.Universal(service="ec2", action="terminateInstances")))

    assert {action for action, _ in grants(Deployed(app).delivery_policy("Shop"))} == {
        "scheduler:GetSchedule"
    }


def test_the_owner_of_a_schedules_imported_role_is_asked_for_the_right(app, stack, triage):
    role = iam.Role.from_role_arn(stack, "Role", arn("iam", "role/theirs"), mutable=False)
    triage.protect(schedule(stack, role=role))

    (warning,) = Deployed(app).warnings("Shop")

    assert "role/theirs is imported. Its owner must let it send" in warning


@pytest.mark.parametrize(("given", "expected"), [(None, 5), (2, 2)])
def test_a_queue_gets_a_redrive_policy_and_takes_its_messages_back(app, stack, triage, given, expected):
    triage.protect(queue(stack, "work"), max_receive_count=given)

    deployed = Deployed(app)

    assert deployed.one("Shop", "AWS::SQS::Queue", QueueName="work")["RedrivePolicy"] == {
        "deadLetterTargetArn": deployed.dlq("Shop"),
        "maxReceiveCount": expected,
    }
    assert "sqs:SendMessage" in actions_on(deployed, arn("sqs", "work"))


def test_a_queue_that_already_uses_the_given_dlq_keeps_its_count(app, stack, triage):
    own = own_dlq(stack)
    work = queue(stack, "work", dead_letter_queue=sqs.DeadLetterQueue(queue=own, max_receive_count=9))
    triage.protect(work, dead_letter_queue=own)

    deployed = Deployed(app)

    assert deployed.one("Shop", "AWS::SQS::Queue", QueueName="work")["RedrivePolicy"]["maxReceiveCount"] == 9
    assert deployed.warnings("Shop") == []


def test_a_fifo_queue_gets_a_fifo_dlq_beside_the_standard_one(app):
    stack = cdk.Stack(app, "Long" * 30)
    triage = Triage.from_name(stack, "Triage", "x" * 16)
    triage.protect(rule(stack, "Orders"))
    name = triage.protect(queue(stack, "work.fifo")).node.default_child.queue_name

    deployed = Deployed(app)

    assert len(name) == 80
    assert deployed.one(stack.stack_name, "AWS::SQS::Queue", QueueName=name)["FifoQueue"] is True
    mappings = deployed.all(stack.stack_name, "AWS::Lambda::EventSourceMapping")
    assert [(each["BatchSize"], each.get("MaximumBatchingWindowInSeconds")) for each in mappings] == [
        (500, 1),
        (10, None),
    ]


def test_a_subscription_has_its_topic_admitted_and_its_subscriber_granted(app, stack, triage):
    triage.protect(subscription(stack), encryption_key=kms.Key(stack, "Key"))

    deployed = Deployed(app)

    policy = deployed.one("Shop", "AWS::SNS::Subscription")["RedrivePolicy"]
    assert policy == {"deadLetterTargetArn": deployed.dlq("Shop")}
    admission = deployed.admission("Shop", "RedriveSubscriptions")
    assert admission["Principal"] == {"Service": "sns.amazonaws.com"}
    assert admission["Condition"] == {"ArnEquals": {"aws:SourceArn": [arn("sns", "news")]}}
    assert "sns.amazonaws.com" in json.dumps(deployed.one("Shop", "AWS::KMS::Key"))
    assert actions_on(deployed, arn("sns", "news")) == {"sns:GetSubscriptionAttributes"}
    assert "sqs:SendMessage" in actions_on(deployed, arn("sqs", "reader"))


def test_a_raw_subscriptions_letters_are_only_kept(app, stack, triage):
    triage.protect(subscription(stack, raw_message_delivery=True))

    deployed = Deployed(app)

    assert "kept, but not delivered" in deployed.warnings("Shop")[0]
    assert grants(deployed.delivery_policy("Shop")) == set()


WITH_OWN_DLQ = {
    "function": lambda stack, own: function(stack, "charge", dead_letter_queue=own),
    "schedule": lambda stack, own: schedule(stack, dead_letter_queue=own),
    "queue": lambda stack, own: queue(
        stack, "work", dead_letter_queue=sqs.DeadLetterQueue(queue=own, max_receive_count=3)
    ),
    "subscription": lambda stack, own: subscription(stack, dead_letter_queue=own),
}


@pytest.mark.parametrize("make", WITH_OWN_DLQ.values(), ids=WITH_OWN_DLQ)
def test_a_sources_own_dlq_is_kept_with_a_warning(app, stack, triage, make):
    source = make(stack, own_dlq(stack))
    triage.protect(source)

    deployed = Deployed(app)

    (warning,) = deployed.warnings("Shop")
    assert "keeps its own dead-letter queue" in warning
    resources = json.dumps(deployed.all("Shop", source.node.default_child.cfn_resource_type))
    assert arn("sqs", "own") in resources
    assert deployed.dlq("Shop") not in resources


REFUSED = {
    "standard queue, and this source writes only to FIFO": lambda triage, stack: triage.protect(
        queue(stack, "work.fifo"), dead_letter_queue=own_dlq(stack)
    ),
    "cannot be its own dead-letter queue": lambda triage, stack: triage.protect(
        triage.protect(rule(stack, "Orders"))
    ),
    "max_receive_count is 0. SQS allows 1 to 1000": lambda triage, stack: triage.protect(
        queue(stack, "work"), max_receive_count=0
    ),
    "Leave max_receive_count out": lambda triage, stack: triage.protect(
        rule(stack, "Orders"), max_receive_count=3
    ),
    "Protect it in the app that defines it": lambda triage, stack: triage.protect(
        sqs.Queue.from_queue_arn(stack, "Theirs", arn("sqs", "theirs"))
    ),
    "is in eu-west-1.*Define the subscription in a stack in eu-west-1": lambda triage, stack: triage.protect(
        sns.Topic.from_topic_arn(stack, "Far", arn("sns", "news", region="eu-west-1")).add_subscription(
            subscriptions.SqsSubscription(queue(stack, "reader"))
        )
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_could_not_work_is_refused_with_the_remedy(stack, triage, message):
    with pytest.raises(InputError, match=message):
        REFUSED[message](triage, stack)


def test_every_kind_of_source_in_one_stack_makes_no_cycle(app):
    stack = cdk.Stack(app, "Shop")
    work, charge = queue(stack, "work"), function(stack, "charge")
    orders = rule(stack, "Orders", targets.SqsQueue(work), targets.LambdaFunction(charge), rule_name="orders")
    triage = Triage.from_name(stack, "Triage")
    for source in (orders, work, charge, schedule(stack), subscription(stack), queue(stack, "pay.fifo")):
        triage.protect(source)

    findings = cfnlint.lint(json.dumps(Deployed(app).templates["Shop"]))

    assert [each for each in findings if each.rule.id != "W3005"] == []
