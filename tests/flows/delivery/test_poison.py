"""Promise 8 against poison: letters that always fail must not keep good ones from a healthy target."""

from random import Random

import pytest

from redrive.core.jobs.verbs import Verb
from redrive.core.letters.reasons import Reason
from redrive.flows.delivery import source
from redrive.flows.dispatch import backlog
from tests.simulation.poison import ARRANGEMENTS, seconds_to_deliver_good_letters
from tests.simulation.scheduler import START, Faults
from tests.simulation.world import Simulation
from tests.support.messages import FIFO, FUNCTION, QUEUE, dead_letter, event
from tests.support.scenes import scene


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(source, "MAX_LOADED_LETTERS", 200)
    monkeypatch.setattr(backlog, "_MOST_KEPT", 150)
    monkeypatch.setattr(backlog, "_SAMPLED_AT_ONCE", 300)


@pytest.mark.slow
@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
@pytest.mark.parametrize(("share", "limit"), [(0.6, 1800), (0.9, 7200)])
def test_every_good_letter_of_3000_is_delivered_in_time(share, limit, arrangement):
    assert seconds_to_deliver_good_letters(3000, share, arrangement, seed=0, limit=limit) < limit


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
@pytest.mark.parametrize("target", [QUEUE, FIFO])
def test_more_poison_than_memory_holds_keeps_nothing_out(little_memory, target, arrangement):
    # In a FIFO queue only the loaded heads can be sampled, so the first good one takes longer to find.
    limit = 1800 if target == QUEUE else 12 * 3600
    assert seconds_to_deliver_good_letters(800, 0.5, arrangement, seed=1, limit=limit, target=target) < limit


def test_a_good_letter_that_failed_once_is_not_lost_among_the_poison(little_memory):
    simulation, target, bodies = scene(800, faults=Faults(refused_entry=0.05))
    target.poison = dict.fromkeys(bodies[::2], "InternalError")
    simulation.run(1800)
    assert len(target.accepted) >= 398  # One that fails in the very last round looks just like the poison.


def test_a_letter_that_was_only_throttled_does_not_take_turns_with_poison():
    simulation, target, bodies = scene(1500)
    target.capacity, target.poison = 20, dict.fromkeys(bodies[::2], "InternalError")
    simulation.run(240)
    assert len(target.accepted) == 750


def test_new_letters_get_past_a_backlog_that_is_all_poison():
    simulation, target, bodies = scene(2000)
    target.poison = dict.fromkeys(bodies, "InternalError")
    simulation.run(3600)
    assert len(target.calls) <= 60
    simulation.dead_letter([dead_letter(body=event(at=simulation.now)) for _ in range(10)])
    simulation.run(420)
    assert len(target.accepted) == 10


def test_an_outage_in_a_poisoned_lane_costs_a_bounded_number_of_calls():
    simulation, target, bodies = scene(6000, settings="rate = 50")
    target.poison = dict.fromkeys(Random(0).sample(bodies, 5400), "InternalError")
    while len(target.accepted) < 50:
        simulation.run(1)
    target.failing, before = "InternalError", list(target.calls)
    simulation.run(3600)
    tried_before = {call.body for call in before}
    assert len({call.body for call in target.calls} - tried_before) <= 50 + 150 + 60


def test_a_target_that_says_500_for_429_is_slowed_down():
    simulation, target, _ = scene(5000)
    target.capacity, answer = 100, target.answer
    target.answer = lambda body, now: answer(body, now) and "InternalError"
    simulation.run(150)
    assert simulation.totals() == {"delivered": 5000}
    assert len(target.calls) < 5000 * 1.3


def test_a_target_that_fails_at_random_is_not_taken_for_one_with_poison():
    simulation, target, _ = scene(20_000, faults=Faults(refused_entry=0.95))
    simulation.run(3600)
    assert len(target.calls) < 3000


def test_one_payload_that_a_firewall_refuses_holds_no_other():
    simulation, target, bodies = scene(1000, FUNCTION)
    target.poison = {bodies[0]: "AccessDenied", bodies[5]: "AccessDenied"}
    simulation.run(60)
    assert simulation.totals() == {"delivered": 998, "held": 2}


def test_a_run_of_refused_payloads_holds_no_other():
    simulation, target, bodies = scene(1000)
    target.poison = dict.fromkeys(bodies[100:400], "AccessDenied")
    simulation.run(60)
    assert simulation.totals() == {"delivered": 700, "held": 300}


@pytest.mark.parametrize("share", [0.3, 0.6])
def test_refused_payloads_hold_no_other_when_letters_go_one_at_a_time(share):
    simulation, target, bodies = scene(600, settings="rate = 1")
    target.poison = dict.fromkeys(Random(0).sample(bodies[1:], int(600 * share)), "AccessDenied")
    simulation.run(900)
    assert sorted(target.accepted) == sorted(set(bodies) - set(target.poison))


def test_a_target_that_refuses_every_letter_gets_only_a_few():
    simulation, target, _ = scene(1000)
    target.failing = "AccessDenied"
    simulation.run(3600)
    assert simulation.totals() == {"held": 1000}
    assert len({call.body for call in target.calls}) == len(target.calls) == 5


