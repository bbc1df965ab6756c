import json
import re
import shlex
import subprocess
import time
from pathlib import Path

import boto3
import jmespath
import time_machine

from redrive.audit import client as audit_client
from redrive.audit.findings import CHECKS
from redrive.core.config import load
from redrive.core.deployment import drills
from tests.audit.estate import DAY, OTHER, allow, arn, only, policy, rule_arn


def test_sixty_rules_give_exactly_the_planted_findings(sixty, terminal):
    assert terminal.findings() == sorted(sixty.planted)
    assert {check for check, _, _ in sixty.planted} == set(CHECKS) - {"unreadable", "letters-without-role"}
    assert all(re.match("Get|List|Describe", operation) for operation in terminal.calls)

    result = terminal.run("doctor")
    words = " ".join(result.stdout.split())
    assert result.exit_code == 1
    assert "Checked 60 rules" in words
    assert words.count("leaves the bus out of the ARN") == 1
    assert "It is the DLQ of rule shop/gone-1, rule shop/gone-2." in words
    # Only what is for copying may run past the edge.
    assert all(re.search(r'arn:|http|["`]', line) for line in result.stdout.splitlines() if len(line) > 80)


def test_only_errors_fail_unless_strict(estate, terminal):
    estate.rule("well")
    assert "No findings." in terminal.run("doctor", "--strict").stdout
    estate.rule("patient", RetryPolicy=None)
    assert [terminal.run("doctor", *more).exit_code for more in ((), ("--strict",))] == [0, 1]


def test_a_refused_call_is_one_doubt_and_never_an_accusation(estate, terminal):
    for name in "ab":
        dlq = estate.read_queue(name, KmsMasterKeyId=estate.key(allow("kms:*")))
        estate.rule(
            name, dlq=dlq, RoleArn=estate.role(name, {"Effect": "Allow", "Action": "*", "Resource": "*"})
        )
    estate.sns.subscribe(TopicArn=estate.alert_topic("default"), Protocol="sqs", Endpoint=estate.sink)
    assert terminal.findings() == []
    for operation in set(terminal.calls) - {"GetCallerIdentity"}:
        terminal.denied = {operation}
        [finding] = terminal.records("doctor")
        assert (finding["check"], finding["severity"]) == ("unreadable", "cannot tell")
        assert f":{operation} to the caller" in finding["fix"]


def test_a_refusal_to_list_rules_also_names_the_buss_key(estate, terminal):
    terminal.denied = {"ListRules"}
    assert "kms:Decrypt" in terminal.records("doctor")[0]["fix"]


def test_a_functions_failure_queue_must_exist_and_be_read(estate, terminal):
    def by_destination(name, queue):
        function = estate.function(name, rule_arn(name))
        failures = {"OnFailure": {"Destination": queue}}
        estate.functions.put_function_event_invoke_config(FunctionName=name, DestinationConfig=failures)
        estate.rule(name, function)

    by_destination("read", estate.read_queue("read", []))
    by_destination("told", estate.topic("failures"))
    by_destination("gone", arn("sqs", "gone"))
    for name in ("one", "two"):
        by_destination(name, shared := estate.queue("shared", []))
    own = estate.queue("own", [])
    estate.rule("own", charge := estate.function("own", rule_arn("own"), DeadLetterConfig={"TargetArn": own}))
    dlq_of_own = {"DeadLetterConfig": {"TargetArn": own}}  # moto forgets it.
    terminal.replies["GetFunctionConfiguration"] = lambda call, request: (
        call(request) | (dlq_of_own if request["FunctionName"] == "own" else {})
    )

    assert terminal.findings() == [
        ("dlq-missing", "error", arn("sqs", "gone")),
        ("dlq-unread", "warning", own),
        ("dlq-unread", "warning", shared),
    ]
    fixes = "\n".join(each["code"] for each in terminal.records("doctor") if each["check"] == "dlq-unread")
    assert [(each.arn, each.function, len(each.targets)) for each in load.parse(fixes.encode()).queue] == [
        (own, charge, 0),
        (shared, None, 2),
    ]


