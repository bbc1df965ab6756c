"""Each command as a process, start-up included, and synthesis. Wall time includes the emulator's."""

import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.support import bed
from benchmarks.support.letters import DLQ_NAME, KB, letters, targets

# Letters, bytes and lanes.
LEDGERS = [(100, KB, 1), (100_000, KB, 5), (2000, KB, 200), (500, 250 * KB, 1)]
APPS = [(1, 1), (200, 20)]  # Rules and stacks.


def cell(took):
    return f"{took.seconds:.2f} s, {took.cpu:.2f} s, {took.megabytes:.0f} MB"


def measure(count, size, lanes, folder):
    with bed.ledger(lanes) as environment, bed.stand_in(min(count, 2000), size, lanes) as dlq:
        bed.handle(environment, "triage", count, size, lanes, "sqs", "NO_PERMISSIONS", 500)

        def redrive(*arguments, **variables):
            return bed.run([*bed.REDRIVE, *arguments], environment | variables, cwd=folder)

        first = json.loads(redrive("list", "--limit", "1", "--json").output)
        with (folder / "messages.jsonl").open("w") as file:
            file.writelines(
                json.dumps(each.to_wire()) + "\n" for each in letters(count, size, targets(lanes), seed=1)
            )
        (folder / "new.toml").write_text('[[policy]]\ncause = "denied"\naction = "park"')
        order = "--yes", "--no-wait"

        yield "--help", cell(redrive("--help"))
        yield "explain", cell(redrive("explain", "messages.jsonl", "--json"))
        yield "policy test FILE", cell(redrive("policy", "test", "new.toml", "messages.jsonl"))
        yield "peek", cell(redrive("peek", DLQ_NAME, AWS_ENDPOINT_URL_SQS=dlq))
        yield "status", cell(redrive("status"))
        yield "list --limit 50", cell(redrive("list", "--limit", "50"))
        yield "list", cell(redrive("list"))
        yield "list --contains", cell(redrive("list", "--contains", '"order": 77,'))
        yield "show LETTER", cell(redrive("show", first["id"]))
        yield "show INCIDENT", cell(redrive("show", first["incident"]))
        yield "export", cell(redrive("export", "out.jsonl", "--yes"))
        yield "residency", cell(redrive("residency"))
        yield "mute", cell(redrive("mute", first["incident"], "--for", "1h", "--yes"))
        yield "retry, to its start", cell(redrive("retry", *order))
        yield "import, to its start", cell(redrive("import", "messages.jsonl", *order))
        yield "list --jobs", cell(redrive("list", "--jobs"))


def synthesis():
    with bed.ledger() as environment, tempfile.TemporaryDirectory() as folder:
        for rules, stacks in APPS:
            took = bed.run(
                [sys.executable, "-m", "benchmarks.support.app", folder, str(rules), str(stacks)], environment
            )
            yield f"{rules} in {stacks}", f"{took.seconds:.1f} s"


def main():
    columns = defaultdict(list)
    for ledger in LEDGERS:
        with tempfile.TemporaryDirectory() as folder:
            for name, figures in measure(*ledger, Path(folder)):
                columns[name].append(figures)
    sizes = (bed.label(*ledger) for ledger in LEDGERS)
    bed.table(
        "Commands: wall time, CPU, peak", ("", *sizes), ((name, *each) for name, each in columns.items())
    )
    bed.table("Synthesis", ("Rules and stacks", "Wall time"), synthesis())
