import itertools
from random import Random

import pytest
from greenlet import getcurrent

from redrive.aws.delivery.targets.lambda_ import LambdaTarget
from redrive.core.jobs.verbs import Verb
from redrive.flows import controls
from redrive.flows.dispatch.lease import LONGEST_SLEEP
from tests.simulation.scheduler import START, Faults
from tests.support.messages import FIFO, FUNCTION, QUEUE, SIBLING, arn, dead_letter, event
from tests.support.scenes import busiest_second, scene


def gaps(calls):
    return [later.at - earlier.at for earlier, later in itertools.pairwise(calls)]


def test_an_ordinary_error_is_retried_at_once_and_then_backs_off():
    simulation, target, _ = scene(50, settings="retry = {immediate_retries = 3, jitter = 0}")
    target.failing = "InternalError"
    simulation.run(6)
    assert gaps(target.calls) == pytest.approx([0, 0, 0, 1, 1.6, 2.56], abs=0.1)


def test_throttling_backs_off_from_the_first():
    simulation, target, _ = scene(50, settings="retry.jitter = 0")
    target.failing = "RequestThrottled"
    simulation.run(6)
    assert gaps(target.calls) == pytest.approx([1, 1.6, 2.56], abs=0.1)
    assert sum(event == "throttled" for event, _ in simulation.logs) == 4


def test_retry_after_is_honoured():
    simulation, target, _ = scene(5, FUNCTION)
    target.failing, target.retry_after = "RequestThrottled", 200
    simulation.run(700)
    assert 200 <= min(gaps(target.calls)) <= max(gaps(target.calls)) <= 260


def test_an_outage_costs_no_attempts_rotates_its_canaries_and_is_not_slept_through():
    simulation, target, _ = scene(100)
    target.failing = "InternalError"
    simulation.run(3600)
    assert len({call.body for call in target.calls}) > 15
    assert {letter.attempts for letter in simulation.ledger.letters.values()} == {0}
    assert sum(simulation.sleeps) < len(target.calls) * LONGEST_SLEEP
    target.failing = ""
    simulation.run(240)
    assert simulation.totals() == {"delivered": 100}


def test_after_an_outage_the_rate_ramps_up():
    simulation, target, _ = scene(3000)
    target.failing = "InternalError"
    simulation.run(30)
    target.failing, before = "", len(target.calls)
    simulation.run(200)
    calls = target.calls[before:]
    each_second = [
        len(list(group)) for _, group in itertools.groupby(calls, lambda c: int(c.at - calls[0].at))
    ]
    assert each_second[0] <= 16
    assert each_second[:7] == sorted(each_second[:7])
    assert len(each_second) <= 10


@pytest.mark.parametrize(("settings", "most"), [("", 100), ("rate = 7", 7), ("rate = 0.5", 1)])
def test_no_second_holds_more_than_the_rate(settings, most):
    simulation, target, _ = scene(most * 8, FUNCTION, settings)
    simulation.run(18)
    assert simulation.totals() == {"delivered": most * 8}
    assert busiest_second(target.calls) == most


def test_poison_at_both_ends_does_not_hold_a_healthy_lane_shut():
    simulation, target, bodies = scene(60)
    target.poison = dict.fromkeys(bodies[:4] + bodies[-4:], "InternalError")
    simulation.run(600)
    assert sorted(target.accepted) == sorted(bodies[4:-4])


def test_a_letter_that_keeps_failing_while_others_succeed_is_parked():
    simulation, target, bodies = scene(400, settings="rate = 20\nretry.max_attempts = 5")
    target.poison = {bodies[3]: "InternalError"}
    simulation.run(60)
    assert simulation.totals() == {"delivered": 399, "parked": 1}
    tries = [call for call in target.calls if call.body == bodies[3]]
    assert len(tries) == 5
    assert gaps(tries)[-1] > 1.2


def test_a_letter_that_kills_dispatch_is_found_and_parked():
    simulation, target, bodies = scene(12, settings="retry.max_attempts = 4")
    answer = target.answer
    target.answer = lambda body, now: getcurrent().parent.switch() if body == bodies[5] else answer(body, now)
    simulation.run(3600)
    assert simulation.totals() == {"delivered": 11, "parked": 1}


def test_a_fifo_group_stays_in_order_when_entries_fail():
    simulation, target, bodies = scene(200, FIFO, faults=Faults(refused_entry=0.2))
    simulation.run(1800)
    assert target.accepted == bodies


def test_one_lanes_storm_does_not_delay_another():
    simulation, target, _ = scene(5000)
    target.capacity = 10
    simulation.run(5)
    simulation.dead_letter([dead_letter(body=event(at=START), target=SIBLING)])
    simulation.run(1)
    assert len(simulation.targets[SIBLING].accepted) == 1
    assert simulation.totals()["waiting"] > 4000


