"""Kill a function at each of its AWS calls in turn, before the call takes effect and after."""

import itertools
import json
import os
from collections import Counter
from functools import partial

import pytest

from tests.support.account import killed
from tests.support.messages import QUEUE, dead_letter


def batch():
    return [dead_letter(), dead_letter(body=json.dumps(os.urandom(8000).hex())), dead_letter()]


@pytest.mark.parametrize("after_effect", [False, True])
def test_triage_killed_at_any_call_stores_each_letter_once(account, after_effect):
    victims = []
    for at in itertools.count():
        messages = batch()
        if not (victim := killed(account, lambda: account.triage(*messages), at, after_effect)):  # noqa: B023
            break
        victims.append(victim)
        assert account.triage(*messages) == []
        account.sweep()
        assert sorted(account.bodies(QUEUE)) == sorted(each.body for each in messages)
        assert account.totals() == {"delivered": 3}
        account.wipe()
    assert victims == ["Query", "PutObject", "TransactWriteItems", "Query", "Invoke"]


@pytest.mark.parametrize("after_effect", [False, True])
def test_dispatch_killed_at_any_call_loses_nothing_and_repeats_at_most_a_round(account, after_effect):
    victims, duplicated = set(), 0
    for at in itertools.count():
        account.clock.shift(600)  # So that every run assumes the role anew.
        account.triage(*(messages := batch()))
        # Not through the sweep, whose calls vary with the hour, and would shift the numbers of the others.
        (incident,) = account.ledger.incidents()
        if not (victim := killed(account, partial(account.dispatch, incident.lane), at, after_effect)):
            break
        victims.add(victim)
        account.wait(2)
        arrived = Counter(account.bodies(QUEUE))
        assert arrived.keys() == {each.body for each in messages}
        assert account.totals() == {"delivered": 3}
        twice = {body for body, times in arrived.items() if times > 1}
        warned = {x.content.message.body for x in account.letters() if "may have been" in str(x.history)}
        assert twice <= warned
        assert len(warned) <= 2
        assert max(arrived.values()) <= 2
        duplicated += bool(twice)
        account.wipe()
    assert victims >= {
        "PutItem",
        "BatchGetItem",
        "GetObject",
        "AssumeRole",
        "SendMessageBatch",
        "TransactWriteItems",
    }
    assert duplicated == 2  # Once for each round: between its send and its record there is one gap.