@pytest.mark.parametrize("error", ["AccessDenied", "InternalError"])
def test_a_job_is_not_stopped_by_its_first_letter(error):
    simulation, target, bodies = scene(300, settings='mode = "manual"')
    target.poison = {bodies[0]: error}
    simulation.run(5)
    simulation.order(Verb.RETRY, wait=300)
    assert len(target.accepted) == 299


def test_retries_that_stop_on_their_canaries_try_other_letters_each_time():
    simulation, target, _ = scene(2000, settings='mode = "manual"')
    target.failing = "AccessDenied"
    simulation.run(5)
    for _ in range(3):
        assert simulation.report(simulation.order(Verb.RETRY, wait=60)).status == "stopped"
    assert len(target.calls) == 9
    assert len({call.body for call in target.calls}) == 7  # Each begins with the oldest.


def by_tenant(tenants, settings=""):
    """A FIFO queue whose group is the tenant, with a letter for each of these, oldest first."""
    simulation = Simulation(toml=f'[[target]]\nmatch = "{FIFO}"\n{settings}')
    simulation.listed[-1]["SqsParameters"]["MessageGroupId"] = "$.detail.tenant"
    bodies = [event({"tenant": each}, at=START - len(tenants) + n) for n, each in enumerate(tenants)]
    simulation.dead_letter([dead_letter(body=body, target=FIFO) for body in bodies], batch=len(bodies))
    return simulation, simulation.targets[FIFO], bodies


@pytest.mark.parametrize("blocked", [60, 1000])
def test_a_blocked_fifo_group_of_any_length_does_not_hold_up_the_others(little_memory, blocked):
    simulation, target, bodies = by_tenant(["a"] * blocked + list("bcdefg"))
    target.poison = dict.fromkeys(bodies[:30], "InternalError")
    simulation.run(60)
    assert sorted(target.accepted) == sorted(bodies[blocked:])


def test_a_group_that_was_unloaded_goes_on_in_order(little_memory):
    simulation, target, bodies = by_tenant(["a"] * 600 + ["b", "a"] * 100)
    target.poison = {bodies[0]: "InternalError"}
    simulation.run(10)
    target.poison = {}
    simulation.run(120)
    for tenant in "ab":
        in_group = [body for body in bodies if f'"tenant":"{tenant}"' in body.replace(" ", "")]
        assert in_group
        assert [body for body in target.accepted if body in in_group] == in_group


@pytest.mark.parametrize("seed", range(4))
def test_a_letter_that_is_loaded_twice_for_one_round_keeps_its_place_in_its_group(little_memory, seed):
    simulation, target, bodies = by_tenant([tenant for tenant in "abcd" for _ in range(150)])
    target.poison = dict.fromkeys(Random(seed).sample(bodies, 60), "InternalError")
    simulation.run(600)
    assert len(target.accepted) > 100
    for start in range(0, 600, 150):
        places = [bodies.index(body) for body in target.accepted if body in bodies[start : start + 150]]
        assert places == sorted(places)


def test_groups_go_on_when_every_one_of_them_has_a_failing_head():
    simulation, target, bodies = by_tenant([f"tenant-{n}" for n in range(100)] * 6)
    target.poison = dict.fromkeys(Random(0).sample(bodies, 180), "InternalError")
    simulation.run(1800)
    assert sorted(target.accepted) == sorted(set(bodies) - set(target.poison))


def test_a_job_gets_past_failing_heads_in_many_groups():
    simulation, target, bodies = by_tenant([f"tenant-{n}" for n in range(40)] * 15, 'mode = "manual"')
    target.poison = dict.fromkeys(Random(0).sample(bodies, 30), "InternalError")
    simulation.run(5)
    simulation.order(Verb.RETRY, wait=900)
    assert sorted(target.accepted) == sorted(set(bodies) - set(target.poison))


@pytest.mark.parametrize("poison", [[0], [50], [50, 51, 52, 120]])
def test_a_failing_fifo_head_is_parked_and_its_group_goes_on(poison):
    simulation, target, bodies = scene(200, FIFO)
    target.poison = {bodies[n]: "InternalError" for n in poison}
    simulation.run(600)
    assert target.accepted == [body for body in bodies if body not in target.poison]
    assert simulation.totals() == {"delivered": 200 - len(poison), "parked": len(poison)}
    assert sum(call.body == bodies[poison[0]] for call in target.calls) == 10
    parked = [each for each in simulation.ledger.letters.values() if each.state == "parked"]
    assert {Reason.read(each.reason) for each in parked} == {Reason.OVERTAKEN}


def test_a_job_gets_past_a_failing_fifo_head():
    simulation, target, bodies = scene(50, FIFO, 'mode = "manual"')
    target.poison = {bodies[0]: "InternalError"}
    simulation.run(5)
    report = simulation.report(simulation.order(Verb.RETRY, wait=120))
    assert target.accepted == bodies[1:]
    assert (report.status, report.failed) == ("partial", 1)


def test_an_outage_of_a_fifo_queue_parks_nothing_and_keeps_the_order():
    simulation, target, bodies = scene(300, FIFO)
    target.failing = "InternalError"
    simulation.run(3600)
    assert len(target.calls) <= 60
    target.failing = ""
    simulation.run(300)
    assert target.accepted == bodies
