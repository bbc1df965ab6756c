"""Dispatch minds an adopted queue's mode, whatever it was when a letter arrived."""

import pytest

from tests.support.messages import QUEUE, dead_letter


@pytest.mark.parametrize(("mode", "state"), [("manual", "parked"), ("auto", "delivered")])
def test_a_waiting_letter_is_sent_only_if_its_queue_is_still_automatic(account, mode, state):
    letter = dead_letter()
    account.redrive("pause", "--yes")
    account.triage(letter)
    assert account.totals() == {"waiting": 1}

    account.configure(f'[[queue]]\narn = "{letter.queue}"\nmode = "{mode}"')
    account.redrive("resume", "--yes")
    account.wait(6)

    assert account.totals() == {state: 1}
    assert account.bodies(QUEUE) == ([letter.body] if mode == "auto" else [])
