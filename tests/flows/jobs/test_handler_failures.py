"""A handler's failure is delivered only once it is handled."""

import pytest

from redrive.core.delivery.handover import CANARY_WAIT
from redrive.core.jobs.outcomes import CAME_BACK
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.enums import State
from tests.simulation.scheduler import START
from tests.simulation.world import Simulation
from tests.support.messages import FUNCTION, event

CANNOT_BE_WAITED_FOR = [{"Timeout": 900}, {"Timeout": 3, "DurableConfig": {}}]


def crashed(count, configuration, still_throws=lambda number: True, runs_for=0):
    simulation = Simulation()
    function = simulation.targets[FUNCTION]
    function.function, function.runs_for = configuration, runs_for
    for number in range(count):
        payload = event({"n": number}, at=START - count + number)
        simulation.fail_in_handler(payload)
        if still_throws(number):
            function.throws.add(payload)
    simulation.run(130)
    return simulation, function


def test_a_function_with_a_30_second_timeout_that_always_throws_stops_the_job_at_its_canary():
    simulation, function = crashed(500, {"Timeout": 30}, runs_for=25)
    report = simulation.report(simulation.order(Verb.RETRY, wait=300))
    assert report.status == "stopped"
    assert report.delivered == 0
    assert len(function.calls) == 3
    assert simulation.totals() == {"parked": 500}


def test_a_function_that_runs_for_13_minutes_keeps_its_lease_and_gets_each_letter_once():
    simulation, function = crashed(50, {"Timeout": 800}, lambda number: False, runs_for=780)
    report = simulation.report(simulation.order(Verb.RETRY, wait=1800))
    assert report.status == "done"
    assert len(function.calls) == len(set(function.handled)) == 50
    assert "lease ran out" not in dict(simulation.logs)


@pytest.mark.parametrize("configuration", CANNOT_BE_WAITED_FOR)
def test_a_canary_that_comes_back_is_matched_and_stops_the_job(configuration):
    simulation, function = crashed(500, configuration)
    report = simulation.report(simulation.order(Verb.RETRY, wait=600))
    assert len(function.calls) == 1
    assert report.status == "stopped"
    assert report.outcomes == {CAME_BACK: 1}
    assert simulation.totals() == {"parked": 500, "discarded": 1}
    (sent,) = (each for each in simulation.ledger.letters.values() if each.state is State.DISCARDED)
    assert sent.history[-2].note.startswith("handed over, outcome unknown")
    assert simulation.ledger.letters[sent.duplicate_of].content.message.id == sent.handed_over_as


@pytest.mark.parametrize("configuration", CANNOT_BE_WAITED_FOR)
def test_letters_that_come_back_after_the_job_has_ended_correct_its_report(configuration):
    simulation, function = crashed(50, configuration, lambda number: number >= 47)
    job = simulation.order(Verb.RETRY, wait=CANARY_WAIT - 10)
    assert len(function.calls) == 1
    simulation.run(900)
    report = simulation.report(job)
    assert report.status == "partial"
    assert (report.delivered, report.handed_over, report.failed) == (0, 47, 3)
    assert simulation.totals() == {"delivered": 47, "discarded": 3, "parked": 3}
