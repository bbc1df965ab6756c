import ast
import json
import re
from pathlib import Path

import pytest
import yaml

from redrive.audit import adoption, snippets
from redrive.audit.iam import access, policies
from redrive.audit.snapshot import ScannedTarget, Snapshot
from redrive.core.config import load
from tests.audit.estate import ACCOUNT, REGION, arn, rule_arn

FILE = Path("redrive.toml")


def region_of(*targets):
    return Snapshot("aws", ACCOUNT, REGION, targets=targets)


def test_it_adopts_what_it_can_of_sixty_rules_and_says_why_not_the_rest(sixty, terminal):
    [report] = terminal.records("init")
    assert all(re.match("Get|List|Describe", operation) for operation in terminal.calls)
    adopted = load.parse(FILE.read_bytes()).adopted
    assert sorted(adopted) == [arn("sqs", f"{name}-dlq") for name in ("consumed", "polled", "unread")]
    unread = adopted[arn("sqs", "unread-dlq")]
    assert (unread.rules, unread.targets, unread.mode) == ((rule_arn("unread"),), (sixty.sink,), "manual")

    warned = {each["arn"].rpartition(":")[2]: " ".join(each["warnings"]) for each in report["queues"]}
    assert "lambda:legacy-reader consumes it already" in warned["consumed-dlq"]
    assert "would compete" in warned["polled-dlq"]
    assert not warned["unread-dlq"]
    comments = " ".join(FILE.read_text().replace("#", "").split())
    for said in (
        f"redrive-prod-eu-triage is reading already: {arn('sqs', 'account-dlq')}",
        f"no such queue exists: {arn('sqs', 'gone-dlq')}",
        f"FIFO queue: {arn('sqs', 'ordered.fifo')}",
        f"another region: {arn('sqs', 'abroad-dlq', 'eu-west-1')}",
        "Warning: lambda:legacy-reader consumes",
    ):
        assert said in comments
    assert report["snippet"].count("dead_letter_config") == len(report["without_dlq"]) == 8
    assert f'"{rule_arn("bare")}"' in report["snippet"]
    assert f'"{rule_arn("bare-default", "default")}"' in report["snippet"]


@pytest.mark.parametrize("arguments", [(), ("redrive.toml",), ("--config", "redrive.toml")])
def test_it_refuses_an_existing_file_before_any_call(terminal, arguments):
    FILE.write_text("not even TOML")
    result = terminal.run("init", *arguments)
    assert (result.exit_code, terminal.calls, FILE.read_text()) == (2, [], "not even TOML")
    assert "never overwrites" in result.stderr


def test_nor_does_it_overwrite_one_that_appears_during_the_scan(terminal):
    terminal.replies["ListRules"] = lambda call, request: (FILE.write_text("mine"), call(request))[1]
    assert (terminal.run("init").exit_code, FILE.read_text()) == (2, "mine")


def test_it_writes_nothing_when_told_so_or_when_it_could_see_no_rule(estate, terminal):
    estate.rule("bare", dlq="")
    estate.rule("hasty", dlq=estate.queue("hasty", VisibilityTimeout=20))
    printed = terminal.run("init", "--no-file", "--format", "sam").stdout
    assert "AWS::SQS::QueuePolicy" in printed
    assert "sqs:hasty: The visibility timeout is too short" in printed
    terminal.denied = {"ListRules"}
    result = terminal.run("init")
    assert (result.exit_code, FILE.exists()) == (1, False)
    assert "Allow events:ListRules" in result.stderr


def test_a_buss_dlq_is_adopted_with_no_rules(estate, terminal):
    estate.events.create_event_bus(Name="sealed", DeadLetterConfig={"Arn": (dlq := estate.queue("of-bus"))})
    assert "Wrote other.toml, which adopts 1 DLQ." in terminal.run("init", "other.toml").stdout
    assert load.parse(Path("other.toml").read_bytes()).adopted[dlq].rules == ()


def test_names_stay_text_in_the_settings():
    odd, dlq = arn("execute-api", 'a/prod/POST/"]\\#${x}'), arn("sqs", "dlq")
    wild, broken = arn("sqs", "any*"), 'x\nname = "taken"\x7f'
    snapshot = region_of(
        *(ScannedTarget(rule_arn("a"), "t", each, dlq=dlq) for each in (odd, wild, broken, dlq))
    )
    parsed = load.parse(adoption.toml(snapshot, adoption.candidates(snapshot, [])).encode())
    assert (parsed.name, parsed.adopted[dlq].targets) == ("default", (odd,))


def printed(language, rule):
    [queue] = snippets.new_queues(region_of(ScannedTarget(rule, "id\nboom()", arn("sqs", "orders"))))
    text = "\n".join(snippets.lines(queue, snippets.FORMATS[language]))
    assert "\nboom()" not in text
    return text


def test_names_stay_text_in_each_language():
    rule = rule_arn('a"${b}%{c}\\', "aws.partner/vendor.com/7")
    template = yaml.safe_load(printed("sam", rule))
    [statement] = template["EventbridgeDlqPolicy"]["Properties"]["PolicyDocument"]["Statement"]
    assert statement["Condition"] == {"ArnEquals": {"aws:SourceArn": rule}}
    assert template["DeadLetterConfig"]["Arn"] == statement["Resource"]
    python = ast.parse(printed("cdk", rule))
    assert statement in [ast.literal_eval(each) for each in ast.walk(python) if isinstance(each, ast.Dict)]
    assert r'/a\"$${b}%%{c}\\"' in printed("terraform", rule)


def test_many_rules_are_shared_among_policies_that_fit_and_queues_that_are_new():
    rules = [rule_arn(f"{n:064}") for n in range(150)]
    taken = ScannedTarget(rule_arn("done"), "t", arn("sqs", "orders"), dlq=arn("sqs", "eventbridge-dlq"))
    queues = snippets.new_queues(region_of(taken, *(ScannedTarget(each, "t", taken.arn) for each in rules)))
    assert [each.name for each in queues] == [f"eventbridge-dlq-{n}" for n in (2, 3, 4)]
    assert [target.rule for queue in queues for target in queue.targets] == rules
    for queue in queues:
        assert len(text := json.dumps(queue.policy)) < 8192
        for target in queue.targets:
            request = access.as_service(target.rule, "sqs:SendMessage", queue.arn)
            assert policies.read([text], request).admits is True
