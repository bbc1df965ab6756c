"""Page loads of the console, in Chromium."""

import json
import statistics
import subprocess
import time

from benchmarks.support import bed
from benchmarks.support.letters import KB
from tests.console import chromium

# Letters, bytes and lanes.
LEDGERS = [(100, KB, 1), (100_000, KB, 10), (2000, KB, 200)]
LOADS = 5


def load(page, url):
    """Seconds until the page is drawn, and until its parts are."""
    began = time.monotonic()
    page.goto(url)
    drawn = time.monotonic() - began
    page.wait_for_selector(".loading", state="detached", timeout=120_000)
    return drawn, time.monotonic() - began


def row(page, count, size, lanes):
    with bed.ledger(lanes) as environment:
        bed.handle(environment, "triage", count, size, lanes, "sqs", "NO_PERMISSIONS", 500)
        letter = json.loads(bed.run([*bed.REDRIVE, "list", "--limit", "1", "--json"], environment).output)
        with subprocess.Popen(
            [*bed.REDRIVE, "ui", "--json"], env=environment, stdout=subprocess.PIPE
        ) as console:
            try:
                page.goto(json.loads(console.stdout.readline())["url"])
                page.wait_for_selector("#overview")
                root = page.url
                yield bed.label(count, size, lanes)
                for path in (
                    "",
                    f"incidents/{letter['incident']}",
                    "letters",
                    f"letters/{letter['id']}",
                    "jobs",
                ):
                    loads = [load(page, root + path) for _ in range(LOADS)]
                    yield ", ".join(f"{statistics.median(each):.2f} s" for each in zip(*loads, strict=True))
            finally:
                console.terminate()


def main():
    with chromium.launched() as browser:
        rows = (list(row(browser.new_page(), *ledger)) for ledger in LEDGERS)
        bed.table(
            "Console: drawn, and whole",
            ("Letters", "Overview", "Incident", "Letters", "Letter", "Jobs"),
            rows,
        )
