"""Triage runs and sweeps race in threads, on the real ledger and an emulator whose writes are atomic."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from random import Random

import pytest

from redrive.aws.ledger.dynamodb import DynamoLedger
from redrive.aws.ledger.payloads import Payloads
from redrive.core.config.schema import Config
from redrive.core.incidents.channels import MAIN_CHANNEL
from redrive.core.incidents.incident import totals
from redrive.flows.ports import Clock, Services
from redrive.flows.queries.overview import Overview
from redrive.flows.sweep import alerts
from redrive.flows.triage import triage
from redrive.local.emulator import running
from redrive.presentation.alert_text import Alert, compose
from redrive.presentation.commands import describe_selection
from tests.flows.sweep.test_alerts import five_causes
from tests.simulation.scheduler import START
from tests.support.account import NAMES, create_tables
from tests.support.messages import dead_letter

RUNS, BATCH = 8, 250


class Sweeps:
    """Each nudge starts a sweep beside whatever else is running, as Lambda would."""

    def __init__(self, ledger: DynamoLedger, pool: ThreadPoolExecutor) -> None:
        self.services = Services(
            Config(), ledger, self, lambda event, /, **fields: None, describe_selection, Clock(lambda: START)
        )
        self.sent: list[Alert] = []
        self.started: list[Future[None]] = []
        self._pool = pool

    def dispatch(self, lane: str) -> None:
        """Nothing is delivered, so the books show what triage wrote."""

    def alerts(self) -> None:
        self.started.append(self._pool.submit(self.run, early=True))

    def run(self, *, early: bool) -> None:
        channels = {MAIN_CHANNEL: lambda due: self.sent.append(compose(due, NAMES))}
        alerts.send_due(self.services, Overview.read(self.services.ledger), channels, early=early)


@pytest.fixture
def empty_ledger() -> Iterator[DynamoLedger]:
    """With no functions deployed, whose own sweep would send the alerts elsewhere."""
    with running() as emulator:
        create_tables(emulator.client("dynamodb"))
        yield DynamoLedger(emulator.client, NAMES, Payloads(emulator.client, lambda: "unused"), retain=0)


def test_10000_letters_of_five_causes_make_five_incidents_and_do_not_hide_a_sixth(
    empty_ledger: DynamoLedger,
) -> None:
    random = Random(0)
    messages = [five_causes(number, random) for number in range(10_000)]
    batches = [messages[start : start + BATCH] for start in range(0, len(messages), BATCH)]
    batches.insert(1, batches[0])  # SQS may hand one batch to two runs at once.
    batches.insert(len(batches) // 2, [dead_letter("INVALID_JSON", body="[1,,2]")])

    with ThreadPoolExecutor(RUNS) as sweeping, ThreadPoolExecutor(RUNS) as triaging:
        sweeps = Sweeps(empty_ledger, sweeping)
        unstored = list(triaging.map(lambda batch: triage(sweeps.services, batch), batches))
    for sweep in sweeps.started:
        sweep.result()
    nudged = list(sweeps.sent)
    sweeps.run(early=False)

    incidents = empty_ledger.incidents()
    assert not any(unstored)
    assert sorted(each.received for each in incidents) == [1] + [2000] * 5
    assert (totals(incidents)["held"], totals(incidents)["waiting"]) == (6000, 2000)
    decoded = Counter(each.attributes["incident"] for each in nudged if each.attributes["news"] == "open")
    # Throttled letters are due no alert unless their outage lasts.
    assert decoded == Counter(each.id for each in incidents if each.cause != "throttled")
    assert "open" not in [each.attributes["news"] for each in sweeps.sent[len(nudged) :]]
