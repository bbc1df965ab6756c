import re
import statistics
from collections import Counter

import pytest
from greenlet import getcurrent

from redrive.aws.delivery.routes import ROUTES
from redrive.aws.delivery.routes.base import Route
from redrive.aws.delivery.targets import sqs
from redrive.core.delivery import pacing
from redrive.core.delivery.request import ACCEPTED
from redrive.core.deployment.limits import DISPATCH_TIMEOUT
from redrive.core.incidents.alert_state import AlertState, AlertType, News, ToldCondition
from redrive.core.incidents.incident import Incident
from redrive.core.letters.enums import Origin
from redrive.flows.delivery import candidates
from redrive.flows.delivery.dry_run import dry_run
from redrive.flows.dispatch import backlog_work, leased_lane, returns
from redrive.flows.dispatch.lease import Lease
from redrive.flows.dispatch.run import LaneRun, RoundNotRecorded
from redrive.flows.jobs import forecasts
from redrive.flows.ports import Persistence
from redrive.flows.queries.overview import Overview
from redrive.flows.sweep import alerts, conditions
from tests.simulation.chaos import LIMITED_EVERY, play
from tests.simulation.memory import MemoryLedger
from tests.simulation.recovery import recover
from tests.simulation.scheduler import Faults

SEEDS = range(400)
LIMITED_SEEDS = SEEDS[::LIMITED_EVERY]


@pytest.mark.slow
def test_the_promises_hold_through_every_kind_of_fault():
    injected = sum(map(play, SEEDS), Counter())
    assert injected.keys() == vars(Faults()).keys() - {"longest_lag"} | {
        "redelivery",
        "outage",
        "job",
        "preview compared",
        "good letters",
        "throttled call",
        "throttled transaction",
    }
    assert min(injected.values()) > 50


def caught(promise, ledger=MemoryLedger, seeds=SEEDS):
    """The first seed that fails in this way. A missing mend may break other promises in other seeds."""
    for seed in seeds:
        try:
            play(seed, ledger)
        except (AssertionError, RoundNotRecorded) as failure:
            if re.search(promise, str(failure)):
                return int(failure.__notes__[0].split()[-1])
    pytest.fail(f"no seed failed with {promise!r}")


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


def test_it_catches_a_dispatch_that_gives_up_recording(monkeypatch):
    def for_a_minute(until, **rest):
        return Persistence(min(until, getcurrent().deadline - DISPATCH_TIMEOUT + 60), **rest)

    monkeypatch.setattr(leased_lane, "Persistence", for_a_minute)
    assert caught("it gave up recording", seeds=LIMITED_SEEDS) in SEEDS


def test_it_catches_a_lease_that_runs_out_while_a_round_is_being_recorded(monkeypatch):
    monkeypatch.setattr(Lease, "renew_while_waiting", lambda self: None)
    assert caught("a duplicate with no fault", seeds=LIMITED_SEEDS) in SEEDS


def test_it_catches_a_backoff_that_does_not_grow(monkeypatch):
    monkeypatch.setattr(pacing, "base_wait", lambda retry, step: 5)
    assert caught("a sick target is being hammered") in SEEDS


def test_it_catches_delivery_past_a_refusal(monkeypatch):
    monkeypatch.setattr(Incident, "holds_others", False)
    assert caught("sent past a refusal") in SEEDS


def test_it_catches_a_hold_that_is_wider_than_its_cause(monkeypatch):
    monkeypatch.setattr(backlog_work, "holds_back", lambda holder, sender_key: True)
    assert caught("8: a good letter is") in SEEDS


def test_it_catches_a_job_that_keeps_its_lane_to_itself(monkeypatch):
    monkeypatch.setattr(LaneRun, "_works", property(lambda run: list(run._jobs.values()) or [run._backlog]))
    assert caught("8: a good letter is") in SEEDS


def test_it_catches_canaries_that_are_always_the_same(monkeypatch):
    def oldest(source, *_):
        return candidates.Candidates(list(source)[:1], [])

    monkeypatch.setattr(candidates, "without_groups", oldest)
    assert caught("8: a good letter is") in SEEDS


def test_it_catches_an_asynchronous_invocation_that_is_called_delivered(monkeypatch):
    monkeypatch.setitem(ROUTES, Origin.LAMBDA, lambda clients, parsed, to: Route(parsed.target))
    assert caught("delivered, and never handled") in SEEDS


def test_it_catches_a_letter_that_comes_back_unnoticed(monkeypatch):
    monkeypatch.setattr(returns, "check", lambda lane: [])
    assert caught("a letter came back, and still counts") in SEEDS


def test_it_catches_a_preview_that_overlooks_duplicates(monkeypatch):
    monkeypatch.setattr(forecasts, "dry_run", lambda *arguments: dry_run(*arguments[:-1]))
    assert caught("a job did not do what its preview said") in SEEDS


def test_it_catches_an_outage_that_is_hidden_by_parked_letters(monkeypatch):
    def only_the_most_urgent(*arguments):
        present, lasting = conditions.conditions_of(*arguments)
        return conditions.Conditions(set(sorted(present)[-1:]), lasting)

    monkeypatch.setattr(alerts, "conditions_of", only_the_most_urgent)
    assert caught("a letter is waiting, and nobody was told") in SEEDS


def test_it_catches_letters_that_come_after_an_alert_and_are_never_told(monkeypatch):
    monkeypatch.setattr(ToldCondition, "has_new_letters", lambda self, incident: False)
    assert caught("and nobody was told") in SEEDS


def test_it_catches_a_regression_that_is_guessed_from_the_counters(monkeypatch):
    next_alert = AlertState.next_alert

    def guess(self, incident, activity, present, now, severity):
        if present and self.phase and 0 < incident.unfinished <= incident.received - self.received:
            return News(AlertType.REGRESSED, present)
        return next_alert(self, incident, activity, present, now, severity)

    monkeypatch.setattr(AlertState, "next_alert", guess)
    assert caught("regressed, and never resolved") in SEEDS


def test_it_catches_an_alert_that_leaves_out_the_letters_behind_a_hold(monkeypatch):
    monkeypatch.setattr(Overview, "stuck_behind", lambda self, holder: 0)
    assert caught("it miscounts the letters behind a hold") in SEEDS


def test_it_catches_an_alert_of_a_stall_that_did_not_occur(monkeypatch):
    monkeypatch.setattr(conditions, "_is_stalled", lambda *arguments: True)
    assert caught("a stall that did not occur") in SEEDS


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
