"""An adopted queue's wildcards, and the tables that describe its API destinations, tasks and jobs."""

import json

import pytest

from tests.cdk.deployed import Deployed, arn, grants, lint, listed, size
from tests.cdk.from_config.test_queues_and_rules import OTHER, app_with, managed, role_of, warning

DLQ, WILD_DLQ, OWN_DLQ, FAR_DLQ = (arn("sqs", f"{name}-dlq") for name in ("orders", "wild", "own", "far"))
HOOK, LOGIN = arn("events", "api-destination/crm/7f3c"), arn("events", "connection/login/9a1d")
CLUSTER, TASK, TASK_ROLE = (
    arn("ecs", "cluster/jobs"),
    arn("ecs", "task-definition/ship"),
    arn("iam", "role/task"),
)
JOBS, JOB = arn("batch", "job-queue/jobs"), arn("batch", "job-definition/ship")


def destination(hook=HOOK, login=LOGIN, endpoint="https://crm.test/*"):
    return f'[[queue.api_destination]]\narn = "{hook}"\nconnection = "{login}"\nendpoint = "{endpoint}"\n'


SETTINGS = f"""
[[queue]]
arn = "{DLQ}"
rules = ["{arn("events", "rule/shop/orders")}"]
targets = ["{HOOK}", "{arn("ecs", "cluster/*")}", "{JOBS}", "{arn("sqs", "orders-*")}"]
ecs_task = [{{ arn = "{CLUSTER}", definition = "{TASK}", roles = ["{TASK_ROLE}"] }}]
batch_job = [{{ arn = "{JOBS}", definition = "{JOB}" }}]
{destination()}
[[queue]]
arn = "{WILD_DLQ}"
rules = ["{arn("events", "rule/wild/*")}"]
targets = ["{arn("lambda", "*")}", "{arn("states", "stateMachine:ship:*")}"]

[[queue]]
arn = "{OWN_DLQ}"
role = "{arn("iam", "role/own")}"
targets = ["{HOOK}"]
{destination()}
[[queue]]
arn = "{FAR_DLQ}"
targets = ["{arn("events", "api-destination/far/1", OTHER)}"]
{destination(arn("events", "api-destination/far/1", OTHER), arn("events", "connection/far/1", OTHER))}
"""


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    return Deployed(app_with(tmp_path_factory.mktemp("described"), SETTINGS)[0])


def announced(deployed, queue):
    name = f"/redrive/default/queues/{'/'.join(queue.split(':')[-2:])}"
    return json.loads(deployed.one("Redrive", "AWS::SSM::Parameter", Name=name)["Value"])


def name_of_role(deployed, queue):
    return role_of(deployed, queue).rpartition("/")[2]


def test_the_role_may_run_the_relay_the_task_and_the_job(deployed):
    assert {
        ("states:StartSyncExecution", announced(deployed, DLQ)["relay"]),
        ("events:DescribeApiDestination", arn("events", "api-destination/crm/*")),
        ("events:DescribeConnection", arn("events", "connection/login/*")),
        ("ecs:RunTask", f"{TASK}:*"),
        ("iam:PassRole", TASK_ROLE),
        ("batch:SubmitJob", JOBS),
        ("batch:SubmitJob", f"{JOB}:*"),
        ("sqs:SendMessage", arn("sqs", "orders-*")),
    } <= grants(deployed.role_policy("Redrive", name_of_role(deployed, DLQ)))
    assert lint(deployed.templates["Redrive"]) == []


def test_only_a_destination_in_another_account_is_beyond_reach(deployed):
    assert deployed.warnings("Redrive") == [warning(deployed, "a relay and a role in its own account")]
    assert "relay" not in announced(deployed, FAR_DLQ)


def test_a_role_of_ones_own_gets_a_relay_and_is_told_what_it_needs(deployed):
    said = [str(each.entry.data) for each in deployed.artifacts["Redrive"].messages]

    assert announced(deployed, OWN_DLQ).keys() == {"role", "relay"}
    assert any("role/own needs" in each and "states:StartSyncExecution" in each for each in said)


def test_a_wildcard_is_granted_but_never_takes_in_redrives_own_functions(deployed):
    role = name_of_role(deployed, WILD_DLQ)
    policy = deployed.role_policy("Redrive", role)
    ((deny,),) = (each["Statement"] for each in managed(deployed, role))

    assert {
        ("events:DescribeRule", arn("events", "rule/wild/*")),
        ("lambda:InvokeFunction", arn("lambda", "function:*")),
    } <= grants(policy)
    assert {"ForAnyValue:StringLike": {"states:StateMachineQualifier": ["*"]}} in [
        each.get("Condition") for each in policy["Statement"]
    ]
    assert deny["Effect"] == "Deny"
    assert {arn("lambda", "function:redrive-default-triage"), arn("sqs", "redrive-default--*")} <= set(
        listed(deny["Resource"])
    )
    assert managed(deployed, name_of_role(deployed, DLQ)) == []


def test_no_alarm_names_a_wildcard(deployed):
    alarms = deployed.all("Redrive", "AWS::CloudWatch::Alarm")
    rules = {each["Value"] for alarm in alarms for each in alarm["Dimensions"] if each["Name"] == "RuleName"}

    assert rules == {"orders"}


def test_sixty_destinations_fit_one_relay(tmp_path):
    tables = (
        destination(
            arn("events", f"api-destination/hook-{n}/7f3c"),
            arn("events", f"connection/{n:064}/9a1d"),
            f"https://{n}.crm.test/*",
        )
        for n in range(60)
    )
    queue = f'[[queue]]\narn = "{DLQ}"\ntargets = ["{arn("events", "api-destination/*")}"]\n'
    deployed = Deployed(app_with(tmp_path, queue + "".join(tables))[0])
    policies = [each["PolicyDocument"] for each in deployed.all("Redrive", "AWS::IAM::ManagedPolicy")]
    actions = [action for each in policies for action, _ in grants(each)]

    assert max(map(size, policies)) <= 6_144
    assert actions.count("events:RetrieveConnectionCredentials") == 60
