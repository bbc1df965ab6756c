"""One seed's story: a queue is drained while everything fails, and then again until that is over.

python -m tests.simulation.drain.chaos 0 2000     runs two thousand seeds
python -m tests.simulation.drain.chaos 4711       replays one

The world itself checks, at every call, that nothing is lost and that a duplicate has a fault to excuse it.
"""

import sys
from collections import Counter, defaultdict
from random import Random
from unittest import mock

from redrive.flows.drain import overlapping_rounds
from redrive.flows.drain.pending import Pending
from redrive.flows.drain.run import ARRIVED_LATER
from tests.simulation.drain.dlq import Faults
from tests.simulation.drain.world import DISABLED_RULE, World, group_of
from tests.support.messages import DLQ, FIFO, QUEUE, SIBLING

_WORST = Faults(0.3, 0.05, 0.05, 0.03, 60)
# These two are scaled down, as the in-flight limit is.
_PENDING = Pending(max_letters=80)
_FEWEST_IN_AN_OVERLAPPING_ROUND = 3


def play(seed):
    """Returns how often each fault was injected."""
    try:
        with mock.patch.object(overlapping_rounds, "_FEWEST_LETTERS", _FEWEST_IN_AN_OVERLAPPING_ROUND):
            return _play(seed)
    except Exception as error:
        error.add_note(f"Replay it with: python -m tests.simulation.drain.chaos {seed}")
        raise


def _play(seed):
    random = Random(seed)
    # Each seed turns some faults off, since a rare bug can hide behind a common fault.
    faults = Faults(*(random.choice([0, 0, random.random(), 1]) * worst for worst in vars(_WORST).values()))
    park = random.random() < 0.4
    world = World(seed, faults, clock_ahead=random.choice([0, 0.4, random.uniform(-290, 290)]))
    good, never_sent = _fill(world)
    if random.random() < 0.3:
        world.queue.most_hidden = len(world.letters) - len(never_sent) // 2 + 10 if park else 100
    world.machine.pass_time(61)
    world.targets[QUEUE].capacity = random.choice([float("inf")] * 3 + [20])
    options = {"park": park, "pending": _PENDING}

    if random.random() < 0.5:
        run = world.drain(
            give_up_after=random.choice([20, 100]), meanwhile=lambda run: _trouble(world, run), **options
        )
        check_report(world, run)
        world.denied, world.refuses_extensions = set(), False
        for target in world.targets.values():
            target.failing = ""
        if world.queue.injected["came back"]:
            return world.queue.injected  # To the next run, those are new letters.
        world.machine.pass_time(1000)
        world.queue.first_received_at.clear()

    waiting = [body for body in good if world.letters[body].id in world.queue.messages]
    run = world.drain(**options)
    check_report(world, run)
    if not run.error:
        _check_good_letters(world, run, waiting, park)
    return world.queue.injected + world.calls_made_together + Counter(parked=run.parked)


def _fill(world):
    """Runs of each kind. Returns the letters that a target would accept, and those that may not be sent."""
    random, good, never_sent = world.random, [], []
    for _ in range(random.randint(1, 5)):
        count, kind = random.choice([1, 10, 60, 150]), random.random()
        if kind < 0.25:
            how = random.choice([{"code": "NO_PERMISSIONS"}, {"rule": DISABLED_RULE}, {"target": DLQ}])
            never_sent += world.put(count, **how)
            continue
        target, share = random.choice([QUEUE, QUEUE, SIBLING, FIFO]), random.choice([0, 0, 0.02, 0.4, 1])
        error, groups = (
            random.choice(["InternalError", "InternalError", "InvalidMessageContents"]),
            random.choice([1, 9]),
        )
        for _ in range(count):
            is_poison = random.random() < (min(share, 0.02) if target == FIFO else share)
            bodies = world.put(
                target=target, group=f"g{random.randrange(groups)}", poison=is_poison and error
            )
            good += [] if is_poison else bodies
    if random.random() < 0.2:
        world.comes_back = set(random.sample(good, min(3, len(good))))
    return good, never_sent


