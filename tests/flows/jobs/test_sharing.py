"""Jobs and waiting letters share their lane."""

from redrive.core.jobs.verbs import Verb
from redrive.core.letters.selectors import Selectors
from tests.simulation.scheduler import START
from tests.simulation.world import Simulation
from tests.support.messages import FUNCTION, QUEUE, SIBLING, dead_letter, event
from tests.support.scenes import busiest_second, scene

PARKED = Selectors(states=("parked",))


def with_parked(count, settings=""):
    simulation = Simulation(toml=f'[[target]]\nmatch = "{QUEUE}"\n{settings}')
    bodies = [event(at=START - count + n) for n in range(count)]
    simulation.dead_letter([dead_letter("INVALID_PARAMETER", body=body) for body in bodies])
    simulation.run(2)
    return simulation, simulation.targets[QUEUE], bodies


def arrive(simulation, count):
    bodies = [event(at=simulation.now) for _ in range(count)]
    simulation.dead_letter([dead_letter(body=body) for body in bodies])
    return set(bodies)


def test_waiting_letters_do_not_wait_for_a_slow_retry():
    simulation, target, _ = with_parked(400)
    job = simulation.order(Verb.RETRY, rate=1)
    fresh = arrive(simulation, 100)
    simulation.run(10)
    assert fresh <= set(target.accepted)
    assert simulation.report(job).status == "running"
    assert busiest_second([call for call in target.calls if call.body not in fresh]) == 1


def test_a_retry_of_one_letter_does_not_wait_for_slow_ones_that_selected_it_too():
    simulation, target, bodies = with_parked(400)
    slow = [simulation.order(Verb.RETRY, rate=0.5) for _ in range(5)]
    one = simulation.order(Verb.RETRY, Selectors(since=START - 1), wait=4)
    assert simulation.report(one).status == "done"
    assert bodies[-1] in target.accepted
    simulation.run(900)
    assert sorted(target.accepted) == sorted(bodies)
    assert all(simulation.report(job).handled == job.size for job in slow)


def test_jobs_and_waiting_letters_together_keep_to_the_rate_and_share_it_evenly():
    simulation, target, _ = with_parked(600, "rate = 20")
    fresh = arrive(simulation, 600)
    simulation.order(Verb.RETRY, PARKED, wait=30)
    assert 250 <= len(fresh & set(target.accepted)) <= 350
    assert len(target.accepted) >= 540
    simulation.run(60)
    assert simulation.totals() == {"delivered": 1200}
    assert busiest_second(target.calls) == 20


def test_waiting_letters_that_a_job_has_selected_are_left_to_it():
    simulation, target, bodies = scene(60)
    target.failing = "InternalError"
    simulation.run(60)
    job = simulation.order(Verb.RETRY, Selectors(limit=30), to=SIBLING, rate=0.2)
    target.failing = ""
    simulation.run(400)
    assert sorted(simulation.targets[SIBLING].accepted) == sorted(bodies[:30])
    assert sorted(target.accepted) == sorted(bodies[30:])
    assert simulation.report(job).status == "done"


def test_poison_in_the_backlog_does_not_stop_a_job():
    simulation, target, _ = with_parked(20)
    target.poison = dict.fromkeys(arrive(simulation, 50), "InternalError")
    simulation.run(600)
    assert simulation.report(simulation.order(Verb.RETRY, PARKED, rate=0.05, wait=900)).status == "done"


def test_a_job_that_fails_does_not_slow_the_backlog():
    simulation, target, bodies = with_parked(50)
    target.poison = dict.fromkeys(bodies, "InternalError")
    job = simulation.order(Verb.RETRY, wait=8)
    fresh = arrive(simulation, 500)
    simulation.run(6)
    assert fresh == set(target.accepted)
    simulation.run(120)
    assert simulation.report(job).status == "stopped"


def test_a_retry_that_is_accepted_ends_the_backlogs_wait():
    simulation, target, _ = scene(100)
    target.failing = "InternalError"
    simulation.run(1800)
    target.failing = ""
    simulation.order(Verb.RETRY, Selectors(limit=1), wait=10)
    assert simulation.totals() == {"delivered": 100}


def beside_a_slow_function(handler_failures):
    simulation = Simulation()
    target = simulation.targets[FUNCTION]
    target.function, target.runs_for = {"Timeout": 300}, 250
    for _ in range(handler_failures):
        simulation.fail_in_handler(event(at=simulation.now))
    simulation.run(60)
    return simulation, target, simulation.order(Verb.RETRY)


def test_waiting_letters_get_as_much_time_as_a_job_that_waits_for_a_slow_function():
    simulation, target, _ = beside_a_slow_function(200)
    bodies = [event(at=simulation.now) for _ in range(500)]
    simulation.dead_letter([dead_letter(body=body, target=FUNCTION) for body in bodies])
    simulation.run(400)
    assert set(bodies) <= set(target.accepted)


def test_a_trickle_of_waiting_letters_does_not_take_a_slow_job_back_to_its_canary():
    simulation, _, job = beside_a_slow_function(150)
    for _ in range(60):
        simulation.dead_letter([dead_letter(body=event(at=simulation.now), target=FUNCTION)])
        simulation.run(60)
    assert simulation.report(job).status == "done"
