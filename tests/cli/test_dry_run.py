import json
from pathlib import Path

import click
import pytest

from redrive.cli import main
from tests.support.messages import DLQ, QUEUE, dead_letter, denial

READS = ("Get", "Query", "Scan", "BatchGet", "Describe", "List")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("retry", {"verb": "retry", "letters": 1, "outcomes": {"delivered": 1}}),
        ("retry --state parked", {"letters": 0}),
        ("discard --all", {"outcomes": {"discarded": 1}}),
        ("restore", {"outcomes": {"restored": 1}}),
        ("erase --all", {"letters": 2}),
        (f"import one.jsonl --queue {DLQ}", {"outcomes": {"imported": 1}}),
        ("cancel JOB", {"status": "running"}),
        ("pause", {"paused": ["*"]}),
        ("resume", {"resumed": [QUEUE]}),
        ("limit fulfilment --rate 1", {"limited": [QUEUE], "rate": 1}),
        ("mute INCIDENT --for 1h", {}),
        ("drill", {"channels": ["main"]}),
        ("export one.jsonl", {"letters": 2, "replaces": True}),
    ],
)
def test_a_dry_run_prints_its_preview_and_writes_nothing(account, command, expected):
    account.triage(*(dead_letter("NO_PERMISSIONS", denial()) for _ in range(2)))
    account.records("discard", "--limit=1", "--yes", "--no-wait")
    account.sweep()
    account.records("pause", "fulfilment", "--yes")
    (job,) = account.records("retry", "--yes", "--no-wait")
    Path("one.jsonl").write_text(text := json.dumps(dead_letter().to_wire()))
    words = command.replace("JOB", job["id"]).replace("INCIDENT", job["incidents"][0]).split()
    account.add_drill()
    account.calls.clear()

    (preview,) = account.records(*words, "--dry-run", "--yes")

    assert preview.items() >= {"dry_run": True, **expected}.items()
    assert {name for name, _ in account.calls if not name.startswith(READS)} <= {"AssumeRole"}
    assert Path("one.jsonl").read_text() == text


def test_a_dry_run_of_connect_writes_no_file(account):
    connect = "connect", "--format=terraform", "--out=module"
    (preview,) = account.records(*connect, "--dry-run")
    assert not Path("module").exists()
    assert preview == {"dry_run": True, **account.records(*connect)[0]}


WHY_NO_DRY_RUN = {"peek": "It is itself a preview. It asks only where reading could move a message on."}


def commands_under(group, *words):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield " ".join((*words, name)), {flag for each in command.params for flag in each.opts}
        if isinstance(command, click.Group):
            yield from commands_under(command, *words, name)


def test_a_command_that_asks_has_a_dry_run_or_a_stated_reason():
    lacking = {name for name, flags in commands_under(main) if "--yes" in flags and "--dry-run" not in flags}
    assert lacking == WHY_NO_DRY_RUN.keys()


def test_a_dry_run_of_an_import_fails_for_a_bad_record_as_the_import_would(account):
    Path("two.jsonl").write_text(json.dumps(dead_letter().to_wire()) + '\n{"no": "body"}\n')
    result = account.redrive("import", "two.jsonl", "--queue", DLQ, "--dry-run", "--json")
    assert (result.exit_code, json.loads(result.stdout)["letters"]) == (2, 1)
