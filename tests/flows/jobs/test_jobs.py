import pytest

from redrive.core.jobs.controls import EVERYTHING, Pause
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.selectors import Selectors
from redrive.flows import controls
from redrive.flows.jobs.start import cancel_job
from tests.simulation.scheduler import START, Faults
from tests.simulation.world import Simulation
from tests.support.messages import QUEUE, SIBLING, dead_letter, denial, event


def outcomes(report):
    return {str(outcome): count for outcome, count in report.outcomes.items()}


def held(count, **how):
    simulation = Simulation(**how)
    bodies = [event(at=START - count + n) for n in range(count)]
    simulation.dead_letter([dead_letter("NO_PERMISSIONS", denial(), body=body) for body in bodies])
    simulation.run(2)
    return simulation, simulation.targets[QUEUE], bodies


def test_a_job_is_over_exactly_the_letters_that_were_selected():
    simulation, target, bodies = held(2500)
    job = simulation.order(Verb.RETRY, wait=0)
    simulation.dead_letter([dead_letter("NO_PERMISSIONS", denial(), body=event(at=START - 9000))])
    simulation.run(20)
    report = simulation.report(job)
    assert sorted(target.accepted) == sorted(bodies)
    assert (report.status, outcomes(report)) == ("done", {"delivered": 2500})
    assert simulation.totals() == {"delivered": 2500, "held": 1}


def test_two_operators_retrying_one_incident_deliver_each_letter_once():
    simulation, target, bodies = held(100)
    first, second = (simulation.order(Verb.RETRY, wait=0, rate=20) for _ in range(2))
    simulation.run(20)
    assert target.accepted == bodies
    both = simulation.report(first).outcomes + simulation.report(second).outcomes
    assert {str(outcome): n for outcome, n in both.items()} == {
        "delivered": 100,
        "skipped: already delivered": 100,
    }


def test_retrying_the_refused_letters_lets_the_lane_flow_again():
    simulation, _, _ = held(2)
    simulation.dead_letter([dead_letter(body=event(at=START)) for _ in range(5)])
    simulation.run(100)
    assert simulation.totals() == {"held": 2, "waiting": 5}
    simulation.order(Verb.RETRY, Selectors(causes=("denied",)))
    assert simulation.totals() == {"delivered": 7}


def test_three_refused_canaries_stop_the_job():
    simulation, target, _ = held(100)
    target.failing = "AccessDenied"
    report = simulation.report(simulation.order(Verb.RETRY))
    assert (len(target.calls), report.status, report.failed) == (3, "stopped", 3)
    assert simulation.totals() == {"held": 100}


def test_a_job_stops_when_failures_mount_but_not_for_a_few():
    for every, status in [(3, "stopped"), (20, "partial")]:
        simulation, target, bodies = held(1000)
        target.poison = dict.fromkeys(bodies[2::every], "InvalidMessageContents")
        report = simulation.report(simulation.order(Verb.RETRY, wait=30))
        assert report.status == status
        assert report.failed == simulation.totals()["parked"] <= 50


def test_a_job_that_came_to_every_letter_does_not_say_that_it_stopped():
    simulation, target, bodies = held(100)
    target.poison = dict.fromkeys(bodies[2::3], "InternalError")
    report = simulation.report(simulation.order(Verb.RETRY, wait=120))
    assert (report.status, report.failed, len(target.accepted)) == ("partial", 33, 67)


def test_a_job_gives_up_on_a_target_that_is_down_and_leaves_its_letters_as_they_were():
    simulation, target, _ = held(100)
    target.failing = "InternalError"
    report = simulation.report(simulation.order(Verb.RETRY, wait=120))
    assert report.stops == ["the target is still failing (InternalError)"]
    assert (simulation.totals(), len(target.calls)) == ({"held": 100}, 8)


def test_a_job_keeps_to_its_rate_and_a_cancel_ends_it():
    simulation, target, _ = held(100)
    job = simulation.order(Verb.RETRY, wait=10, rate=5)
    simulation.ask(lambda: cancel_job(simulation.services, job, "me"))
    simulation.run(300)
    report, sent = simulation.report(job), len(target.accepted)
    assert 40 <= sent <= 55
    assert (report.status, report.handled, simulation.totals()["held"]) == ("cancelled", sent, 100 - sent)


