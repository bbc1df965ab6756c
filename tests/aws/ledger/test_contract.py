"""What the flows rely on, of the ledger on DynamoDB and of the simulation's alike."""

import json
import os

import pytest

from redrive.core.delivery.lane import Lane
from redrive.core.delivery.pacing import PacerState
from redrive.core.incidents.incident import totals
from redrive.core.jobs.controls import Pause
from redrive.core.letters.change import Change, DedupeRecord
from redrive.core.letters.enums import Cause, State
from redrive.core.letters.failure import Failure
from tests.simulation.memory import MemoryLedger
from tests.support.messages import SIBLING, dead_letter, event, letter_of

NOW = 1_800_000_000


@pytest.fixture(params=["dynamodb", "memory"])
def ledger(request):
    return request.getfixturevalue("account").ledger if request.param == "dynamodb" else MemoryLedger()


def new(age=0, **how):
    return letter_of(dead_letter(**{"body": event(at=NOW - age), **how}), now=NOW)


def add(ledger, *letters):
    return [change.after for change in ledger.commit([Change(None, each) for each in letters])]


def delivery(letter, marks=()):
    return Change(letter, letter.moved(State.DELIVERED, "delivered", NOW + 1), marks)


def books(ledger, lane=""):
    return {str(name): n for name, n in totals(ledger.incidents(lane)).items() if n}


@pytest.mark.parametrize(
    "body",
    ["", "two\nlines \U0001f600 \ud800", json.dumps(os.urandom(500_000).hex())],
    ids=["empty", "odd", "large"],
)
def test_a_letter_comes_back_whole(ledger, body):
    letter = new(body=body)
    (stored,) = add(ledger, letter)
    assert ledger.get(["f" * 32, letter.id]) == [stored]
    assert stored._replace(location="") == letter
    assert ledger.find(letter.id[:5]) == [letter.id]


def test_a_letter_is_created_once(ledger):
    first, second = new(), new()
    add(ledger, first)
    ledger.commit([delivery(first)])
    assert add(ledger, first, second) == [second]
    assert ledger.get([first.id])[0].state is State.DELIVERED
    assert books(ledger) == {"received": 2, "waiting": 1, "delivered": 1}


def test_a_change_to_a_stale_letter_is_dropped_with_its_counts_and_marks(ledger):
    stale, fresh = add(ledger, new(), new())
    ledger.commit([Change(stale, stale.moved(State.PARKED, "parked", NOW))])
    assert ledger.commit([delivery(stale, ("a",)), delivery(fresh, ("b",))]) == [delivery(fresh, ("b",))]
    assert ledger.dedupe_records(["a", "b", "b"]) == {"b": DedupeRecord(fresh.id, NOW)}
    assert books(ledger) == {"received": 2, "parked": 1, "delivered": 1}


def test_more_letters_than_one_transaction_holds_are_listed_in_order(ledger):
    letters = add(ledger, *(new(age) for age in range(150)))
    entries, incident = [letter.entry for letter in reversed(letters)], letters[0].incident
    assert list(ledger.entries(incident, State.WAITING)) == entries
    assert list(ledger.entries(incident, State.WAITING, after=entries[99])) == entries[100:]
    assert list(ledger.entries(incident, State.WAITING, newest_first=True)) == entries[::-1]
    assert ledger.get([letter.id for letter in letters]) == letters
    assert len(ledger.commit([delivery(letter, (letter.id,)) for letter in letters[:60]])) == 60
    assert list(ledger.entries(incident, State.WAITING)) == entries[:90]
    every = [(incident, each.state, each.entry) for each in ledger.get([letter.id for letter in letters])]
    assert sorted(ledger.all_entries()) == sorted(every)
    assert books(ledger) == {"received": 150, "waiting": 90, "delivered": 60}


def test_a_letter_that_fails_anew_moves_to_another_incident(ledger):
    letter, _, other = add(ledger, new(), new(), new(target=SIBLING))
    held = letter.refused(State.HELD, Failure(Cause.DENIED, "AccessDenied", text="No."), "denied", NOW + 5)
    ledger.commit([Change(letter, held)])
    assert ledger.get([letter.id]) == [held]
    found = {each.id: (each.received, each.state, each.first_at) for each in ledger.incidents(letter.lane)}
    assert found == {letter.incident: (1, State.WAITING, NOW), held.incident: (1, State.HELD, NOW + 5)}
    assert books(ledger, other.lane) == {"received": 1, "waiting": 1}


@pytest.mark.parametrize("size", [10, 50_000])
def test_an_erased_letter_has_no_content(ledger, size):
    (letter,) = add(ledger, new(body=json.dumps(os.urandom(size).hex())))
    ledger.commit([Change(letter, letter.moved(State.DISCARDED, "erased", NOW, content=None, erased=True))])
    assert ledger.get([letter.id])[0].content is None


def test_of_two_writers_of_a_record_one_wins(ledger):
    assert ledger.write(Lane("ab", pace=PacerState(backoff_step=3)))
    assert not ledger.write(Lane("ab"))
    (one,), (other,) = ledger.read(Lane, "a"), ledger.read(Lane, "ab")
    assert (one.pace, ledger.write(one), ledger.write(other), ledger.write(one)) == (
        PacerState(backoff_step=3),
        True,
        False,
        True,
    )
    assert ledger.read(Lane, "b") == ledger.read(Pause) == []
    ledger.delete(one)
    assert ledger.read(Lane) == []


def test_attachments_go_by_the_folder(ledger):
    mine, other = (ledger.location_for("", key) for key in ("orders/a/0", "orders/ab/0"))
    for location, data in [(mine, b"old"), (mine, b"new"), (other, b"other")]:
        ledger.attach(location, data)
    assert ledger.attachment(mine) == b"new"
    ledger.purge([ledger.location_for("", "orders/a/")])
    assert (ledger.attachment(mine), ledger.attachment(other)) == (None, b"other")


@pytest.mark.parametrize("count", [3, 130])
def test_each_of_many_records_is_written_unless_it_has_changed(ledger, count):
    records = [Lane(f"lane-{n:03}", note="first") for n in range(count)]
    assert ledger.write(Lane("lane-001", note="someone else's"))
    assert ledger.write_each(records) == [n != 1 for n in range(count)]
    assert [each.note for each in ledger.read(Lane)] == [
        "someone else's" if n == 1 else "first" for n in range(count)
    ]
    assert [each.revision for each in records] == [int(n != 1) for n in range(count)]
