"""An emulator with an empty ledger, and ways to run a process against it and see what that took."""

import json
import os
import ssl
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from benchmarks.support import tls
from benchmarks.support.letters import DLQ_NAME, KB
from redrive.local.emulator import running
from redrive.local.isolation import ACCOUNT, REGION
from tests.support import messages
from tests.support.account import NAMES, create_tables

ROOT = Path(__file__).parents[2]
REDRIVE = (sys.executable, "-m", "redrive")


class Took(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float
    output: str
    errors: str


# A process starts with its parent's peak of memory, so each is started by a parent that has almost none.
_LAUNCHER = """
import os, sys, time
began = time.monotonic()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
cpu = usage.ru_utime + usage.ru_stime
print("\\n", time.monotonic() - began, cpu, usage.ru_maxrss / 1024, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def run(command, environment, *, cwd=ROOT):
    launched = [sys.executable, "-S", "-c", _LAUNCHER, *command]
    # A file, since reading a pipe would take a core from what is measured.
    with tempfile.TemporaryFile("w+") as out:
        ended = subprocess.run(
            launched,
            env=environment,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=subprocess.PIPE,
            text=True,
        )
        if ended.returncode:
            raise SystemExit(
                f"{' '.join(map(str, command))} exited {ended.returncode}:\n{ended.stderr[-3000:]}"
            )
        out.seek(0)
        return Took(*map(float, ended.stderr.split()[-3:]), out.read(), ended.stderr)


@contextmanager
def server(module, *arguments):
    command = [sys.executable, "-m", f"benchmarks.support.{module}", *map(str, arguments)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def stand_in(count=0, size=0, lanes=1, service="sqs", latency=0.0):
    return server("stand_in", count, size, lanes, service, latency)


def behind_tls(url):
    return server("tls", urlsplit(url).port)


def environment_for(url):
    """Fake keys, and every call sent to this address."""
    return {
        **tls.trust(),
        "AWS_ENDPOINT_URL": url,
        "AWS_DISABLE_HOST_PREFIX_INJECTION": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
        **dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), REGION),
        **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "testing"),
        **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull),
    }


def report_of(url, what="report"):
    trusting = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=tls.AUTHORITY))
    with urllib.request.build_opener(urllib.request.ProxyHandler({}), trusting).open(
        f"{url}/{what}"
    ) as reply:
        return json.load(reply)


@contextmanager
def ledger(lanes=1, service="sqs", settings=""):
    """The environment of a process whose ledger is on ministack, and whose targets are the stand-in."""
    with (
        running() as emulator,
        behind_tls(emulator.environment["AWS_ENDPOINT_URL"]) as secured,
        stand_in(lanes=lanes, service=service) as targets,
    ):
        create_tables(emulator.client("dynamodb"))
        bucket = NAMES.bucket(ACCOUNT, REGION)
        emulator.client("s3").create_bucket(Bucket=bucket)
        role = emulator.client("iam").create_role(RoleName="delivery", AssumeRolePolicyDocument="{}")["Role"]
        emulator.client("ssm").put_parameter(
            Name=NAMES.role_parameter(messages.ACCOUNT, DLQ_NAME),
            Value=json.dumps({"role": role["Arn"]}),
            Type="String",
        )
        (config := emulator.sandbox.folder / "bench.toml").write_text(settings)
        yield emulator.environment | {
            **tls.trust(),
            "AWS_ENDPOINT_URL": secured,
            **{f"AWS_ENDPOINT_URL_{name}": targets for name in ("SQS", "LAMBDA", "EVENTBRIDGE")},
            "REDRIVE_DEPLOYMENT": NAMES.deployment,
            "REDRIVE_BUCKET": bucket,
            "REDRIVE_TOPIC_ARN": emulator.client("sns").create_topic(Name="alerts")["TopicArn"],
            "REDRIVE_CONFIG": str(config),
        }


def figures_of(module, environment, *arguments):
    """Run a module in a process of its own, and return the figures that it prints."""
    took = run([sys.executable, "-m", f"benchmarks.support.{module}", *map(str, arguments)], environment)
    return json.loads(took.output.splitlines()[-1]) | {"megabytes": took.megabytes}


def handle(environment, *arguments):
    return figures_of("handler", environment, *arguments)


def label(count, size, lanes):
    return f"{count:,} × {size // KB} KB" + f", {lanes} lanes" * (lanes > 1)


def table(title, header, rows):
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
