from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from redrive.aws.errors import retry_after
from redrive.core.config.target import Retry
from redrive.core.delivery.pacing import backoff, base_wait

repeatable = settings(derandomize=True, deadline=None)
retries = st.builds(
    Retry,
    initial_backoff=st.floats(0.01, 10),
    max_backoff=st.floats(10, 3600),
    multiplier=st.floats(1, 10),
    jitter=st.floats(0, 0.9),
)


def as_grpc_specifies(retry, random):
    current = retry.initial_backoff
    yield current
    while True:
        current = min(current * retry.multiplier, retry.max_backoff)
        yield current + random.uniform(-retry.jitter * current, retry.jitter * current)


@repeatable
@given(retries, st.integers())
def test_it_is_grpcs_algorithm(retry, seed):
    ours, theirs = Random(seed), as_grpc_specifies(retry, Random(seed))
    for step in range(1, 40):
        assert backoff(retry, step, ours) == pytest.approx(next(theirs))


@repeatable
@given(retries, st.integers(1, 10**9), st.integers())
def test_a_wait_stays_within_the_jitter_of_the_cap_however_long_the_outage(retry, step, seed):
    wait = backoff(retry, step, Random(seed))
    assert retry.initial_backoff * (1 - retry.jitter) <= wait <= retry.max_backoff * (1 + retry.jitter)


def test_the_defaults_reach_the_cap_at_the_twelfth_wait_and_keep_their_jitter_there():
    assert sum(base_wait(Retry(), step) for step in range(1, 12)) == pytest.approx(291.5, abs=0.1)
    random = Random(1)
    capped = [backoff(Retry(), 12, random) for _ in range(1000)]
    assert (round(min(capped)), round(max(capped))) == (96, 144)


@pytest.mark.parametrize(
    ("value", "seconds"), [("30", 30), ("Fri, 15 Jan 2027 08:01:00 GMT", 60), ("soon", 0), ("-5", 0), ("", 0)]
)
def test_retry_after_gives_seconds_or_a_date(time_machine, value, seconds):
    time_machine.move_to(1_800_000_000, tick=False)
    assert retry_after({"Retry-After": value}) == seconds
