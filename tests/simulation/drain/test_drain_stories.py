"""Each story has one kind of trouble, at the real limits and with the default settings."""

import math
from dataclasses import replace
from itertools import pairwise
from unittest import mock

import pytest

from redrive.aws.delivery.target_client import AwsTargetClient
from redrive.aws.drain.dlq import SqsDlq
from redrive.core.config.schema import Config
from redrive.core.config.target import TargetSection
from redrive.core.delivery.request import Accepted
from redrive.core.letters.failure import Failure
from redrive.core.letters.selectors import Selectors
from redrive.flows.delivery.send import RoundRunner
from redrive.flows.drain.pending import Pending
from redrive.flows.drain.receives import Receives
from redrive.flows.drain.run import ARRIVED_LATER
from tests.simulation.drain.dlq import Faults
from tests.simulation.drain.world import DISABLED_RULE, World
from tests.simulation.world import Target
from tests.support.messages import DLQ, FIFO, QUEUE, SIBLING, arn


def reasons(counter):
    return {reason: count for (_, reason), count in counter.items()}


def delivered_once(world, bodies):
    return all(world.accepted[body] == 1 for body in bodies)


def put_for_many_targets(world, count):
    world.targets |= {(address := arn("sqs", f"queue-{n}")): Target(address) for n in range(200)}
    return [world.put(target=arn("sqs", f"queue-{n % 200}"))[0] for n in range(count)]


def test_letters_that_are_gathering_are_not_sent_after_a_stop():
    world = World()
    put_for_many_targets(world, 2000)
    stopped_at = []

    def stop_after_some(run):
        if world.calls_to_targets < 50:
            world.machine.at(0.01, lambda: stop_after_some(run))
        else:
            run.stop.set()
            stopped_at.append(world.now)

    world.drain(rate=math.inf, meanwhile=stop_after_some)
    last_call = max(call.at for target in world.targets.values() for call in target.calls)
    assert last_call < stopped_at[0] + 0.1, "only calls that were under way may arrive"


def test_letters_for_many_targets_still_go_in_batches():
    world = World()
    bodies = put_for_many_targets(world, 6000)
    world.drain(rate=math.inf)
    assert delivered_once(world, bodies)
    assert world.calls_to_targets < len(bodies) / 3


