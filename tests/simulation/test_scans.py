"""Searches while dispatch moves letters, and the index lags behind it."""

from collections import Counter

import pytest

from redrive.core.jobs.verbs import Verb
from redrive.core.letters.change import Change
from redrive.core.letters.enums import State
from redrive.core.letters.selectors import Selectors
from redrive.flows.jobs import restorable, selections
from redrive.flows.jobs.proposal import Proposal
from redrive.flows.queries import search
from redrive.flows.queries.scan import Scan
from tests.simulation.memory import MemoryLedger
from tests.simulation.scheduler import START, Faults
from tests.simulation.world import Simulation
from tests.support.messages import QUEUE, dead_letter, event

LETTERS, SEEDS = 240, range(4)


class OperatorsLedger:
    """The ledger over a slow connection, so that dispatch gets far between two reads."""

    def __init__(self, simulation):
        self._simulation, self.table_scans = simulation, 0

    def __getattr__(self, name):
        return getattr(self._simulation.ledger, name)

    def entries(self, *partition, **bounds):
        for entry in self._simulation.ledger.entries(*partition, **bounds):
            self._simulation.scheduler.sleep(0.01)
            yield entry

    def all_entries(self):
        self.table_scans += 1
        return self._simulation.ledger.all_entries()


def letters(count):
    return [dead_letter(body=event({"who": "ada"}, at=START - 5000 + n)) for n in range(count)]


def moving(seed, then, arrivals=False):
    """A backlog just as it starts to move: to delivered, or to held if its target `then` refuses."""
    simulation = Simulation(seed, '[[target]]\nmatch = "*"\nrate = 60', Faults(longest_lag=2))
    target = simulation.targets[QUEUE]
    target.failing = "InternalError"
    simulation.dead_letter(letters(LETTERS))
    simulation.run(3)
    target.failing = then
    while simulation.totals().get("waiting") == LETTERS:
        simulation.run(0.1)
    for second in range(20 if arrivals else 0):
        simulation.at(0.5 + second, lambda: simulation.dead_letter(letters(5)))
    return simulation, OperatorsLedger(simulation)


def export(ledger, clock):
    return [letter.id for _, letter in search.letters(ledger, Selectors(), clock)]


def erase(ledger, clock):
    return [entry.id for entry in selections.select(ledger, Verb.ERASE, Selectors(contains="ada"), (), clock)]


def list_(ledger, clock):
    return [result.entry.id for result in search.results(ledger, Selectors(), clock)]


def times_seen(find, seed, then, arrivals=False):
    """How many of the letters that existed at the start were seen how often."""
    simulation, ledger = moving(seed, then, arrivals)
    at_start = list(simulation.ledger.letters)
    seen = Counter(simulation.ask(lambda: find(ledger, simulation.clock)))
    return Counter(seen[each] for each in at_start)


@pytest.mark.parametrize("find", [export, erase, list_])
@pytest.mark.parametrize("then", ["", "AccessDenied"], ids=["delivered", "held"])
@pytest.mark.parametrize("arrivals", [False, True], ids=["alone", "among arrivals"])
def test_each_letter_is_seen_once(find, then, arrivals):
    for seed in SEEDS:
        assert times_seen(find, seed, then, arrivals) == {1: LETTERS}, seed


@pytest.mark.parametrize("find", [export, erase, list_])
def test_it_catches_a_scan_that_does_not_check_the_counters(monkeypatch, find):
    monkeypatch.setattr(Scan, "_adds_up", lambda *_: True)
    assert any(times_seen(find, seed, "AccessDenied")[0] for seed in SEEDS)


def test_an_incident_that_is_draining_is_exported_without_reading_the_table():
    simulation, ledger = moving(0, "")
    chosen = Selectors(incidents=tuple(simulation.ledger.books))
    found = simulation.ask(lambda: list(search.letters(ledger, chosen, simulation.clock)))
    assert (len(found), ledger.table_scans) == (LETTERS, 0)


def test_a_stale_entry_does_not_stand_for_a_missing_one_however_long_the_index_lags():
    simulation = Simulation()
    simulation.dead_letter([dead_letter("INVALID_PARAMETER") for _ in range(2)])
    simulation.run(1)
    ledger, (leaving, coming) = MemoryLedger(), simulation.ledger.letters.values()
    coming = coming.moved(State.DISCARDED, "discarded", START)
    ledger.commit([Change(None, leaving), Change(None, coming)])
    ledger._lag = lambda: float("inf")
    ledger.commit([Change(leaving, leaving.moved(State.DISCARDED, "discarded", START + 1))])
    ledger.commit([Change(coming, coming.moved(State.PARKED, "restored", START + 1))])

    parked = Selectors(states=(State.PARKED,))
    found = simulation.ask(lambda: list(search.letters(ledger, parked, simulation.clock)))

    assert [letter.id for _, letter in found] == [coming.id]


def test_a_list_says_when_the_index_never_added_up():
    simulation, doubts = Simulation(faults=Faults(longest_lag=10_000)), []
    simulation.dead_letter([dead_letter("INVALID_PARAMETER")])
    simulation.run(1)
    found = search.results(simulation.ledger, Selectors(), simulation.clock, lambda: doubts.append(True))
    assert (simulation.ask(lambda: list(found)), doubts) == ([], [True])


@pytest.mark.parametrize("verb", [Verb.RETRY, Verb.DISCARD, Verb.RESTORE])
def test_a_job_selects_letters_that_the_index_does_not_list_yet(verb):
    simulation = Simulation(faults=Faults(longest_lag=10_000))
    simulation.dead_letter([dead_letter("INVALID_PARAMETER") for _ in range(3)])
    simulation.run(1)
    if verb is Verb.RESTORE:
        simulation.order(Verb.DISCARD)
    proposal = simulation.ask(lambda: Proposal.select(simulation.services, verb, Selectors()))
    assert len(proposal.selection) == 3


def test_a_job_does_not_read_the_table_for_letters_that_have_expired():
    simulation = Simulation()
    simulation.dead_letter([dead_letter("INVALID_PARAMETER") for _ in range(3)])
    simulation.run(1)
    simulation.order(Verb.DISCARD, wait=120)
    next(iter(simulation.ledger.books.values())).counts[State.DISCARDED] += 1  # Counters outlive letters.
    ledger = OperatorsLedger(simulation)
    selection, _ = simulation.ask(lambda: restorable.select(ledger, Selectors(), simulation.clock))
    assert (len(selection), ledger.table_scans) == (3, 0)