def test_a_version_or_alias_is_judged_by_its_state_machine(estate, terminal):
    machine = arn("states", "stateMachine:ship")

    def role(name, on, *qualifiers):
        only_these = {"ForAnyValue:StringEquals": {"states:StateMachineQualifier": qualifiers}}
        start = {"Effect": "Allow", "Action": "states:StartExecution", "Resource": on}
        found = estate.role(name, start | ({"Condition": only_these} if qualifiers else {}))
        estate.rule(name, f"{machine}:live", RoleArn=found)
        return found

    terminal.replies["DescribeStateMachineAlias"] = lambda *_: {}
    role("whole", machine)
    role("this-alias", machine, "live")
    refused = [role("by-alias-arn", f"{machine}:live"), role("other-alias", machine, "test")]

    assert terminal.findings() == [("target-role", "error", each) for each in refused]
    assert {json.loads(each["code"])["Resource"] for each in terminal.records("doctor")} == {machine}


def test_it_fails_when_it_could_see_no_rule(estate, terminal):
    terminal.denied = {"ListRules"}
    assert terminal.run("doctor").exit_code == 1


def test_a_forbidden_or_foreign_queue_is_not_called_missing(estate, terminal):
    estate.rule("ours")
    estate.rule("theirs", dlq=arn("sqs", "theirs", account=OTHER))
    terminal.replies["GetQueueUrl"] = lambda call, request: call(request | {"QueueName": "hidden"})
    assert {check for check, _, _ in terminal.findings()} == {"unreadable"}


def test_every_list_is_paged(estate, terminal):
    def one_at_a_time(items, asked, given):
        def answer(call, request):
            start = int(request.get(asked, 0))
            found = call({key: value for key, value in request.items() if key != asked})[items]
            return {items: found[start : start + 1], given: str(start + 1) if found[start + 1 :] else None}

        return answer

    estate.rule("a", dlq=estate.read_queue("second"))
    estate.rule("b")
    estate.target("b", "last", dlq="")
    for operation in ("EventBuses", "Rules"):
        terminal.replies[f"List{operation}"] = one_at_a_time(operation, "NextToken", "NextToken")
    terminal.replies["ListTargetsByRule"] = one_at_a_time("Targets", "NextToken", "NextToken")
    terminal.replies["ListEventSourceMappings"] = one_at_a_time("EventSourceMappings", "Marker", "NextMarker")
    assert terminal.findings() == [("no-dlq", "error", rule_arn("b"))]


def test_calls_to_eventbridge_are_paced(estate, terminal, monkeypatch):
    for name in "abcdef":
        estate.rule(name)
    monkeypatch.setattr(audit_client, "RATES", {"events": 10})
    times = []
    terminal.replies["ListTargetsByRule"] = lambda call, asked: (call(asked), times.append(time.monotonic()))[
        0
    ]
    terminal.run("doctor")
    assert times[-1] - times[0] > 0.4


def test_a_rule_that_aws_manages_is_left_alone(estate, terminal):
    estate.rule("theirs", dlq="")
    terminal.replies["ListRules"] = lambda call, request: {
        "Rules": [rule | {"ManagedBy": "states.amazonaws.com"} for rule in call(request)["Rules"]]
    }
    assert terminal.findings() == []


def test_a_pending_subscriber_of_the_configured_topic_does_not_count(estate, terminal):
    topic = estate.topic("oncall")
    Path("redrive.toml").write_text(f'[alerts]\ntopic_arn = "{topic}"')
    pending = {"Subscriptions": [{"SubscriptionArn": "PendingConfirmation"}]}
    terminal.replies["ListSubscriptionsByTopic"] = lambda *_: pending
    assert terminal.findings() == [("alerts-unheard", "error", topic)]


def test_a_teams_topic_and_secrets_must_be_there(estate, terminal):
    secrets, topic = boto3.client("secretsmanager"), estate.topic("payments").replace("payments", "gone")
    for name in ("there", "deleted"):
        secrets.create_secret(Name=name, SecretString="value")
    secrets.delete_secret(SecretId="deleted")
    Path("redrive.toml").write_text(
        'alerts = {slack_secret = "there", pagerduty_secret = "deleted"}\n'
        f'[[team]]\nname = "payments"\nslack_secret = "absent"\ntopic_arn = "{topic}"'
    )
    assert terminal.findings() == [("alerts-unheard", "error", each) for each in ("absent", topic, "deleted")]


