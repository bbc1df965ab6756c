import statistics
from collections import Counter

import pytest

from redrive.aws.delivery.routes import ROUTES
from redrive.aws.delivery.routes.base import Route
from redrive.aws.delivery.targets import sqs
from redrive.core.delivery import pacing
from redrive.core.delivery.request import ACCEPTED
from redrive.core.incidents.incident import Incident
from redrive.core.letters.enums import Origin
from redrive.flows.delivery.dry_run import dry_run
from redrive.flows.dispatch import returns
from redrive.flows.jobs import forecasts
from tests.simulation.chaos import play
from tests.simulation.memory import MemoryLedger
from tests.simulation.recovery import recover
from tests.simulation.scheduler import Faults

SEEDS = range(400)


@pytest.mark.slow
def test_the_promises_hold_through_every_kind_of_fault():
    injected = sum(map(play, SEEDS), Counter())
    assert injected.keys() == vars(Faults()).keys() - {"longest_lag"} | {
        "redelivery",
        "outage",
        "job",
        "preview compared",
    }
    assert min(injected.values()) > 50


def caught(promise, ledger=MemoryLedger):
    with pytest.raises(AssertionError, match=promise) as failure:
        list(map(play, SEEDS, [ledger] * len(SEEDS)))
    return int(failure.value.__notes__[0].split()[-1])


def test_it_catches_a_ledger_with_no_write_condition_and_names_the_seed():
    class Unconditional(MemoryLedger):
        def is_current(self, change):
            return True

    seed = caught("a delivered letter was reset|the counts differ", Unconditional)
    with pytest.raises(AssertionError):
        play(seed, Unconditional)
    play(seed)


def test_it_catches_a_target_with_no_check_of_each_entry(monkeypatch):
    monkeypatch.setattr(sqs, "results_by_id", lambda reply, count: [ACCEPTED] * count)
    assert caught("recorded as delivered, but its target never accepted it") in SEEDS


def test_it_catches_a_backoff_that_does_not_grow(monkeypatch):
    monkeypatch.setattr(pacing, "base_wait", lambda retry, step: 5)
    assert caught("a sick target is being hammered") in SEEDS


def test_it_catches_delivery_past_a_refusal(monkeypatch):
    monkeypatch.setattr(Incident, "stops_lane", False)
    assert caught("sent past a refusal") in SEEDS


def test_it_catches_an_asynchronous_invocation_that_is_called_delivered(monkeypatch):
    monkeypatch.setitem(ROUTES, Origin.LAMBDA, lambda clients, parsed, to: Route(parsed.target))
    assert caught("delivered, and never handled") in SEEDS


def test_it_catches_a_letter_that_comes_back_unnoticed(monkeypatch):
    monkeypatch.setattr(returns, "check", lambda lane: None)
    assert caught("a letter came back, and still counts") in SEEDS


def test_it_catches_a_preview_that_overlooks_duplicates(monkeypatch):
    monkeypatch.setattr(forecasts, "dry_run", lambda *arguments: dry_run(*arguments[:-1]))
    assert caught("a job did not do what its preview said") in SEEDS


@pytest.mark.slow
def test_an_hours_outage_with_100000_letters():
    figures = recover(100_000, seed=0)
    assert figures.calls_while_down <= 60
    assert figures.refused_share <= 0.02
    assert figures.seconds_to_empty <= 650


def test_a_small_backlog_costs_a_sick_target_as_few_calls():
    assert max(recover(1000, seed).calls_while_down for seed in range(5)) <= 60


@pytest.mark.slow
def test_a_target_that_takes_no_burst_is_still_kept_busy():
    runs = [recover(10_000, seed, burst=0.25) for seed in range(3)]
    assert max(run.refused_share for run in runs) <= 0.03
    assert statistics.median(run.seconds_to_empty for run in runs) <= 50 + 180
