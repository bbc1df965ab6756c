import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from lambdas import runtime


def test_threads_that_log_at_once_never_share_a_line_of_metrics(no_aws, monkeypatch):
    written = []

    def write(text):
        written.append(text)
        time.sleep(0.02)  # Another thread's turn.

    def log(region):
        runtime.log("stored", region=region, unfinished=1, bytes=1, oldest_age=1, retained=1, outside=0)

    monkeypatch.setattr(sys, "stdout", SimpleNamespace(write=write, flush=lambda: None))
    regions = ["eu-west-1", "eu-west-2", "us-east-1", "us-east-2"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(log, regions))
    runtime.metrics.clear_metrics()
    lines = [json.loads(line) for line in "".join(written).splitlines()]
    assert sorted(line["region"] for line in lines if "_aws" in line) == regions
