"""Kill dispatch at each of its AWS calls in turn, in a resend, a copy and a job with rewrites."""

import itertools
from collections import Counter
from contextlib import suppress
from functools import partial

import pytest

from redrive.flows.jobs import rewrites
from tests.support.account import Killed, killed
from tests.support.messages import QUEUE, SIBLING, dead_letter, denial

BODIES = ['"EURO 1"', '"EURO 2"', '"EURO 3"']
MENDED = [each.replace("EURO", "EUR") for each in BODIES]
THROUGH = "--through", "sed s/EURO/EUR/"


def start(account, options):
    is_resend = "--again" in options
    failure = () if is_resend else ("NO_PERMISSIONS", denial())
    account.triage(*(dead_letter(*failure, body=body) for body in BODIES))
    (incident,) = account.ledger.incidents()
    if is_resend:
        account.dispatch(incident.lane)
        account.take(QUEUE)
    (job,) = account.records("retry", *options, "--yes", "--no-wait")
    return job["id"], incident.lane


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "queue", "expected", "outcome", "state"),
    [
        (("--again", "--all"), QUEUE, BODIES, "delivered", "delivered"),
        (("--copy", "--to", SIBLING), SIBLING, BODIES, "copied", "held"),
        (THROUGH, QUEUE, MENDED, "delivered", "delivered"),
    ],
    ids=["resend", "copy", "rewrites"],
)
def test_the_right_bytes_arrive_and_are_counted_once(
    account, monkeypatch, options, queue, expected, outcome, state
):
    monkeypatch.setattr(rewrites, "_PAGE_LETTERS", 2)
    reads = (
        "Query",
        "GetItem",
        "BatchGetItem",
        "DescribeRule",
        "ListTargetsByRule",
        "AssumeRole",
        "GetParameter",
    )
    for at in itertools.count():
        job, lane = start(account, options)
        if not killed(account, partial(account.dispatch, lane), at, after_effect=True, sparing=reads):
            break
        account.clock.shift(120)
        account.dispatch(lane)
        arrived = Counter(account.bodies(queue))
        assert (sorted(arrived), max(arrived.values()) <= 2) == (expected, True)
        assert account.records("show", job)[0]["outcomes"] == {outcome: 3}
        assert account.totals() == {state: 3}
        warned = [each for each in account.letters() if "may have been" in str(each.history)]
        assert len(warned) >= arrived.total() - 3
        account.wipe()
    assert at > 5


@pytest.mark.parametrize(
    ("options", "queue", "state"),
    [
        (("--again", "--all"), QUEUE, "delivered"),
        (("--copy", "--to", SIBLING), SIBLING, "held"),
        (THROUGH, QUEUE, "parked"),
    ],
    ids=["resend", "copy", "rewrites"],
)
def test_a_job_whose_sends_always_kill_dispatch_ends(account, options, queue, state):
    account.configure("retry = {max_attempts = 3}")
    job, lane = start(account, options)

    def die_after_a_send(operation, request, call):
        reply = call()
        if operation == "SendMessageBatch":
            raise Killed
        return reply

    account.intercept = die_after_a_send
    for _ in range(12):
        with suppress(Killed):
            account.dispatch(lane)
        account.clock.shift(1000)
    (report,) = account.records("show", job)
    assert (report["failed"], report["status"] != "running") == (3, True)
    assert max(Counter(account.bodies(queue)).values()) <= 3
    assert account.totals() == {state: 3}
