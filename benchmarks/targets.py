"""The target client on each type of target, with 20 ms for every call. The ledger's share is left out."""

from benchmarks.race import LATENCY
from benchmarks.support import bed
from benchmarks.support.letters import KB
from tests.aws.delivery.cases import CASES

SMALL_COUNT, LARGE_COUNT = 2000, 100
LARGE = 250 * KB


def measure(name, count, size):
    with bed.server("target_stand_in", name, LATENCY) as url:
        figures = bed.figures_of("deliver", bed.environment_for(url), name, count, size)
        report = bed.report_of(url)
    assert report["arrived"] == count + 1
    return f"{figures['cpu'] / count * 1000:.2f} ms", f"{count / figures['seconds']:,.0f}"


def rows():
    for name, case in CASES.items():
        large = min(LARGE, case.max_bytes // KB * KB)
        yield name, *measure(name, SMALL_COUNT, KB), f"{large // KB} KB", *measure(name, LARGE_COUNT, large)


def main():
    header = "Target", "CPU at 1 KB", "A second", "Large", "CPU when large", "A second"
    bed.table("Each type of target, for each letter", header, rows())
