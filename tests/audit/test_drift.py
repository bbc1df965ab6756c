"""What writes to a DLQ that Redrive reads, against the delivery role as it is deployed."""

import json
from dataclasses import replace

import boto3
import pytest

from tests.audit.estate import ACCOUNT, OTHER, allow, arn, policy, rule_arn
from tests.support.messages import dead_letter

READ = ["events:DescribeRule", "events:ListTargetsByRule"]
DISPATCH = f"arn:aws:iam::{ACCOUNT}:role/redrive-prod-eu-dispatch-us-east-1"


def may(action, resource="*", **more):
    return {"Effect": "Allow", "Action": action, "Resource": resource, **more}


def deliver_as(estate, *statements, dlq=None, path="/redrive/prod-eu/", caller=DISPATCH, **announced):
    only_dispatch = {"ArnEquals": {"aws:PrincipalArn": caller}}
    trust = {"Effect": "Allow", "Principal": {"AWS": ACCOUNT}, "Action": "sts:AssumeRole"}
    name = f"delivery-{len(estate.iam.list_roles()['Roles'])}"
    role = estate.iam.create_role(
        RoleName=name, Path=path, AssumeRolePolicyDocument=policy(trust | {"Condition": only_dispatch})
    )["Role"]["Arn"]
    estate.iam.put_role_policy(RoleName=name, PolicyName="own", PolicyDocument=policy(*statements))
    estate.announce(dlq or estate.dlq, json.dumps({"role": role, **announced}))
    return role


def drift(terminal, check="delivery-role"):
    return [each for each in terminal.records("doctor") if each["check"] == check]


def test_a_new_rule_and_a_new_target_are_errors_until_the_role_covers_them(estate, terminal):
    estate.rule("old")
    estate.rule("new", estate.queue("review"))
    deliver_as(estate, may(READ, rule_arn("old")), may("sqs:SendMessage", estate.sink))

    [found] = drift(terminal)
    assert (found["severity"], found["resource"], found["affects"]) == (
        "error",
        estate.dlq,
        [rule_arn("new")],
    )
    assert "lacks events:DescribeRule on rule shop/new" in found["problem"]
    assert "lacks sqs:SendMessage on sqs:review" in found["problem"]
    assert found["code"] == "redrive init --update --region us-east-1"
    assert terminal.run("doctor").exit_code == 1

    deliver_as(estate, may(READ, rule_arn("*")), may("sqs:SendMessage", arn("sqs", "*")))
    assert terminal.findings() == []


def test_the_fix_suits_whoever_made_the_role(estate, terminal):
    estate.rule("own")
    estate.rule("team", dlq=(made := estate.read_queue("redrive-prod-eu--shop")))
    deliver_as(estate, may(READ), dlq=made)
    deliver_as(estate, may(READ), path="/")

    fixes = {each["resource"]: each for each in drift(terminal)}
    assert "In the stack that made the DLQ, pass each rule to protect()" in fixes[made]["fix"]
    deliver_as(estate, may(READ), *json.loads(f"[{fixes[estate.dlq]['code']}]"), path="/")
    assert [each["resource"] for each in drift(terminal)] == [made]


@pytest.mark.parametrize(
    ("value", "severity", "said"),
    [
        (None, "error", "which names its delivery role, is gone"),
        ("a role", "error", "is not JSON with a role's ARN"),
        ('{"role": 7}', "error", "is not JSON with a role's ARN"),
        (f'{{"role": "arn:aws:iam::{ACCOUNT}:role/deleted"}}', "error", "role/deleted is gone"),
        (f'{{"role": "arn:aws:iam::{OTHER}:role/theirs"}}', "cannot tell", "another account's"),
    ],
)
def test_a_parameter_that_names_no_role_of_ours(estate, terminal, value, severity, said):
    estate.rule("orders")
    estate.ssm.delete_parameter(Name=f"/redrive/prod-eu/queues/{ACCOUNT}/shared-dlq")
    if value:
        estate.announce(estate.dlq, value)

    [found] = drift(terminal)
    assert (found["severity"], said in found["problem"]) == (severity, True)


def test_dispatch_must_be_trusted_and_allowed_to_assume_it(estate, terminal):
    estate.rule("orders")
    deliver_as(estate, may("*"), caller=DISPATCH.replace("prod-eu", "other"))
    assert "Nothing lets iam:redrive-prod-eu-dispatch-us-east-1 assume" in drift(terminal)[0]["problem"]

    estate.role(DISPATCH.rpartition("/")[2], may("sts:AssumeRole", "arn:aws:iam::*:role/redrive/prod-eu/*"))
    deliver_as(estate, may("*"))
    assert drift(terminal) == []
    deliver_as(estate, may("*"), path="/")
    assert "its path must be /redrive/prod-eu/" in drift(terminal)[0]["fix"]


