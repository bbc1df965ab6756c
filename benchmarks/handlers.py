"""The three functions: CPU and calls for each letter, memory, cold start and cost."""

import io
import sys
import sysconfig
import tempfile
import zipfile

from benchmarks.support import bed
from benchmarks.support.letters import KB
from redrive.cdk.deployment import bundle

UNLIMITED = '[[target]]\nmatch = "*"\nrate = "unlimited"'
BATCH = 500
BARE = "bare boto3 and Powertools"

# Letters, bytes, lanes, target, and the batch that triage gets.
USUAL = (10_000, KB, 1, "sqs", BATCH)
CASES = [
    (100, KB, 1, "sqs", BATCH),
    USUAL,
    (2000, KB, 200, "sqs", BATCH),
    (10_000, KB, 1, "sqs", 10),
    (10_000, KB, 1, "lambda", BATCH),
    (500, 250 * KB, 1, "sqs", BATCH),
]

# US dollars in us-east-1.
WRITE_UNIT, READ_UNIT, SQS_REQUEST, INVOCATION = 0.625e-6, 0.125e-6, 0.40e-6, 0.20e-6
S3_PUT, S3_GET, GB_SECOND, LOG_BYTE = 5e-6, 0.4e-6, 0.0000133334, 0.5e-9


def dollars(figures, gigabytes):
    # A function has a whole core at 1.73 GB. At worst it also waits 10 ms for each call, one at a time.
    seconds = figures["cpu"] * 1.73 / gigabytes + figures["calls"] * 0.01
    prices = {"write_units": WRITE_UNIT, "read_units": READ_UNIT, "sqs_requests": SQS_REQUEST}
    prices |= {"invocations": INVOCATION, "PutObject": S3_PUT, "GetObject": S3_GET, "log_bytes": LOG_BYTE}
    return seconds * gigabytes * GB_SECOND + sum(
        figures.get(name, 0) * price for name, price in prices.items()
    )


def rows():
    for count, size, lanes, service, batch in CASES:
        with bed.ledger(lanes, service, UNLIMITED) as environment:
            triage = bed.handle(environment, "triage", count, size, lanes, service, "THROTTLING", batch)
            sweep = bed.handle(environment, "sweep")
            dispatch = bed.handle(environment, "dispatch")
            assert bed.report_of(environment["AWS_ENDPOINT_URL_SQS"])["arrived"] == count
        # The DLQ is written once for each letter, and read and deleted by tens; all by the 64 KB.
        chunks = -(-size // 65536)
        dlq = count * (chunks + 0.1 + max(0.1, size / 65536)) * SQS_REQUEST
        yield (
            bed.label(count, size, lanes)
            + ", to Lambda" * (service == "lambda")
            + f", batches of {batch}" * (batch != BATCH),
            *(
                f"{each['cpu'] / count * 1000:.2f} ms, {each['calls'] / count:.3f}, "
                f"{each['megabytes']:.0f} MB"
                for each in (triage, dispatch)
            ),
            f"{sweep['cpu'] / sweep['invocations'] * 1000:.0f} ms",
            f"${(dollars(triage, 1) + dollars(dispatch, 1.73) + dlq) / count * 1e6:.2f}",
        )


def cold_starts():
    clients = "[{}(service) for service in ('dynamodb', 'lambda')]"
    bare = "import boto3; from aws_lambda_powertools import Logger, Metrics; Logger(); Metrics(); "
    # Bare has the installed packages and their bytecode. The functions have their bundle alone, and as on
    # Lambda can write no bytecode. Neither pays for `site`.
    commands = {BARE: (bare + clients.format("boto3.client"), sysconfig.get_path("purelib"))}
    with bed.ledger() as environment, tempfile.TemporaryDirectory() as task:
        zipfile.ZipFile(io.BytesIO(bundle.build(b""))).extractall(task)
        for duty in ("triage", "dispatch", "sweep"):
            imports = f"import lambdas.{duty}, lambdas.runtime; "
            commands[duty] = imports + clients.format("lambdas.runtime.clients()"), task
        # In turns, so that a busy moment weighs on each alike.
        times = {name: [] for name in commands}
        for _ in range(9):
            for name, (code, folder) in commands.items():
                times[name].append(
                    bed.run([sys.executable, "-S", "-B", "-c", code], environment, cwd=folder).cpu
                )
    for name, each in times.items():
        yield name, f"{min(each) * 1000:.0f} ms", f"{min(each) / min(times[BARE]):.2f}"


def main():
    header = "Letters", "triage: CPU, calls, peak", "dispatch: CPU, calls, peak", "One sweep", "A million"
    bed.table("Functions, for each letter", header, rows())
    bed.table("Cold start, with two clients", ("Function", "CPU", "Ratio"), cold_starts())
