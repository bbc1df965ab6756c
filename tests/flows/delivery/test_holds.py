"""A hold is as wide as its cause."""

from collections import Counter

import pytest

from redrive.core.incidents import incident as incident_module
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.change import Change
from redrive.core.letters.enums import HoldScope, State
from redrive.core.letters.ids import digest
from redrive.core.letters.selectors import Selectors
from redrive.core.policy.arrival import arrive
from redrive.flows.delivery import source
from redrive.flows.queries.overview import Overview
from tests.simulation.scheduler import START
from tests.simulation.world import Simulation
from tests.support.messages import QUEUE, RULE, arn, dead_letter, denial, event

OTHER = arn("events", "rule/shop/old")
HELD = Selectors(states=("held",))


def letters(simulation, count, rule, *error, age=0):
    return [dead_letter(*error, body=event(at=simulation.now - age), rule=rule) for _ in range(count)]


def states(simulation, rule):
    return Counter(str(each.state) for each in simulation.ledger.letters.values() if each.sender == rule)


def with_other_rule_denied(**how):
    simulation = Simulation(**how)
    simulation.dead_letter(letters(simulation, 1, OTHER, "NO_PERMISSIONS", denial()))
    simulation.run(2)
    return simulation


def store_as_released(simulation, messages):
    stored = (arrive(each, simulation.services.config, START)[0] for each in messages)
    changes = [Change(None, each._replace(hold_scope=HoldScope.LANE)) for each in stored]
    simulation.ask(lambda: simulation.ledger.commit(changes))


@pytest.mark.parametrize("trouble", ["disabled", "removed"])
def test_a_rules_own_trouble_holds_only_its_letters_even_once_they_are_discarded(trouble):
    simulation = Simulation()
    (simulation.disabled_rules if trouble == "disabled" else simulation.rules_without_targets).add(OTHER)
    simulation.dead_letter(letters(simulation, 3, OTHER))
    simulation.run(60)
    simulation.dead_letter(letters(simulation, 500, RULE) + letters(simulation, 2, OTHER))
    simulation.run(10)
    simulation.order(Verb.DISCARD, HELD)
    simulation.dead_letter(letters(simulation, 5, RULE))
    simulation.run(10)
    assert states(simulation, RULE) == {"delivered": 505}
    assert states(simulation, OTHER) == {"discarded": 5}


def test_a_denial_holds_its_own_rules_letters_however_many_stand_before_the_others(monkeypatch):
    monkeypatch.setattr(source, "MAX_LOADED_LETTERS", 100)
    simulation = with_other_rule_denied()
    simulation.dead_letter(letters(simulation, 700, OTHER, age=100) + letters(simulation, 50, RULE))
    simulation.run(10)
    assert states(simulation, RULE) == {"delivered": 50}
    assert states(simulation, OTHER) == {"held": 1, "waiting": 700}

    overview = simulation.ask(lambda: Overview.read(simulation.ledger))
    assert overview.stuck_behind(overview.incidents[0]) == 700
    simulation.order(Verb.RETRY, HELD, wait=10)
    assert simulation.totals() == {"delivered": 751}


def test_a_denial_stops_letters_that_are_already_loaded():
    simulation = Simulation(toml=f'[[target]]\nmatch = "{QUEUE}"\nrate = 2')
    simulation.dead_letter(letters(simulation, 40, OTHER, age=100) + letters(simulation, 10, RULE))
    simulation.run(3)
    simulation.dead_letter(letters(simulation, 1, OTHER, "NO_PERMISSIONS", denial()))
    simulation.run(60)
    assert states(simulation, RULE) == {"delivered": 10}
    assert states(simulation, OTHER)["delivered"] <= 8


def test_discarding_a_denied_letter_keeps_its_own_rule_held_and_no_other():
    simulation = with_other_rule_denied()
    simulation.dead_letter(letters(simulation, 30, OTHER))
    simulation.run(5)
    simulation.order(Verb.DISCARD, HELD, wait=60)
    simulation.dead_letter(letters(simulation, 5, RULE) + letters(simulation, 5, OTHER))
    simulation.run(600)
    assert states(simulation, RULE) == {"delivered": 5}
    assert states(simulation, OTHER) == {"discarded": 1, "held": 30, "waiting": 5}


def test_letters_behind_a_hold_reach_their_age_limit_while_others_flow():
    simulation = with_other_rule_denied(toml=f'[[target]]\nmatch = "{QUEUE}"\nmax_age = "10m"')
    simulation.dead_letter(letters(simulation, 100, OTHER))
    for _ in range(100):
        simulation.dead_letter(letters(simulation, 1, RULE))
        simulation.run(10)
    assert states(simulation, RULE) == {"delivered": 100}
    assert states(simulation, OTHER) == {"held": 1, "parked": 100}


