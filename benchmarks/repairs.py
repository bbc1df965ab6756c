"""`replay` and `retry --through`, with commands that cost next to nothing, so that Redrive's share shows."""

import re

from benchmarks.commands import cell
from benchmarks.support import bed
from benchmarks.support.letters import KB

LEDGERS = [(100, KB), (10_000, KB), (500, 250 * KB)]
COMMANDS = {
    "replay --exec": ("replay", "--exec", "cat"),
    "retry --through, to its start": ("retry", "--through", "sed s/order/number/", "--yes", "--no-wait"),
}


def measure(count, size):
    with bed.ledger() as environment:
        bed.handle(environment, "triage", count, size, 1, "sqs", "NO_PERMISSIONS", 500)
        yield bed.label(count, size, 1)
        for arguments in COMMANDS.values():
            took = bed.run([*bed.REDRIVE, *arguments], environment)
            progress = re.findall(rf"[\d,]+ of {count:,}", took.errors)
            yield f"{cell(took)}, {len(progress)}"


def main():
    title = "Your own command on each letter: wall time, CPU, peak, lines of progress"
    bed.table(title, ("Letters", *COMMANDS), (list(measure(*each)) for each in LEDGERS))