def test_a_targets_own_policy_may_admit_the_role_but_one_for_eventbridge_does_not(estate, terminal):
    role = deliver_as(estate, may(READ))
    for_the_rule = allow(Principal="*", Condition={"ArnEquals": {"aws:SourceArn": rule_arn("closed")}})
    estate.rule("open", estate.queue("open", [allow(), allow(Principal={"AWS": role})]))
    estate.rule("closed", estate.queue("closed", [for_the_rule]))

    assert [(each["severity"], each["affects"]) for each in drift(terminal)] == [
        ("error", [rule_arn("closed")])
    ]


def test_a_key_that_the_target_got_later_and_a_functions_failures_count_too(estate, terminal):
    estate.rule("sealed", estate.queue("sealed", KmsMasterKeyId=estate.key(allow("kms:*"))))
    throws = estate.caught(estate.function("throws", rule_arn("elsewhere")))
    estate.rule("elsewhere", throws, dlq=estate.read_queue("another"))
    deliver_as(estate, may([*READ, "sqs:SendMessage"]))

    [found] = drift(terminal)
    assert found["affects"] == [rule_arn("sealed"), throws]
    assert "kms:GenerateDataKey" in found["problem"]


def test_a_task_needs_its_revision_and_roles_and_a_job_its_definition(estate, terminal):
    cluster, jobs, runs_as = arn("ecs", "cluster/jobs"), arn("batch", "job-queue/jobs"), estate.role("task")
    first, second = (estate.task("ship", taskRoleArn=runs_as) for _ in range(2))
    estate.rule("task", cluster, EcsParameters=second)
    estate.rule("job", jobs, BatchParameters={"JobDefinition": "pack", "JobName": "pack"})
    deliver_as(
        estate, may(READ), may("ecs:RunTask", first["TaskDefinitionArn"]), may("batch:SubmitJob", jobs)
    )

    [found] = drift(terminal)
    for lack in ("ecs:RunTask on ecs:ship:2", "iam:PassRole on iam:app/task", "SubmitJob on batch:pack:*"):
        assert lack in found["problem"]


def test_a_destination_needs_a_relay_that_admits_its_endpoint_which_is_never_printed(estate, terminal):
    hook, login = estate.destination("crm", "https://new.crm.test/hooks/s3cret")
    estate.rule("crm", hook)
    deliver_as(estate, may("*"))
    assert "it has no relay to events:crm" in drift(terminal)[0]["problem"]

    def relay(name, endpoint):
        only_there = {"StringLike": {"states:HTTPEndpoint": endpoint}}
        role = estate.role(
            name,
            may("events:RetrieveConnectionCredentials", login),
            may("states:InvokeHTTPEndpoint", Condition=only_there),
        )
        made = boto3.client("stepfunctions").create_state_machine(name=name, definition="{}", roleArn=role)
        deliver_as(estate, may("*"), relay=made["stateMachineArn"])

    relay("old", "https://crm.test/*")
    assert "its relay lacks states:InvokeHTTPEndpoint" in drift(terminal)[0]["problem"]
    assert "s3cret" not in terminal.run("doctor", "--json").stdout
    relay("new", "https://new.crm.test/*")
    assert drift(terminal) == []
    deliver_as(estate, may("*"), relay=arn("states", "stateMachine:deleted"))
    assert "its relay, or the relay's role, is gone" in drift(terminal)[0]["problem"]


def test_what_no_role_could_mend_or_only_a_disabled_rule_needs_is_a_warning(estate, terminal):
    estate.rule("glue", arn("glue", "workflow/nightly"))
    estate.rule("off", estate.queue("review"), state="DISABLED")
    deliver_as(estate, may(READ))

    assert [each["severity"] for each in drift(terminal)] == ["warning", "warning"]


def test_stored_letters_whose_role_is_gone_are_found_with_no_rule_and_no_mapping(account):
    def stranded():
        found = map(json.loads, account.redrive("doctor", "--json").stdout.splitlines())
        return [each for each in found if each["check"] == "letters-without-role"]

    iam, ssm = boto3.client("iam"), boto3.client("ssm")
    letter = dead_letter("INVALID_PARAMETER")
    name = f"/redrive/default/queues/{'/'.join(letter.queue.split(':')[-2:])}"
    role = iam.create_role(RoleName="was", AssumeRolePolicyDocument=policy(allow("sts:AssumeRole")))["Role"]
    ssm.put_parameter(Name=name, Value=json.dumps({"role": role["Arn"]}), Type="String", Overwrite=True)
    account.triage(letter, replace(letter, id="another"))
    assert stranded() == []

    iam.delete_role(RoleName="was")
    [found] = stranded()
    assert (found["severity"], found["resource"]) == ("error", letter.queue)
    assert "keeps 2 letters from it, and its delivery role" in found["problem"]
    ssm.delete_parameter(Name=name)
    assert name in stranded()[0]["problem"]

    account.redrive("discard", "--state", "parked", "--yes", "--no-wait")
    account.sweep()
    assert stranded() == []