def test_letters_of_unknown_age_are_a_doubt_once_the_queue_is_old_enough(estate, terminal):
    estate.rule("a", dlq=(dlq := estate.queue("idle")))
    url = estate.sqs.get_queue_url(QueueName="idle")["QueueUrl"]
    estate.sqs.send_message(QueueUrl=url, MessageBody="{}")
    assert terminal.findings() == [unread := ("dlq-unread", "warning", dlq)]
    with time_machine.travel(time.time() + 13 * DAY):
        assert terminal.findings() == [("dlq-expiring", "cannot tell", dlq), unread]


def test_the_statement_mends_the_policy_for_just_the_refused_rules(estate, terminal):
    there = only("ArnEquals", "aws:SourceArn", rule_arn("a"))
    dlq = estate.read_queue("narrow", [there])
    rules = [estate.rule(name, dlq=dlq) for name in "abc"]
    [finding] = terminal.records("doctor")
    added = json.loads(finding["code"])
    assert added["Condition"] == {"ArnEquals": {"aws:SourceArn": rules[1:]}}
    url = estate.sqs.get_queue_url(QueueName="narrow")["QueueUrl"]
    estate.sqs.set_queue_attributes(QueueUrl=url, Attributes={"Policy": policy(there, added)})
    assert terminal.findings() == []


def test_the_retry_fix_keeps_the_rest_of_the_target(estate, terminal):
    estate.rule("patient", RetryPolicy=None, Input='{"password": "hunter2"}')
    estate.target("patient", "prompt")
    [finding] = terminal.records("doctor")
    assert "hunter2" not in finding["fix"]
    subprocess.run(["sh", "-n"], input=finding["code"], text=True, check=True)
    words = shlex.split(finding["code"].partition("$(")[2].rpartition(") &&")[0])
    listed = estate.events.list_targets_by_rule(Rule="patient", EventBusName="shop")
    [amended] = jmespath.search(words[words.index("--query") + 1], listed)
    assert amended.pop("RetryPolicy")["MaximumRetryAttempts"] == 3
    assert amended == listed["Targets"][0]


def test_the_destination_fix_keeps_the_one_for_success(estate, terminal):
    estate.rule("a", estate.function("half", rule_arn("a")))
    success = {"OnSuccess": {"Destination": estate.sink}}
    estate.functions.put_function_event_invoke_config(FunctionName="half", DestinationConfig=success)
    [finding] = terminal.records("doctor")
    words = shlex.split(finding["code"])
    assert words[2] == "update-function-event-invoke-config"
    assert json.loads(words[-1]) == success | {"OnFailure": {"Destination": estate.dlq}}


def test_a_functions_own_dlq_does_for_a_destination(estate, terminal):
    estate.rule("a", estate.function("old-style", rule_arn("a")))
    # moto does not keep this setting.
    terminal.replies["GetFunctionConfiguration"] = lambda *_: {"DeadLetterConfig": {"TargetArn": estate.dlq}}
    assert terminal.findings() == []


def test_the_manual_lists_every_check():
    manual = (Path(__file__).parents[2] / "docs/reference/doctor.md").read_text()
    rows = re.findall(r"^\| `([a-z][a-z-]+)` \| (error|warning|cannot tell) \|", manual, re.MULTILINE)
    assert rows == [(name, check.severity) for name, check in CHECKS.items()]


def test_the_rule_by_which_redrive_local_follows_a_drill_is_skipped(estate, terminal):
    estate.rule("a")
    estate.rule(drills.TAP, estate.queue(drills.TAP))
    assert terminal.findings() == []


def test_a_role_whose_name_holds_the_word_connection_is_diagnosed_like_any_other(estate, terminal):
    role = estate.role("db-connection-role")
    estate.rule("orders", RoleArn=role, target=estate.queue("orders", statements=[]))

    [finding] = terminal.records("doctor")
    assert finding["check"] == "target-role"
    assert finding["resource"] == role
    statement = {"Effect": "Allow", "Action": ["sqs:SendMessage"], "Resource": arn("sqs", "orders")}
    assert json.loads(finding["code"]) == statement

    assert terminal.run("init").exit_code == 0
    assert Path("redrive.toml").exists()
