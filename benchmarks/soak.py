"""Mixed letters on ministack, with the functions killed at random: python -m benchmarks soak

The books must balance, each target must get what it should, and a repeat needs a kill to explain it.
"""

import json
import multiprocessing
import os
import signal
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from random import Random

from benchmarks.support import bed
from benchmarks.support.letters import KB, letters, targets
from benchmarks.support.stand_in import arrival
from redrive.core.delivery.pacing import MAX_ROUND
from redrive.core.letters.ids import lane_id
from redrive.local.deployment import deployed
from redrive.local.shop import DENIED, INVALID_JSON, THROTTLED, Shop, order
from tests.support.messages import lambda_record

# A killed dispatch keeps its lease until that runs out, and this setting makes the lease its shortest.
SETTINGS = 'retry.attempt_timeout = "5s"\n'
THROUGH_MAPPING, THROUGH_HANDLERS, LANES = 10_000, 100_000, 10


def lone_letters(shop):
    queue, seconds = shop.deployment.queue(shop.queue.target_arn), []
    for number in range(5):
        began = time.monotonic()
        shop.dead_letter(shop.queue, THROTTLED, [order(number)])
        queue.take(1)
        seconds.append(time.monotonic() - began)
    return f"first {seconds[0]:.1f} s, then a median of {statistics.median(seconds[1:]):.1f} s"


def _children(pid):
    found = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True)
    return [int(child) for child in found.stdout.split()]


def through_the_mapping(folder):
    (config := folder / "soak.toml").write_text(SETTINGS)
    random, kills = Random(1), 0
    with deployed(config, 0, lambda doing: None) as deployment:
        shop = Shop.of(deployment)
        print(f"\nA lone letter, from DLQ to target: {lone_letters(shop)}.")
        kinds = [(shop.queue, THROTTLED)] * 6 + [(shop.sibling, THROTTLED)] * 2
        kinds += [(shop.function, DENIED), (shop.transformed, INVALID_JSON)]
        plan = [
            (*kinds[n % 10], order(n, scan=random.randbytes(9000 * (n % 97 == 0)).hex()))
            for n in range(THROUGH_MAPPING)
        ]
        began, sqs = time.monotonic(), deployment.emulator.client("sqs")
        # Or a batch whose triage was killed would stay hidden for three minutes.
        sqs.set_queue_attributes(QueueUrl=shop.queue.dlq_url, Attributes={"VisibilityTimeout": "10"})
        # Not waited for: the functions keep up with it, and would be idle before the first kill.
        senders = ThreadPoolExecutor(4)
        senders.map(lambda each: shop.dead_letter(each[0], each[1], [each[2]]), plan)
        senders.shutdown(wait=False)
        expected = {
            "received": THROUGH_MAPPING + 5,
            "waiting": 0,
            "held": 1000,
            "parked": 1000,
            "delivered": 8005,
        }
        while not expected.items() <= (status := deployment.records("status")[0]).items():
            assert time.monotonic() < began + 1200, status
            with suppress(ProcessLookupError, IndexError):  # Each function runs in a child of the emulator.
                if kills < 20:
                    os.kill(random.choice(_children(deployment.emulator.server.process.pid)), signal.SIGKILL)
                    kills += 1
            time.sleep(random.uniform(0, 2))
        seconds, repeats = time.monotonic() - began, 0
        assert kills
        for route in (shop.queue, shop.sibling, shop.transformed):
            got = Counter(deployment.queue(route.target_arn).drain())
            assert got.keys() == {
                body for each, failure, body in plan if each == route and failure is THROTTLED
            }
            repeats += got.total() - len(got)
        assert (deployment.receipts.drain(), repeats <= kills * MAX_ROUND) == ([], True)
    return "The event source mapping", f"{THROUGH_MAPPING:,}", kills, repeats, f"{seconds:.0f} s"


def _invoke(environment, duty, event):
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    from benchmarks.support.handler import CONTEXT
    from lambdas import dispatch, triage

    reply = {"triage": triage, "dispatch": dispatch}[duty].handler(event, CONTEXT)
    raise SystemExit(bool(reply and reply["batchItemFailures"]))


def through_the_handlers():
    random, kills, context = Random(2), 0, multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["boto3", "aws_lambda_powertools", "benchmarks.support.handler"])
    addresses = targets(LANES)
    messages = list(letters(THROUGH_HANDLERS * 8 // 10, KB, addresses[2:]))
    messages += letters(THROUGH_HANDLERS // 10, KB, addresses[:1], "NO_PERMISSIONS", seed=1)
    messages += letters(THROUGH_HANDLERS // 10, KB, addresses[1:2], "INVALID_PARAMETER", seed=2)
    wanted = {each.body for each in messages[: THROUGH_HANDLERS * 8 // 10]}
    random.shuffle(messages)
    with bed.ledger(LANES, settings=SETTINGS) as environment:

        def survives(duty, event, chance, within):
            nonlocal kills
            process = context.Process(target=_invoke, args=(environment, duty, event))
            process.start()
            process.join(random.uniform(0.2, within) if random.random() < chance else None)
            if process.is_alive():
                process.kill()
                process.join()
                kills += 1
            return process.exitcode == 0

        def status():
            return json.loads(bed.run([*bed.REDRIVE, "status", "--json"], environment).output)

        began = time.monotonic()
        for start in range(0, len(messages), 1000):
            event = {"Records": [lambda_record(each) for each in messages[start : start + 1000]]}
            while not survives("triage", event, 0.3, 1.0):
                pass  # SQS brings the batch again.

        def dispatched():
            waiting = [each for each in status()["incidents"] if each["waiting"]]
            for each in waiting:
                survives("dispatch", {"lane": lane_id(each["queue"], each["target"])}, 0.6, 5.0)
            return not waiting

        while not dispatched():
            time.sleep(5)
        seconds, final = time.monotonic() - began, status()
        arrived = Counter(bed.report_of(environment["AWS_ENDPOINT_URL_SQS"], "arrivals"))
        listed = bed.run([*bed.REDRIVE, "list", "--json"], environment).output.splitlines()
    books = {state: final[state] for state in ("held", "parked", "delivered")}
    assert books == Counter(json.loads(line)["state"] for line in listed)
    assert (final["received"], books["delivered"]) == (THROUGH_HANDLERS, len(wanted))
    assert arrived.keys() == {
        arrival(each.get("TARGET_ARN"), each.body) for each in messages if each.body in wanted
    }
    repeats = arrived.total() - len(arrived)
    assert kills
    assert repeats <= kills * MAX_ROUND
    return "The handlers", f"{THROUGH_HANDLERS:,}", kills, repeats, f"{seconds:.0f} s"


def main():
    with tempfile.TemporaryDirectory() as folder:
        rows = [through_the_mapping(Path(folder)), through_the_handlers()]
    bed.table("Soak", ("Through", "Letters", "Kills", "Repeats", "Took"), rows)
