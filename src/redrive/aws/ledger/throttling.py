"""What the ledger does when DynamoDB throttles: it waits, and writes fewer letters at a time."""

import math
import threading
from collections.abc import Callable, Iterator
from functools import partial
from random import Random, getrandbits
from typing import Any, NamedTuple, TypeVar

from botocore.exceptions import ClientError

from redrive.aws.errors import code_of
from redrive.core.deployment.limits import THROTTLED_CALL_TIME
from redrive.flows.ports import Clock, LedgerBusy

T = TypeVar("T")

# For a table or a partition, for its provisioned capacity, and for the account's quota.
THROTTLING_CODES = ("ThrottlingException", "ProvisionedThroughputExceededException", "RequestLimitExceeded")

_LONGEST_DELAY = 2.0
_NEW_TABLE_RATE = 1000.0  # Letters a second: 4,000 units, and four to store a letter of 1 KB.
_TICK = 0.1  # Seconds' worth of letters that go together. A cancelled transaction may still use its units.
_MOST_GROWTH = 1.15  # For one success, so that hundreds of slow writers do not all leap at once.
_FORGET_AFTER = 30.0  # An on-demand table grows.


def is_throttling(error: Exception) -> bool:
    return isinstance(error, ClientError) and code_of(error) in THROTTLING_CODES


def retry_delay(failures: int, random: Random) -> float:
    return random.uniform(0, min(_LONGEST_DELAY, 0.02 * 2 ** min(failures, 10)))


def retry_delays() -> Iterator[float]:
    """The waits before each try of a call that AWS may refuse in part: some ten seconds in all."""
    yield 0
    random = Random(getrandbits(32))  # So that it follows `random.seed`, and a simulation can be replayed.
    yield from (retry_delay(failures, random) for failures in range(15))


def tries(clock: Clock, random: Random) -> Iterator[None]:
    """Waits longer before each further try of a throttled call. Raises LedgerBusy when its time is up."""
    until, failures = clock.now() + THROTTLED_CALL_TIME, 0
    while True:
        yield
        delay, failures = retry_delay(failures, random), failures + 1
        if clock.now() + delay > until:
            raise LedgerBusy
        clock.sleep(delay)


def call_until_unthrottled(call: Callable[[], T], clock: Clock, random: Random) -> T:
    waits = tries(clock, random)
    while True:
        next(waits)
        try:
            return call()
        except ClientError as error:
            # A write to one item is refused while a transaction has that item, and no SDK tries it again.
            if not (is_throttling(error) or code_of(error) == "TransactionConflictException"):
                raise


class RetryingClient:
    """A DynamoDB client that goes on with a throttled or conflicting call, after botocore's few attempts."""

    def __init__(self, client: Any, clock: Clock, random: Random) -> None:
        self._client, self._clock, self._random = client, clock, random

    def __getattr__(self, operation: str) -> Callable[..., Any]:
        method = getattr(self._client, operation)
        return lambda **request: call_until_unthrottled(partial(method, **request), self._clock, self._random)


class Share(NamedTuple):
    """How hard a writer competes for a table. Its share settles at about `gain / (1 - cut)`."""

    cut: float  # What is left of its rate after it has been throttled.
    gain: float  # Letters a second that are added for each second of success.


PRIORITY, YIELDING = Share(cut=0.8, gain=60), Share(cut=0.5, gain=15)


class WriteRate:
    """The letters a second that one process writes. There is no limit until DynamoDB throttles it."""

    def __init__(self, random: Random) -> None:
        self._random, self._lock = random, threading.Lock()  # Triage stores several lanes at once.
        self._rate, self._next_at, self._throttled_at = math.inf, 0.0, -math.inf

    def reserve(self, wanted: int, now: float) -> tuple[int, float]:
        """How many of these letters may go together, and when."""
        with self._lock:
            if now > self._throttled_at + _FORGET_AFTER:
                self._rate = math.inf
            count, start_at = int(min(wanted, max(1, self._rate * _TICK))), max(now, self._next_at)
            self._next_at = start_at + count / self._rate
            return count, start_at

    def speed_up(self, written: int, share: Share) -> None:
        with self._lock:
            self._rate = min(self._rate * _MOST_GROWTH, self._rate + share.gain * written / self._rate)

    def slow_down(self, now: float, share: Share) -> None:
        with self._lock:
            self._rate = max(1 / _LONGEST_DELAY, share.cut * min(self._rate, _NEW_TABLE_RATE))
            pause = self._random.uniform(0.5, 1) * max(2 * _TICK, 1 / self._rate)
            self._next_at, self._throttled_at = now + pause, now