def test_delivery_pauses_while_the_queue_is_over_max_backlog():
    simulation, target, _ = scene(30, settings="max_backlog = 1000")
    target.depth = 1001
    simulation.run(300)
    assert target.calls == []
    target.depth = 900
    simulation.run(15)
    assert simulation.totals() == {"delivered": 30}


@pytest.mark.parametrize("failing", ["InternalError", "RequestThrottled"])
def test_the_fallback_takes_over_in_time_and_gives_way_on_recovery(failing):
    simulation, target, bodies = scene(40, settings=f'fallback = "{SIBLING}"\nfallback_after = "5m"')
    target.failing, fallback = failing, simulation.targets[SIBLING]
    simulation.run(295)
    assert fallback.calls == []
    simulation.run(75)
    assert sorted(fallback.accepted) == sorted(bodies)
    assert {each.reason for each in simulation.ledger.letters.values()} == {
        f"delivered to the fallback {SIBLING}"
    }

    target.failing = ""
    simulation.run(200)
    simulation.dead_letter([dead_letter(body=event(at=simulation.now)) for _ in range(10)])
    simulation.run(10)
    assert (len(target.accepted), len(fallback.accepted)) == (10, 40)


def test_a_fallback_that_refuses_leaves_the_letters_waiting_for_their_own_target():
    simulation, target, _ = scene(10, settings=f'fallback = "{SIBLING}"\nfallback_after = "1m"')
    target.failing, simulation.targets[SIBLING].failing = "InternalError", "AccessDenied"
    simulation.run(1200)
    assert simulation.totals() == {"waiting": 10}
    assert 0 < len(simulation.targets[SIBLING].calls) < 25
    target.failing = ""
    simulation.run(240)
    assert len(target.accepted) == 10


@pytest.mark.parametrize("seed", range(8))
def test_a_lane_in_which_a_third_is_poison_keeps_its_speed(seed):
    simulation, target, bodies = scene(1000)
    target.poison = dict.fromkeys(Random(seed).sample(bodies, 300), "InternalError")
    simulation.run(60)
    assert len(target.accepted) == 700


def test_a_run_of_rejections_is_no_outage_but_a_target_that_rejects_everything_is_left_alone():
    simulation, target, bodies = scene(1000, FIFO)
    target.poison = dict.fromkeys(bodies[10:50] + bodies[200:], "InvalidMessageContents")
    simulation.run(30)
    assert target.accepted == bodies[:10] + bodies[50:200]
    simulation.run(3600)
    assert 40 + 100 <= simulation.totals()["parked"] <= 40 + 100 + 60


def test_lanes_that_share_a_target_share_its_rate():
    simulation, target, _ = scene(0, settings="rate = 12")
    for queue in "abcd":
        simulation.dead_letter(
            [dead_letter(body=event(at=START), queue=arn("sqs", queue)) for _ in range(200)]
        )
    simulation.run(60)
    assert 11 * 50 <= sum(call.at > START + 10 for call in target.calls) <= 12 * 50


def test_the_fallback_gets_nothing_from_a_target_that_only_rejects_or_was_sick_long_ago():
    simulation, target, bodies = scene(150, settings=f'fallback = "{SIBLING}"\nfallback_after = "1m"')
    target.poison = dict.fromkeys(bodies, "InvalidMessageContents")
    simulation.run(3 * 3600)
    target.failing = "RequestThrottled"
    simulation.dead_letter([dead_letter(body=event(at=simulation.now))])
    simulation.run(5)
    simulation.order(Verb.DISCARD, wait=3600)
    simulation.dead_letter([dead_letter(body=event(at=simulation.now))])
    simulation.run(50)
    assert simulation.targets[SIBLING].calls == []


def test_a_letter_too_large_for_the_fallback_waits_and_lets_the_others_go(monkeypatch):
    monkeypatch.setattr(LambdaTarget, "max_bytes", 1000)
    simulation, target, _ = scene(30, settings=f'fallback = "{FUNCTION}"\nfallback_after = "1m"')
    simulation.dead_letter([dead_letter(body=event({"scan": "x" * 1000}, at=START - 99))])
    target.failing = "InternalError"
    simulation.run(300)
    assert simulation.totals() == {"delivered": 30, "waiting": 1}


@pytest.mark.parametrize("by_job", [False, True])
def test_an_operators_limit_slows_a_running_lane_within_seconds_until_it_ends(by_job):
    simulation, target, _ = scene(4000, settings=f'rate = 50\nmode = "{"manual" if by_job else "auto"}"')
    simulation.run(1)
    if by_job:
        simulation.order(Verb.RETRY)
    simulation.run(5)
    simulation.ask(lambda: controls.limit(simulation.services, [QUEUE], 2, 60, "me", ""))

    def sent_in(seconds):
        before = len(target.calls)
        simulation.run(seconds)
        return len(target.calls) - before

    sent_in(10)
    assert sent_in(40) == pytest.approx(80, abs=5)
    sent_in(25)
    assert sent_in(10) == pytest.approx(500, rel=0.15)