def test_a_denial_that_the_release_stored_holds_the_whole_lane_until_it_is_retried():
    simulation = Simulation()
    store_as_released(simulation, letters(simulation, 2, OTHER, "NO_PERMISSIONS", denial()))
    store_as_released(simulation, letters(simulation, 3, RULE))
    simulation.dead_letter(letters(simulation, 4, RULE))
    simulation.run(600)
    assert simulation.totals() == {"held": 2, "waiting": 7}
    simulation.order(Verb.RETRY, HELD)
    assert simulation.totals() == {"delivered": 9}
    for incident in simulation.ledger.books.values():
        assert not any([*incident.waiting_by_sender.values(), *incident.holding_by_sender.values()])


def test_a_waiting_letter_that_the_release_stored_is_not_sent_past_a_new_denial():
    simulation = with_other_rule_denied()
    store_as_released(simulation, letters(simulation, 3, OTHER))
    simulation.run(600)
    assert [each.state for each in simulation.ledger.letters.values()].count(State.WAITING) == 3


def test_a_denial_stops_letters_that_were_drawn_as_canaries_before_it():
    simulation = Simulation()
    target = simulation.targets[QUEUE]
    backlog = letters(simulation, 1500, OTHER, age=100) + letters(simulation, 1500, RULE, age=100)
    target.poison = {each.body: "InternalError" for each in backlog[::2]}
    target.capacity = 20
    simulation.dead_letter(backlog)
    simulation.run(20)
    simulation.dead_letter(letters(simulation, 1, OTHER, "NO_PERMISSIONS", denial()))
    simulation.run(3)
    calls_before = len(target.calls)

    simulation.run(120)

    sent_since = {call.body for call in target.calls[calls_before:]}
    assert sent_since
    assert sent_since.isdisjoint(each.body for each in backlog[:1500])


def test_a_denial_stops_a_round_that_a_slow_ledger_is_still_loading(monkeypatch):
    simulation = Simulation()
    get = simulation.ledger.get

    def slow_get(*arguments, **options):
        simulation.scheduler.sleep(30)
        return get(*arguments, **options)

    monkeypatch.setattr(simulation.ledger, "get", slow_get)
    simulation.dead_letter(letters(simulation, 5, OTHER))
    simulation.run(10)
    simulation.dead_letter(letters(simulation, 1, OTHER, "NO_PERMISSIONS", denial()))
    simulation.dead_letter(letters(simulation, 5, RULE))
    simulation.run(600)

    assert states(simulation, OTHER) == {"held": 1, "waiting": 5}
    assert states(simulation, RULE) == {"delivered": 5}


def rule_whose_hash_starts_like(rule):
    rules = (f"{OTHER}-{n}" for n in range(100_000))
    return next(each for each in rules if digest(each)[:3] == digest(rule)[:3])


def test_rules_whose_hashes_start_alike_do_not_share_holds():
    simulation, alike = with_other_rule_denied(), rule_whose_hash_starts_like(OTHER)
    simulation.dead_letter(letters(simulation, 5, alike) + letters(simulation, 5, OTHER))
    simulation.run(10)
    assert states(simulation, alike) == {"delivered": 5}

    simulation.order(Verb.DISCARD, HELD, wait=60)
    simulation.dead_letter(letters(simulation, 5, alike))
    simulation.run(60)
    assert states(simulation, alike) == {"delivered": 10}
    assert states(simulation, OTHER) == {"discarded": 1, "held": 5}


@pytest.mark.parametrize("discarded", [False, True])
@pytest.mark.parametrize("crowded", [["denied"], ["waiting"], ["denied", "waiting"]], ids=" and ".join)
def test_a_denial_holds_its_rule_when_an_incident_has_too_many_senders(monkeypatch, crowded, discarded):
    monkeypatch.setattr(incident_module, "MAX_SENDERS", 2)
    simulation = Simulation()
    errors = {"denied": ("NO_PERMISSIONS", denial()), "waiting": ()}
    for name in crowded:
        simulation.dead_letter([letters(simulation, 1, f"{RULE}-{name}-{n}", *errors[name])[0] for n in "ab"])
    simulation.run(5)
    simulation.dead_letter(letters(simulation, 1, OTHER, *errors["denied"]))
    simulation.run(2)
    simulation.dead_letter(letters(simulation, 5, OTHER) + letters(simulation, 5, RULE))
    simulation.run(60)
    assert states(simulation, OTHER) == {"held": 1, "waiting": 5}
    assert states(simulation, RULE) == {"delivered": 5}

    if discarded:
        simulation.order(Verb.DISCARD, HELD, wait=600)
        assert states(simulation, OTHER) == {"discarded": 1, "held": 5}
    simulation.order(Verb.RETRY, HELD, wait=60)
    assert set(simulation.totals()) <= {"delivered", "discarded"}
    for incident in simulation.ledger.books.values():
        assert not any([*incident.waiting_by_sender.values(), *incident.holding_by_sender.values()])