def test_a_job_counts_each_letter_once_however_often_dispatch_dies():
    simulation, _, _ = held(2500, seed=3)
    job = simulation.order(Verb.RETRY, wait=0)
    simulation.scheduler.faults = Faults(crash=0.004)
    simulation.run(3 * 3600)
    simulation.scheduler.faults = Faults()
    assert simulation.scheduler.injected["crash"] > 3
    assert outcomes(simulation.report(job)) == {"delivered": 2500}


def test_a_failed_redirect_leaves_letters_in_their_own_incident():
    simulation, _, _ = held(5)
    simulation.targets[SIBLING].failing = "InvalidMessageContents"
    assert simulation.report(simulation.order(Verb.RETRY, to=SIBLING)).failed == 3
    assert [(each.cause, each.counts["held"]) for each in simulation.ledger.books.values()] == [("denied", 5)]


def test_a_pause_stops_jobs_and_automatic_delivery_but_not_an_erasure():
    simulation, target, _ = held(4)
    simulation.ask(lambda: controls.pause(simulation.services, [EVERYTHING], "me", ""))
    simulation.dead_letter([dead_letter(body=event(at=START), target=SIBLING)])
    retry = simulation.order(Verb.RETRY, Selectors(states=("held",)), wait=600)
    simulation.order(Verb.ERASE, Selectors(limit=1))
    assert simulation.totals() == {"held": 3, "discarded": 1, "waiting": 1}
    assert simulation.report(retry).notes == ["paused by me"]

    simulation.ask(lambda: controls.resume(simulation.services, simulation.ledger.read(Pause), "me", ""))
    simulation.run(2)
    assert (simulation.totals(), len(target.accepted)) == ({"delivered": 4, "discarded": 1}, 3)


def test_one_letter_that_always_fails_is_named_and_does_not_stop_its_job():
    simulation, target, bodies = held(3000)
    target.poison = dict.fromkeys([bodies[0], bodies[-1]], "InternalError")
    report = simulation.report(simulation.order(Verb.RETRY, wait=120))
    assert (report.status, outcomes(report)["delivered"], report.failed) == ("partial", 2998, 2)


@pytest.mark.parametrize(("verb", "to"), [(Verb.DISCARD, ""), (Verb.ERASE, ""), (Verb.RETRY, SIBLING)])
def test_only_a_delivery_to_the_target_lifts_its_refusal(verb, to):
    simulation, target, _ = held(1)
    simulation.dead_letter([dead_letter(body=event(at=START)) for _ in range(5)])
    simulation.run(2)
    simulation.order(verb, Selectors(states=("held",)), wait=600, to=to)
    assert (target.calls, simulation.totals()["held"]) == ([], 5)
    simulation.order(Verb.RETRY)
    simulation.dead_letter([dead_letter(body=event(at=START))])
    simulation.run(2)
    assert len(target.accepted) == 6


def test_a_retry_along_a_shut_route_leaves_the_letters_as_they_were():
    simulation, _, _ = held(50)
    simulation.listed = []
    report = simulation.report(simulation.order(Verb.RETRY))
    assert outcomes(report) == {"not sent: the rule no longer has this target": 50}
    assert [(each.cause, each.counts["held"]) for each in simulation.ledger.books.values()] == [
        ("denied", 50)
    ]


def test_an_erasure_in_the_middle_of_a_retry_does_not_rewrite_its_report():
    simulation, target, _ = held(100)
    retry = simulation.order(Verb.RETRY, rate=5)
    simulation.order(Verb.ERASE, Selectors(states=("delivered",)), wait=60)
    assert outcomes(simulation.report(retry)) == {"delivered": 100} == {"delivered": len(target.accepted)}


def test_a_job_whose_destination_is_paused_lets_the_lane_flow():
    simulation = Simulation()
    simulation.dead_letter([dead_letter("INVALID_PARAMETER")])
    simulation.ask(lambda: controls.pause(simulation.services, [SIBLING], "me", ""))
    simulation.run(1)
    simulation.order(Verb.RETRY, to=SIBLING)
    simulation.dead_letter([dead_letter(body=event(at=START))])
    simulation.run(2)
    assert simulation.totals() == {"parked": 1, "delivered": 1}
