import json
import re
import shlex
from pathlib import Path

import click
import pytest

from redrive.cli import main
from tests.docs.pages import PAGES, ROOT, blocks
from tests.support.messages import QUEUE, SIBLING, dead_letter, event

OPERATING = ROOT / "docs" / "operating.md"


def commands(page):
    """The arguments of each `redrive` line. A synopsis gets all its options."""
    lines = [line for code in blocks(page, "sh") for line in code.splitlines()]
    found = [match[1] for line in lines if (match := re.match(r"(?:\.venv/bin/)?redrive (.*)", line))]
    return [shlex.split(re.sub(r"\[(--[^]]*)\]", r"\1", line), comments=True) for line in found]


@pytest.mark.parametrize("arguments", [each for page in PAGES for each in commands(page)], ids=" ".join)
def test_a_command_has_the_options_and_arguments_shown(arguments):
    command, context = main, click.Context(main)
    while isinstance(command, click.Group) and arguments and not arguments[0].startswith("-"):
        command, arguments = command.get_command(context, arguments[0]), arguments[1:]
        assert command

    # The parser alone, since converting the values would open the files that they name.
    _, left_over, _ = command.make_parser(click.Context(command)).parse_args(list(arguments))

    assert left_over == []


@pytest.fixture
def redrive(account, monkeypatch):
    """Runs an example on an incident of two parked letters, with real ids for the pages' own."""
    detail = {"order": 8812, "currency": "EURO", "email": "ada@example.com"}
    account.triage(*(dead_letter("INVALID_PARAMETER", "Bad.", body=event(detail)) for _ in range(2)))
    letter = account.records("list")[0]
    keys = "aws_access_key_id = testing\naws_secret_access_key = testing\n"
    Path("profiles").write_text(f"[profile prod]\n{keys}[profile staging]\n{keys}")
    monkeypatch.setenv("AWS_CONFIG_FILE", "profiles")
    real = {
        "i-3f9a": letter["incident"],
        "7c1e90": letter["id"][:6],
        "eu-west-1,us-east-1": "us-east-1",
        "sqs:orders": "sqs:fulfilment",
        "arn:aws:sqs:eu-west-1:111122223333:orders-v2": SIBLING,
    }

    def run(arguments):
        options = {name for each in main.get_command(None, arguments[0]).params for name in each.opts}
        unattended = [name for name in ("--yes", "--no-wait") if name in options]
        result = account.redrive(*(real.get(word, word) for word in arguments), *unattended)
        assert result.exit_code == 0, (arguments, result.output)
        if "--no-wait" in unattended:
            account.sweep()

    return run


def on_a_deployment():
    """The operator's examples, grouped so that a line which needs the one before it follows it."""
    stories = []
    for arguments in commands(OPERATING) + commands(ROOT / "docs" / "alerts.md"):
        name = arguments[0]
        repeats = stories and name == stories[-1][-1][0] and name != "retry"
        if repeats or name in ("restore", "resume", "import"):
            stories[-1].append(arguments)
        elif "--edit" not in arguments:  # It waits for a person.
            stories.append([arguments])
    return stories


@pytest.mark.parametrize("story", on_a_deployment(), ids=lambda story: " ".join(story[0]))
def test_an_operators_example_runs(story, redrive):
    patch, name = re.search(r"echo '(.*)' > (\S+)", OPERATING.read_text(encoding="utf-8")).groups()
    Path(name).write_text(patch)

    for arguments in story:
        redrive(arguments)


def test_the_producers_log_imports(account, redrive):
    [line] = blocks(OPERATING, "json")
    Path("failed.jsonl").write_text(line.replace(json.loads(line)["target"], QUEUE))

    redrive(["import", "failed.jsonl"])

    assert [each["state"] for each in account.records("list", "--cause", "throttled")] == ["parked"]