def put_with_poison(world, bad, arrangement, total=3000):
    """Fills the DLQ, and returns the bodies of the good ones."""
    good = []
    is_poison = [True] * bad + [False] * (total - bad)
    if arrangement == "mixed":
        world.random.shuffle(is_poison)
    turn = {"last": bad, "around": bad // 2}.get(arrangement, 0)
    for each in is_poison[turn:] + is_poison[:turn]:
        bodies = world.put(poison=each and "InternalError")
        good += [] if each else bodies
    return good


@pytest.mark.parametrize("arrangement", ["mixed", "first", "last", "around"])
@pytest.mark.parametrize("bad", [Pending().max_letters, Pending().max_letters * 3 // 2])
def test_good_letters_get_past_more_poison_than_memory_holds(bad, arrangement):
    world = World()
    good = put_with_poison(world, bad, arrangement, total=Pending().max_letters * 5 // 2)
    run = world.drain()
    assert delivered_once(world, good)
    assert (run.counts.delivered, run.counts.failed.total(), world.queue.hidden) == (len(good), bad, 0)
    assert run.most_pending <= Pending().max_letters + 10


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("arrangement", ["mixed", "first", "last", "around"])
def test_a_last_good_letter_among_thousands_of_poison_is_delivered_or_reported_as_not_tried(
    arrangement, seed
):
    # Ten minutes of nothing but failures cannot be told from an outage.
    world = World(seed)
    good = put_with_poison(world, 2700, arrangement)
    run = world.drain()
    missed = [body for body in good if not world.accepted[body]]
    not_tried = sum(count for reason, count in reasons(run.counts.failed).items() if "not tried" in reason)
    assert len(missed) <= min(3, not_tried)
    assert (run.counts.failed.total(), world.queue.hidden) == (2700 + len(missed), 0)


def test_large_poison_does_not_fill_the_limit_of_bytes():
    world = World()
    world.put(100, poison="InternalError", size=20_000)
    good = world.put(100)
    world.drain(pending=Pending(max_bytes=500_000))
    assert delivered_once(world, good)


def test_it_ends_soon_when_only_poison_is_left():
    world = World()
    for _ in range(300):
        world.put(2, poison="InternalError")
        world.put(3)
    run = world.drain()
    assert (run.counts.delivered, run.counts.failed.total()) == (900, 600)
    assert world.now - run.began < 200


def test_a_target_that_is_down_holds_up_no_other_and_is_left_alone():
    world = World()
    world.put(3000)
    others = world.put(100, target=SIBLING)
    world.targets[QUEUE].failing = "InternalError"
    run = world.drain()
    assert delivered_once(world, others)
    assert world.targets[SIBLING].calls[-1].at - run.began < 20
    assert len(world.targets[QUEUE].calls) <= 60
    tried = len({call.body for call in world.targets[QUEUE].calls})
    assert reasons(run.counts.failed) == {
        "the target failed for 10m (InternalError)": tried,
        "not tried, since the target failed for 10m (InternalError)": 3000 - tried,
    }


@pytest.mark.parametrize("seed", range(10))
def test_it_finds_one_good_letter_in_ten_before_it_gives_up(seed):
    world = World(seed)
    world.put(135, poison="InternalError")
    good = world.put(15)
    world.put(1, poison="InternalError")
    world.drain()
    assert any(world.accepted[body] for body in good)


def test_a_target_that_only_throttles_gets_no_more_canaries_at_the_end():
    world = World()
    world.put(200)
    world.targets[QUEUE].failing = "RequestThrottled"
    world.drain()
    assert len(world.targets[QUEUE].calls) <= 20


@pytest.mark.parametrize("slow_target", [QUEUE, FIFO])
def test_a_slow_target_holds_up_no_other_and_keeps_its_own_pace(slow_target):
    world = World()
    slow = world.put(3000, target=slow_target, group="a")
    others = world.put(100, target=SIBLING)
    world.targets[slow_target].capacity = 20
    run = world.drain()
    assert delivered_once(world, slow + others)
    assert world.targets[SIBLING].calls[-1].at - run.began < 20
    assert world.now - run.began < 1.5 * 3000 / 20


def test_a_slow_target_gets_every_letter_of_more_than_can_be_hidden():
    world = World(most_hidden=1500)
    bodies = world.put(3000)
    assert world.drain(rate=50).counts.is_complete
    assert delivered_once(world, bodies)


def test_letters_are_not_deferred_for_longer_than_they_could_be_hidden():
    world, hidden = World(), []
    world.put(3000)

    def look_and_stop(run):
        world.machine.at(60, lambda: hidden.append(world.queue.hidden))
        world.machine.at(61, lambda: setattr(world.targets[QUEUE], "failing", "AccessDenied"))

    world.drain(rate=0.1, meanwhile=look_and_stop)
    assert 0 < hidden[0] <= Pending().max_letters + 10


def test_a_target_that_recovers_at_the_last_moment_gets_every_letter():
    world = World()
    bodies = world.put(2000)
    world.targets[QUEUE].failing = "InternalError"
    world.machine.at(599, lambda: setattr(world.targets[QUEUE], "failing", ""))
    assert world.drain().counts.is_complete
    assert delivered_once(world, bodies)


def test_a_run_of_rejections_is_no_reason_to_give_up():
    world = World()
    world.put(300, poison="InvalidMessageContents")
    good = world.put(500)
    world.drain()
    assert delivered_once(world, good)


def test_a_long_blocked_group_holds_up_no_other_and_then_goes_on_in_order():
    world = World()
    world.put(target=FIFO, group="a", poison="InternalError")
    world.machine.pass_time(2)
    behind = world.put(2500, target=FIFO, group="a")
    others = [world.put(target=FIFO, group=f"b{n}")[0] for n in range(10)]
    run = world.drain()
    calls = world.targets[FIFO].calls
    assert delivered_once(world, behind + others)
    assert max(call.at for call in calls if call.body in others) - run.began < 20
    received = [
        world.queue.first_received_at[world.letters[body].id]
        for body in world.targets[FIFO].accepted
        if body not in others
    ]
    assert all(later > earlier - 0.1 for earlier, later in pairwise(received))
    assert run.counts.failed.total() == 1


def test_a_failing_head_is_passed_though_an_outage_spoilt_the_first_try_of_the_letters_behind_it():
    world = World()
    world.put(target=FIFO, group="a", poison="InternalError")
    world.machine.pass_time(2)
    behind = world.put(20, target=FIFO, group="a")
    world.targets[FIFO].failing = "InternalError"
    world.machine.at(100, lambda: setattr(world.targets[FIFO], "failing", ""))
    world.drain()
    assert delivered_once(world, behind)


def test_several_failing_heads_are_each_passed():
    world, good = World(), []
    for group in "abcd":
        world.put(target=FIFO, group=group, poison="InternalError")
    world.machine.pass_time(2)
    for group in "abcd":
        good += world.put(20, target=FIFO, group=group)
    world.drain()
    assert delivered_once(world, good)


def test_deferred_letters_that_another_reader_takes_are_not_waited_for_or_counted():
    world = World()
    bodies = world.put(2000)
    world.targets[QUEUE].failing = "InternalError"
    world.machine.at(20, lambda: setattr(world.targets[QUEUE], "failing", ""))
    change_visibility, taken = world.queue.change_visibility, []

    def take_the_first_that_are_recalled(handle, seconds):
        if seconds or len(taken) == 50:
            return change_visibility(handle, seconds)
        taken.append(handle)
        world.parked.append(world.queue.messages[handle.partition("/")[0]].message.body)
        return world.queue.delete(handle)

    world.queue.change_visibility = take_the_first_that_are_recalled
    counts = world.drain().counts
    assert (counts.delivered, counts.taken, counts.is_complete) == (len(bodies) - 50, len(bodies) - 50, True)


def test_a_limit_counts_a_deferred_letter_once():
    world = World()
    world.put(3000)
    world.targets[QUEUE].failing = "InternalError"
    world.machine.at(30, lambda: setattr(world.targets[QUEUE], "failing", ""))
    assert world.drain(selectors=Selectors(limit=2000)).counts.delivered == 2000
    assert len(world.queue.messages) == 1000


def test_nothing_is_sent_into_the_queue_itself():
    world = World()
    world.put(target=DLQ)
    assert reasons(world.drain().counts.failed) == {"its route leads back into the DLQ that it came from": 1}


@pytest.mark.parametrize("clock_ahead", [-290, -0.5, 0, 0.5, 120])
def test_a_letter_that_comes_straight_back_is_sent_once_whatever_our_clock_says(clock_ahead):
    world = World(clock_ahead=clock_ahead)
    world.comes_back = set(bodies := world.put(3))
    world.machine.pass_time(1.2)
    run = world.drain()
    assert delivered_once(world, bodies)
    assert reasons(run.counts.left) == {ARRIVED_LATER: 3}


def test_it_ends_though_letters_keep_arriving():
    world = World()
    bodies = world.put(50)
    world.machine.pass_time(2)
    for n in range(3000):
        world.machine.at(1.5 + n / 10, world.put)
    world.targets[QUEUE].capacity = 10
    run = world.drain()
    assert delivered_once(world, bodies)
    assert world.now - run.began < 100


def at_full_speed(world, count, happen):
    """Makes it happen once the target has had this many letters."""
    if len(world.targets[QUEUE].calls) < count:
        world.machine.at(0.005, lambda: at_full_speed(world, count, happen))
    else:
        happen()


def test_an_outage_at_full_speed_meets_only_the_rounds_that_are_under_way():
    world = World()
    world.put(12_000)
    at_full_speed(world, 6000, lambda: setattr(world.targets[QUEUE], "failing", "InternalError"))
    world.drain()
    refused = sum(bool(call.error) for call in world.targets[QUEUE].calls)
    assert 100 < refused <= 750 + 60


def test_a_bad_moment_that_fails_every_round_under_way_counts_as_one_failure():
    world = World()
    bodies, target = world.put(12_000), world.targets[QUEUE]
    conclude, ended = RoundRunner.conclude, []

    def recover_first(runner, plan, results, *arguments):
        if target.failing and any(isinstance(result, Failure) for result in results):
            target.failing = ""
        changes = conclude(runner, plan, results, *arguments)
        ended.append((sum(isinstance(result, Failure) for result in results), runner.pacer.breaker_open))
        return changes

    at_full_speed(world, 6000, lambda: setattr(target, "failing", "InternalError"))
    with mock.patch.object(RoundRunner, "conclude", recover_first):
        world.drain()
    assert [is_open for failures, is_open in ended if failures] == [False]
    assert delivered_once(world, bodies)


def test_a_stop_at_full_speed_records_every_round_that_is_under_way():
    world = World()
    world.put(12_000)
    run = world.drain(meanwhile=lambda run: at_full_speed(world, 6000, lambda: run.stop.set()))
    assert run.counts.delivered == world.accepted.total() == 12_000 - len(world.queue.messages) < 7000
    assert world.queue.hidden == 0


def test_a_kill_at_full_speed_repeats_no_more_letters_than_memory_holds():
    world = World()
    bodies = world.put(12_000)
    world.drain(meanwhile=lambda run: at_full_speed(world, 6000, lambda: world.kill(run)))
    world.machine.pass_time(100)
    assert world.drain().counts.is_complete
    assert world.accepted.keys() == set(bodies)
    assert 0 < world.accepted.total() - len(bodies) <= Pending().max_letters


@pytest.mark.parametrize("outage", [0, 40])
def test_sending_waits_for_deletes_that_stall_even_if_letters_were_deferred(outage):
    world, delete_together, most_undeleted = World(), SqsDlq.delete_together, [0]
    bodies = world.put(7000)
    world.targets[QUEUE].failing = "InternalError" if outage else ""
    world.machine.at(outage, lambda: setattr(world.targets[QUEUE], "failing", ""))

    def slow_after_a_while(dlq, batches):
        if world.accepted.total() > 2000 and most_undeleted[-1] < 1000:
            dlq._clock.sleep(10)
        most_undeleted.append(world.accepted.total() - (len(bodies) - len(world.queue.messages)))
        return delete_together(dlq, batches)

    with mock.patch.object(SqsDlq, "delete_together", slow_after_a_while):
        world.drain()
    assert 1000 < max(most_undeleted) <= Pending().max_letters
    assert delivered_once(world, bodies)


def most_rounds_under_way(world, **options):
    send, under_way = AwsTargetClient.send, [0]

    def count(*arguments):
        under_way.append(under_way[-1] + 1)
        results = send(*arguments)
        under_way.append(under_way[-1] - 1)
        return results

    with mock.patch.object(AwsTargetClient, "send", count):
        world.drain(**options)
    return max(under_way)


@pytest.mark.parametrize(
    ("options", "target", "rounds"),
    [
        ({}, QUEUE, 3),
        ({"rate": 5000}, QUEUE, 1),
        ({"config": Config(target=(TargetSection(("*",), max_backlog=10**6),))}, QUEUE, 1),
        ({}, FIFO, 1),
    ],
)
def test_rounds_overlap_only_if_nothing_limits_the_target(options, target, rounds):
    world = World()
    bodies = [world.put(target=target, group=f"g{n % 500}")[0] for n in range(3000)]
    assert most_rounds_under_way(world, **options) == rounds
    assert delivered_once(world, bodies)


def test_rounds_do_not_overlap_while_many_letters_fail():
    world = World()
    for _ in range(1000):
        world.put(poison="InternalError")
        world.put()
    assert most_rounds_under_way(world) == 1


def test_hand_overs_at_full_speed_are_not_counted_as_delivered():
    world, build = World(), AwsTargetClient.build_request
    world.put(3000)

    def of_unknown_outcome(*arguments):
        return replace(build(*arguments), outcome_unknown=True)

    with (
        mock.patch.object(AwsTargetClient, "build_request", of_unknown_outcome),
        mock.patch("redrive.aws.delivery.targets.base.ACCEPTED", Accepted(request_id="r-1")),
    ):
        counts = world.drain().counts
    assert (counts.delivered, counts.handed_over) == (0, 3000)


def test_only_long_polls_show_that_the_queue_has_nothing_new():
    receives = Receives()
    for _ in range(10):
        receives.note_replies(calls=12, new_messages=0, size=0)
    assert not receives.find_nothing_new
    assert receives.to_start(room=1000, recalled=0) == 1


def test_large_letters_are_received_one_call_to_a_thread():
    world = World()
    bodies = world.put(400, size=100_000)
    world.drain()
    assert delivered_once(world, bodies)
    assert not world.calls_made_together["ReceiveMessage"]


@pytest.mark.parametrize(
    "how",
    [
        {"code": "NO_PERMISSIONS"},
        {"rule": DISABLED_RULE},
        {"target": DLQ},
        {"poison": "InvalidMessageContents"},
        {"target": SIBLING},
    ],
    ids=str,
)
def test_parking_gets_past_the_in_flight_limit_whatever_fills_it(how):
    world = World(most_hidden=500)
    world.targets[SIBLING].failing = "InternalError"
    stuck, good = world.put(600, **how), world.put(100)
    run = world.drain(park=True)
    assert delivered_once(world, good)
    assert (sorted(world.parked), world.queue.messages) == (sorted(stuck), {})
    assert run.counts.failed_and_set_aside.total() == (0 if "code" in how else 600)


def test_empty_replies_at_the_in_flight_limit_are_not_taken_for_the_end():
    world = World(most_hidden=50)
    world.put(61, code="NO_PERMISSIONS")
    counts = world.drain().counts
    assert (counts.left.total(), counts.unseen, counts.is_complete) == (50, 11, False)


def test_messages_that_are_left_are_kept_hidden_ever_more_cheaply():
    world = World()
    world.put(1000, code="NO_PERMISSIONS")
    world.put()
    world.targets[QUEUE].failing = "InternalError"
    world.drain(give_up_after=1800)
    assert world.queue.receives == 1001
    assert world.calls_to_dlq["ChangeMessageVisibility"] < 100 * 8


@pytest.mark.parametrize(
    ("refuse", "says"),
    [
        (lambda world: world.denied.add("ChangeMessageVisibility"), "AccessDenied"),
        (
            lambda world: setattr(world, "refuses_extensions", True),
            "SQS would not keep a message hidden (InternalError)",
        ),
    ],
)
def test_it_stops_before_a_message_that_it_cannot_keep_hidden_is_visible(refuse, says):
    world = World()
    world.put(100)
    refuse(world)
    run = world.drain(rate=1)
    assert says in str(run.error)
    assert world.targets[QUEUE].calls[-1].at < run.began + 30


def test_an_extension_that_is_refused_now_and_then_is_tried_again():
    world = World(faults=Faults(refused_entry=0.05))
    bodies = world.put(100)
    assert world.drain(rate=1).error is None
    assert delivered_once(world, bodies)
    assert world.queue.receives == 100


@pytest.mark.parametrize("seed", range(5))
def test_peek_goes_on_past_empty_replies_while_the_counts_say_that_there_is_more(seed):
    world = World(seed, Faults(empty_reply=0.7))
    world.put(200)
    assert (len(world.peek(1000)), world.queue.hidden) == (200, 0)


def test_peek_does_not_wait_for_messages_that_are_counted_and_never_come():
    world = World(most_hidden=50)
    world.put(200)
    began = world.now
    assert len(world.peek(1000)) == 50
    assert world.now - began < 15


@pytest.mark.parametrize("seed", range(5))
def test_a_copy_sends_each_letter_once_and_ends_with_all_of_them_visible(seed):
    world = World(seed, Faults(empty_reply=0.1, duplicate_receive=0.2, refused_entry=0.02, longest_lag=60))
    world.put(30, poison="InternalError")
    good = world.put(200) + world.put(50, target=FIFO, group="a")
    run = world.drain(copy_id="c-1", rate=2, pending=Pending(max_letters=40))
    assert delivered_once(world, good)
    assert (run.counts.delivered, run.counts.unseen, run.error) == (250, 0, None)
    assert (len(world.queue.messages), world.calls_to_dlq["DeleteMessage"]) == (280, 0)
    assert world.queue.hidden < 30  # Those that SQS refused to make visible.


def test_a_copy_that_meets_the_limit_of_messages_in_flight_says_what_it_missed():
    world = World(most_hidden=100)
    world.put(150)
    run = world.drain(copy_id="c-1")
    assert (run.counts.delivered, run.counts.unseen, run.counts.is_complete) == (100, 50, False)


def test_a_redirect_gives_a_failing_head_all_its_attempts_before_the_next_letter_may_overtake_it():
    world = World()
    bodies = world.put(poison="InternalError", target=FIFO) + world.put(5, target=FIFO)
    world.machine.at(12, world.targets[FIFO].poison.clear)
    world.drain(to=FIFO, everything=True, group="orders")
    assert delivered_once(world, bodies)
    assert world.targets[FIFO].accepted[0] == bodies[0]
