import ast
import re
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from redrive.audit import adoption, snippets
from redrive.audit.snapshot import ScannedDeployment, ScannedDestination, ScannedTarget, ScannedTask, Snapshot
from redrive.cli import main
from redrive.connect import formats
from redrive.core.config import load
from redrive.core.deployment.names import Names
from tests.audit.estate import ACCOUNT, REGION, arn, rule_arn
from tests.cdk.deployed import grants
from tests.connect import cloudformation, terraform
from tests.connect import estate as every_type
from tests.connect.cloudformation import STACK, Stack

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
    assert "redrive connect --format cloudformation" in printed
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


def printed(language, *targets, **found):
    [queue] = snippets.new_queues(replace(region_of(*targets), **found))
    text = "\n".join(snippets.lines(queue, snippets.FORMATS[language]))
    assert "\nboom()" not in text
    return text


def module_of(snippet):
    [use] = terraform.parse(snippet.partition("\n\n")[0] + "\n")
    given = {
        name: terraform.Module.constant(each) for name, each in use.arguments.items() if name != "source"
    }
    return Stack(terraform.as_template(terraform.Module(formats.render("terraform"), **given)))


def template_of(snippet, folder):
    """Runs the command that the snippet begins with, and gives the file the snippet's parameters."""
    command, nested = snippet.splitlines()[0], next(iter(yaml.safe_load(snippet).values()))["Properties"]
    with chdir(folder):
        assert CliRunner().invoke(main, command.partition(": redrive ")[2]).exit_code == 0
    given = {
        name: value if isinstance(value, str) else ",".join(value["Fn::Join"][1])
        for name, value in nested["Parameters"].items()
    }
    return Stack(cloudformation.load((folder / nested["TemplateURL"]).read_text()), **given)


def test_the_snippets_are_uses_of_connect_that_reach_every_target(tmp_path):
    definitions = {each["arn"]: each["definition"] for each in (every_type.TASK, every_type.JOB)}
    arns = [*every_type.TARGETS, arn("states", "stateMachine:aliased:live")]
    targets = [
        ScannedTarget(every_type.RULES[0], "t", each, definition=definitions.get(each, "")) for each in arns
    ]
    reach = {key: every_type.DESTINATION[key] for key in ("connection", "endpoint")}
    found = {
        "resources": {every_type.DESTINATION["arn"]: ScannedDestination(**reach)},
        "tasks": {every_type.TASK["definition"]: ScannedTask(tuple(every_type.ROLES))},
        "deployments": (ScannedDeployment(Names("prod"), (), {}, {}),),
    }
    module = module_of(printed("terraform", *targets, **found))
    template = template_of(printed("sam", *targets, **found), tmp_path)

    for stack in (module, template):
        assert stack.one(STACK, "AWS::Lambda::EventSourceMapping")["FunctionName"] == "redrive-prod-triage"
        assert "relay" in stack.delivery(STACK)
        assert grants(stack.delivery_policy(STACK)) >= {
            ("events:DescribeRule", every_type.RULES[0]),
            ("lambda:InvokeFunction", every_type.FUNCTION),
            ("states:StartExecution", arn("states", "stateMachine:aliased")),
            ("iam:PassRole", every_type.ROLES[1]),
            ("batch:SubmitJob", every_type.JOB["definition"]),
        }


def test_names_stay_text_in_each_language():
    odd = arn("execute-api", 'a/prod/POST/"${b}%{c}\\')
    target = ScannedTarget(rule_arn("a"), "id\nboom()", odd)
    template = yaml.safe_load(printed("sam", target))
    assert template["Redrive"]["Properties"]["Parameters"]["TargetArns"] == {"Fn::Join": [",", [odd]]}
    assert template["DeadLetterConfig"] == {"Arn": {"Fn::GetAtt": "Redrive.Outputs.DeadLetterQueueArn"}}
    assert r'/\"$${b}%%{c}\\"' in printed("terraform", target)
    assert ast.unparse(ast.parse(printed("cdk", target))).splitlines() == [
        "triage = Triage.from_name(self, 'Triage', 'default')",
        "triage.protect(rule)",
    ]
    assert [line for line in printed("typescript", target).splitlines() if line and line[:2] != "//"] == [
        "const redrive = new Redrive(this, 'Redrive', { deployment: 'default' });",
        "redrive.protect(rule);",
    ]


def test_many_rules_are_shared_among_templates_that_take_them(tmp_path):
    rules = [*(rule_arn(f"{n:064}") for n in range(50)), rule_arn("paid", "aws.partner/vendor.com/7")]
    queues = snippets.new_queues(
        region_of(*(ScannedTarget(each, "t", arn("sqs", "orders")) for each in rules))
    )

    texts = ["\n".join(snippets.lines(queue, snippets.FORMATS["cloudformation"])) for queue in queues]

    assert [next(iter(yaml.safe_load(each))) for each in texts] == [
        "Redrive",
        "Redrive2",
        "Redrive3",
        "Redrive4",
    ]
    admitted = (template_of(each, tmp_path).admission(STACK)["Condition"]["ArnEquals"] for each in texts)
    assert [rule for each in admitted for rule in each["aws:SourceArn"]] == rules


def test_a_dry_run_shows_the_settings_and_writes_no_file(sixty, terminal):
    [preview] = terminal.records("init", "--dry-run")
    assert (preview["dry_run"], FILE.exists()) == (True, False)
    terminal.records("init")
    assert FILE.read_text() == preview["settings"]

    FILE.write_text("")
    [preview] = terminal.records("init", "--update", "--dry-run")
    assert (preview["dry_run"], bool(preview["diff"]), FILE.read_text()) == (True, True, "")
