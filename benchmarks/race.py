"""`redrive drain` beside the fastest published tool, with 20 ms for every call."""

import shutil
import statistics
import subprocess

from benchmarks.support import bed
from benchmarks.support.letters import DLQ_NAME, KB
from redrive.local import isolation

LATENCY = 0.02
RUNS = 3
PEER = "lumigo-cli@0.48.4"
PEER_HOME = bed.ROOT / ".venv" / "peer"

# The peer has no option for an endpoint, and reports its use to a third party unless that is taken out.
_PRELOAD = """
const { createRequire } = require("module");
const theirs = createRequire(require.resolve("lumigo-cli/package.json"));
const analytics = theirs.resolve("analytics-node");
require.cache[analytics] = { id: analytics, loaded: true, exports: class { track() {} } };
theirs("aws-sdk").config.update({ endpoint: process.env.AWS_ENDPOINT_URL });
"""


def peer(*options):
    if not (PEER_HOME / "node_modules" / "lumigo-cli").is_dir():
        PEER_HOME.mkdir(exist_ok=True)
        quiet = "--silent", "--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"
        subprocess.run(["npm", "install", "--prefix", PEER_HOME, *quiet, PEER], check=True)
    (preload := PEER_HOME / "preload.js").write_text(_PRELOAD)
    program = [shutil.which("node"), "--require", preload, PEER_HOME / "node_modules/lumigo-cli/bin/run"]
    return [*program, "replay-sqs-dlq", "-r", isolation.REGION, "-d", DLQ_NAME, "-n", "target-0", *options]


def race(command, count, size=KB, lanes=1, service="sqs", runs=RUNS):
    """From the first receive to the last delete. Every letter must arrive once, unchanged."""
    rates = []
    for _ in range(runs):
        with bed.stand_in(count, size, lanes, service, LATENCY) as url:
            environment = bed.environment_for(url) | {"HOME": str(PEER_HOME), "SKIP_VERSION_CHECK": "1"}
            took = bed.run(command, environment, cwd=bed.ROOT / "benchmarks")
            report = bed.report_of(url)
        assert report["exact"]
        rates.append(count / report["seconds"])
    return (
        f"{statistics.median(rates):,.0f}",
        f"{report['calls'] / count:.2f}",
        report["connections"],
        f"{took.megabytes:.0f} MB",
    )


def rows():
    drain = [*bed.REDRIVE, "drain", DLQ_NAME, "--yes", "--rate", "unlimited"]
    for count in (5000, 50_000):
        yield "lumigo-cli", f"{count:,} × 1 KB", *race(peer(), count)
        yield "lumigo-cli, 100 pollers", f"{count:,} × 1 KB", *race(peer("-c", "100"), count)
        yield "redrive drain", f"{count:,} × 1 KB", *race(drain, count)
    yield "redrive drain", "20,000 × 1 KB, 200 targets", *race(drain, 20_000, lanes=200, runs=1)
    yield "redrive drain", "10,000 × 1 KB, to Lambda", *race(drain, 10_000, service="lambda")
    yield "redrive drain", "1,000 × 250 KB", *race(drain, 1000, 250 * KB, runs=1)


def main():
    bed.table(
        "Draining a DLQ",
        ("Tool", "Letters", "A second", "Calls for each", "Connections", "Largest process"),
        rows(),
    )
