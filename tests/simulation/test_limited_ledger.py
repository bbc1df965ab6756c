"""The flows, when DynamoDB pushes back."""

import pytest

from redrive.aws.ledger import throttling
from redrive.core.delivery.lane import Lane
from redrive.flows.dispatch.lease import Lease
from redrive.flows.dispatch.run import RoundNotRecorded
from redrive.flows.triage import triage
from tests.simulation.capacity import ItemWrite, Limits
from tests.simulation.new_table import adopt
from tests.simulation.world import Simulation
from tests.support.messages import QUEUE, dead_letter, event


def letters(simulation, count):
    return [dead_letter(body=event(id=f"e{n}", at=simulation.now), id=f"m{n}") for n in range(count)]


def logged(simulation, wanted):
    return [facts for name, facts in simulation.logs if name == wanted]


def throttled_after_the_first_send(seconds, seed=0, **limits):
    simulation = Simulation(seed, limits=Limits())
    own = simulation.ledger.limits

    def throttle(*_):
        simulation.on_call = lambda *_: None
        vars(own).update(limits)
        simulation.at(seconds, lambda: vars(own).update(vars(Limits())))

    simulation.on_call = throttle
    simulation.dead_letter(letters(simulation, 20))
    return simulation


def test_units_are_counted_as_dynamodb_counts_them():
    key = {"pk": {"S": "ab"}, "sk": {"S": "abc"}}
    item = key | {"content": {"B": bytes(1100)}, "ik": {"S": "waiting"}, "is": {"S": "1"}}
    put = ItemWrite({"Put": {"TableName": "letters", "Item": item}}, {})
    names, values = {"#ik": "ik"}, {":ik": {"S": "delivered"}}
    request = {"Key": key, "ExpressionAttributeNames": names, "ExpressionAttributeValues": values}
    update = ItemWrite({"Update": {"TableName": "letters", **request}}, {put.key: put.item})
    assert [(sum(each.units.values()), each.index_units.total()) for each in (put, update)] == [
        (4, 1),
        (4, 2),
    ]


@pytest.mark.slow
def test_a_new_table_takes_50000_letters_near_its_capacity():
    figures = adopt(50_000, seed=0)
    assert (figures.duplicates, figures.failed_runs) == (0, 0)
    assert 0.7 <= figures.share_of_write_units <= 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", [{"concurrency": 10}, {"lanes": 20}, {"limits": Limits(burst=0.25)}], ids=str
)
def test_it_does_so_with_more_writers_or_less_burst(case):
    figures = adopt(10_000, seed=0, **case)
    assert (figures.duplicates, figures.failed_runs) == (0, 0)
    assert figures.share_of_write_units >= 0.7


@pytest.mark.slow
def test_triage_yields_to_dispatch(monkeypatch):
    yielding = adopt(10_000, seed=0).delivered_share_when_all_are_stored
    monkeypatch.setattr(throttling, "YIELDING", throttling.PRIORITY)
    assert adopt(10_000, seed=0).delivered_share_when_all_are_stored < 0.6 < yielding


@pytest.mark.slow
def test_writes_that_do_not_shrink_waste_the_table(monkeypatch):
    monkeypatch.setattr(throttling.WriteRate, "slow_down", lambda *_: None)
    figures = adopt(2000, seed=0, limits=Limits(charged_on_cancel=0.5))
    assert figures.share_of_write_units < 0.7


@pytest.mark.parametrize(
    "limits", [{"refused": 1}, {"writes_refused": True}, {"letters_refused": True}], ids=str
)
def test_a_round_is_recorded_after_ten_minutes_of_throttling(limits):
    simulation = throttled_after_the_first_send(600, **limits)
    simulation.run(900)
    assert (simulation.totals(), len(simulation.targets[QUEUE].calls)) == ({"delivered": 20}, 20)
    assert logged(simulation, "lease ran out") == []


def nudged_as_the_throttling_ends():
    simulation = throttled_after_the_first_send(200, writes_refused=True)
    simulation.run(199)
    (lane,) = simulation.ledger.stored(Lane)
    assert lane.lease_until < simulation.now
    for tenths in range(30):
        simulation.at(tenths / 10, lambda: simulation.services.nudges.dispatch(lane.id))
    simulation.run(300)
    return len(simulation.targets[QUEUE].calls)


def test_a_holder_that_could_not_renew_its_lease_keeps_it(monkeypatch):
    assert nudged_as_the_throttling_ends() == 20
    monkeypatch.setattr(Lease, "_let_last_holder_answer", lambda self: None)
    assert nudged_as_the_throttling_ends() == 21


def test_a_round_that_outlasts_its_run_fails_the_run_and_is_noted_by_the_next():
    simulation = throttled_after_the_first_send(1000, writes_refused=True)
    with pytest.raises(RoundNotRecorded):
        simulation.run(900)
    simulation.run(400)
    assert simulation.totals() == {"delivered": 20}
    assert sum("may have been" in str(each.history) for each in simulation.ledger.letters.values()) == 1


def test_a_slow_ledger_gets_rounds_that_it_can_record_before_the_run_ends():
    simulation = Simulation(limits=Limits())
    simulation.targets[QUEUE].failing = "InternalError"
    simulation.dead_letter(letters(simulation, 3000))
    simulation.run(30)
    simulation.targets[QUEUE].failing, simulation.ledger.limits.partition_units = "", 5
    simulation.run(1900)
    accepted = simulation.targets[QUEUE].accepted
    assert len(accepted) == len(set(accepted)) > 1500
    assert logged(simulation, "lease ran out") == []


def test_a_run_that_is_throttled_with_nothing_unrecorded_ends_and_the_sweep_starts_another():
    simulation = Simulation(limits=Limits())
    limits = simulation.ledger.limits
    simulation.ask(lambda: triage(simulation.services, letters(simulation, 3)))
    limits.refused = 1
    simulation.run(20)
    limits.refused = 0
    assert logged(simulation, "ledger busy")
    simulation.run(180)
    assert (simulation.totals(), len(simulation.targets[QUEUE].calls)) == ({"delivered": 3}, 3)


def test_triage_out_of_time_leaves_in_the_dlq_just_what_it_did_not_store():
    simulation = Simulation(limits=Limits(partition_units=10))
    messages, began = letters(simulation, 500), simulation.now
    left = simulation.ask(lambda: triage(simulation.services, messages))
    stored = [each.content.message for each in simulation.ledger.letters.values()]
    assert simulation.now - began < 30
    assert 0 < len(stored) < 500
    assert stored + left == messages
    assert sum(facts["count"] for facts in logged(simulation, "letters") if facts["new"]) == len(stored)