def _trouble(world, run):
    random = world.random
    target = world.targets[random.choice([QUEUE, FIFO])]

    def outage():
        target.failing = random.choice(["InternalError", "RequestThrottled", "AccessDenied"])
        world.queue.injected["outage"] += 1
        world.machine.at(
            random.uniform(1, 150), lambda: run.process.has_ended or setattr(target, "failing", "")
        )

    troubles = [
        outage,
        outage,
        lambda: world.kill(run),
        lambda: run.stop and run.stop.set(),
        lambda: world.denied.add(random.choice(["ChangeMessageVisibility", "DeleteMessage"])),
        lambda: setattr(world, "refuses_extensions", True),
    ]
    for trouble in random.sample(troubles, random.randint(1, 2)):
        world.machine.at(random.uniform(0.1, 3), lambda trouble=trouble: run.process.has_ended or trouble())


def check_report(world, run):
    """Promise 9."""
    if run.process.status:
        return
    counts = run.counts
    assert run.most_pending < _PENDING.max_letters * 2, "its memory is not bounded"
    assert counts.set_aside == run.parked, "it miscounts what it parked"
    assert counts.delivered == run.answered, "it miscounts what it delivered"
    late = sum(count for (_, reason), count in counts.left.items() if reason == ARRIVED_LATER)
    assert late <= world.queue.injected["came back"], "it calls an earlier letter late"
    for target, reason in counts.failed + counts.failed_and_set_aside:
        calls = [call for call in world.targets[target].calls if call.at > run.began]
        if "the target failed for" in reason:
            # A reply that was lost looks like a failure.
            accepted = [call.at for call in calls if not call.error and not world.excused[call.body]]
            failed_for = calls[-1].at - max(accepted, default=calls[0].at)
            assert failed_for > run.give_up_after - 1, "it says that a target failed for longer than it did"
        if "others were accepted" in reason:
            assert any(not call.error for call in calls), "it says that a target accepted others"


def _check_good_letters(world, run, good, park):
    """Promise 8, and the order of FIFO groups."""
    queue, counts = world.queue, run.counts
    if counts.is_complete and not run.undeleted:
        assert all(world.accepted[body] for body in good), "it says that it is done, and is not"
    if queue.injected["in-flight limit"] and (counts.unseen or not park) and queue.most_hidden == 100:
        return
    for body in good:
        letter = world.letters[body]
        assert letter.id in queue.first_received_at, "a good letter was never received"
        target = world.targets[letter.get("TARGET_ARN")]
        if not (world.accepted[body] or _failed_by_chance(target, body)):
            assert _passes_for_an_outage(world, target, good), "a good letter was not delivered"
    if not (queue.injected["lost_reply"] or queue.injected["in-flight limit"]):
        _check_order(world, run)


def _failed_by_chance(target, body):
    return any(call.body == body and call.error == "InternalError" for call in target.calls)


def _passes_for_an_outage(world, target, good):
    """Ten minutes' canaries can miss a few good letters among much poison."""
    undelivered = [body for body in good if not world.accepted[body]]
    good_left = sum(world.letters[body].get("TARGET_ARN") == target.arn for body in undelivered)
    return len(target.poison) > 0.6 * (len(target.poison) + good_left)


def _check_order(world, run):
    """A standard queue keeps no order, so this goes by when each letter was received."""
    accepted = defaultdict(list)
    for call in world.targets[FIFO].calls:
        if call.at > run.began and not call.error:
            group, number = group_of(call.body), int(world.letters[call.body].id.rpartition("-")[2])
            received_at = world.queue.first_received_at[world.letters[call.body].id]
            earlier = accepted[group]
            assert not any(n > number and at > received_at + 0.1 for n, at in earlier), (
                "a letter was overtaken"
            )
            earlier.append((number, received_at))


if __name__ == "__main__":
    first, *last = map(int, sys.argv[1:])
    seeds = range(first, last[0] if last else first + 1)
    injected = sum(map(play, seeds), Counter())
    print(f"{len(seeds):,} seeds kept every promise, through", dict(injected.most_common()))
