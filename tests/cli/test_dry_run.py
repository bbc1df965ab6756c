import json
from pathlib import Path

import pytest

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
    ],
)
def test_a_dry_run_prints_its_preview_and_writes_nothing(account, command, expected):
    account.triage(*(dead_letter("NO_PERMISSIONS", denial()) for _ in range(2)))
    account.records("discard", "--limit=1", "--yes", "--no-wait")
    account.sweep()
    account.records("pause", "fulfilment", "--yes")
    (job,) = account.records("retry", "--yes", "--no-wait")
    Path("one.jsonl").write_text(json.dumps(dead_letter().to_wire()))
    words = command.replace("JOB", job["id"]).replace("INCIDENT", job["incidents"][0]).split()
    account.calls.clear()

    (preview,) = account.records(*words, "--dry-run", *([] if command == "drill" else ["--yes"]))

    assert preview.items() >= {"dry_run": True, **expected}.items()
    assert {name for name, _ in account.calls if not name.startswith(READS)} <= {"AssumeRole"}
