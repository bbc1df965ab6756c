import aws_cdk as cdk
import pytest
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs

from redrive.cdk import Triage
from tests.cdk.deployed import HERE, REGION, Deployed, function, rule, size

QUEUE_POLICY_LIMIT, ROLE_POLICY_LIMIT = 8192, 10240


def dlq_policy(deployed, stack):
    name = deployed.dlq(stack).rpartition(":")[2]
    return deployed.one(stack, "AWS::SQS::QueuePolicy", Queues=[name])["PolicyDocument"]


@pytest.mark.slow
def test_two_hundred_rules_over_twenty_stacks_fit_every_limit(app, record_property):
    triage = Triage(cdk.Stack(app, "Redrive", env=HERE), "Triage", config=None)
    shared = cdk.Stack(app, "Shared", env=HERE)
    bus, audit = events.EventBus(shared, "Bus", event_bus_name="company-events"), function(shared, "audit")
    teams = [f"Team{number}" for number in range(20)]
    for team in teams:
        stack = cdk.Stack(app, team, env=HERE)
        for number in range(10):
            queue = targets.SqsQueue(sqs.Queue(stack, f"Queue{number}"))
            triage.protect(rule(stack, f"Rule{number}", queue, targets.LambdaFunction(audit), event_bus=bus))

    deployed = Deployed(app)

    assert deployed.depends_on("Redrive") == deployed.depends_on("Shared") == set()
    for team in teams:
        assert deployed.depends_on(team) == {"Redrive", "Shared"}
        assert len(deployed.admission(team)["Condition"]["ArnEquals"]["aws:SourceArn"]) == 10
    assert len({deployed.dlq(team) for team in teams}) == 20
    queue_policy = max(size(dlq_policy(deployed, team)) for team in teams)
    delivery_policy = max(size(deployed.delivery_policy(team)) for team in teams)
    function_policy = max(
        size(deployed.role_policy("Redrive", f"redrive-default-{duty}-{REGION}"))
        for duty in ("triage", "dispatch", "sweep")
    )
    record_property("largest_policies", (queue_policy, delivery_policy, function_policy))
    assert queue_policy <= QUEUE_POLICY_LIMIT
    assert max(delivery_policy, function_policy) <= ROLE_POLICY_LIMIT


def protect_many(triage, stack, numbers, *, with_targets=True, **options):
    for number in numbers:
        queues = [targets.SqsQueue(sqs.Queue(stack, f"Queue{number}"))] if with_targets else []
        triage.protect(rule(stack, f"Rule{number}", *queues), **options)


def test_the_most_rules_that_one_queue_accepts_do_fit(app, stack, triage):
    protect_many(triage, stack, range(36))

    deployed = Deployed(app)

    assert size(dlq_policy(deployed, "Shop")) <= QUEUE_POLICY_LIMIT
    assert 0.8 * ROLE_POLICY_LIMIT < size(deployed.delivery_policy("Shop")) <= ROLE_POLICY_LIMIT


@pytest.mark.parametrize(
    ("count", "with_targets", "policy"), [(37, True, "delivery role's policy"), (60, False, "queue's policy")]
)
def test_too_many_rules_for_one_queue_are_refused(app, stack, triage, count, with_targets, policy):
    protect_many(triage, stack, range(count), with_targets=with_targets)

    with pytest.raises(RuntimeError, match=f"The {policy} may reach.*a second queue"):
        app.synth()


def test_a_topics_long_name_counts_in_full(app, stack, triage):
    for number in range(23):
        triage.protect(rule(stack, f"Rule{number}", targets.SnsTopic(sns.Topic(stack, f"Topic{number}"))))

    with pytest.raises(RuntimeError, match="The delivery role's policy may reach"):
        app.synth()


def test_a_second_queue_is_the_remedy(app, stack, triage):
    second = sqs.Queue(stack, "Second", visibility_timeout=cdk.Duration.minutes(7))
    protect_many(triage, stack, range(30), with_targets=False)
    protect_many(triage, stack, range(30, 60), with_targets=False, dead_letter_queue=second)

    policies = Deployed(app).all("Shop", "AWS::SQS::QueuePolicy")

    assert [size(each["PolicyDocument"]) <= QUEUE_POLICY_LIMIT for each in policies] == [True, True]
