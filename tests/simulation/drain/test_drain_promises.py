import re
from collections import Counter

import pytest

from redrive.core.letters.enums import State
from redrive.flows.delivery.plan import Planner
from redrive.flows.drain.in_flight import InFlightMessages, QueueTime
from redrive.flows.drain.received_letters import ReceivedLetters
from redrive.flows.drain.run import Drain
from redrive.flows.drain.target_sender import TargetSender
from tests.simulation.drain.chaos import play
from tests.simulation.drain.dlq import Faults
from tests.simulation.drain.world import World

SEEDS = range(200)


@pytest.mark.slow
def test_the_promises_hold_through_every_kind_of_fault():
    injected = sum(map(play, SEEDS), Counter())
    others = {"death", "outage", "in-flight limit", "came back", "parked"}
    others |= {
        "ReceiveMessage",
        "SendMessageBatch",
        "DeleteMessageBatch",
    }  # Calls made together.
    assert injected.keys() == vars(Faults()).keys() - {"longest_lag"} | others
    assert min(injected.values()) > 10


def test_a_seed_replays():
    assert [play(seed) for seed in range(3)] == [play(seed) for seed in range(3)]


def delete_all(record):
    return lambda self, letters: record(self, [each._replace(state=State.DELIVERED) for each in letters])


def overlook_the_dlq(build):
    return lambda self, letter, parsed: build(self, letter._replace(queue=""), parsed)


def fail_since_the_epoch(note):
    return lambda self, source: (note(self, source), setattr(self, "_failing_since", 1))


def never_ahead(from_reply):
    return lambda date, now: QueueTime(max(0, date - now), max(date + 1, now))


def do_nothing(_):
    return lambda *arguments, **keywords: None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("owner", "name", "change", "failure"),
    [
        (Drain, "record", delete_all, "a letter was lost"),
        (Planner, "_build_request", overlook_the_dlq, "into the queue that it drains"),
        (QueueTime, "from_reply", never_ahead, "repeated, with no fault"),
        (TargetSender, "_note_failure", fail_since_the_epoch, "failed for longer than it did"),
        (ReceivedLetters, "defer_stuck", do_nothing, "a good letter was not delivered"),
        (Drain, "_queue_is_empty", lambda _: lambda self: True, "it says that it is done"),
    ],
)
def test_it_fails_with_a_mend_removed(monkeypatch, owner, name, change, failure):
    monkeypatch.setattr(owner, name, change(getattr(owner, name)))
    for seed in range(2000):  # Some are missed in only one seed of a hundred.
        try:
            play(seed)
        except AssertionError as found:
            if re.search(failure, str(found)):
                return
    pytest.fail(f"no seed failed with {failure!r}")


def test_it_fails_if_a_refused_extension_is_ignored(monkeypatch):
    monkeypatch.setattr(InFlightMessages, "_extension_failed", lambda *_: None)
    world = World()
    world.put(100)
    world.refuses_extensions = True
    with pytest.raises(AssertionError, match="no longer hidden"):
        world.drain(rate=0.2)
