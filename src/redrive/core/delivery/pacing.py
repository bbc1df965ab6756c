"""How fast a lane may send: backoff, breaker and ramp.

Letters go in rounds. A round in which nothing succeeds opens the breaker, and then one canary goes
per backoff step, so the calls that a sick target gets do not depend on the size of its backlog.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple

from redrive.core.config.target import Retry
from redrive.core.letters.enums import Cause
from redrive.core.letters.failure import Failure

MAX_ROUND = 500

_WIDENING = 32  # The most that a round grows by, so that the one that meets a limit is still small.
_RESTART_RATE = 8.0  # Letters a second after an outage. It doubles each second.
_SLOWEST_RATE = 0.2
_TICK = 0.2  # Seconds' worth in a round once a target has pushed back, since its burst may be small.
_CUT = 0.9  # Of what a throttling target did accept.
_FIRST_GAIN = 0.02  # Growth a second after a cut: slow near the known limit, then ever faster.
_GAIN_GROWTH = 1.3
_BAD_LUCK = 4  # So many more failures than successes can be chance, in a small round.
_REJECTIONS_TOLERATED = 100
_IDLE = 600.0
_LONGEST_RETRY_AFTER = 3600.0


def base_wait(retry: Retry, step: int) -> float:
    return min(retry.initial_backoff * retry.multiplier ** min(step - 1, 300), retry.max_backoff)


def backoff(retry: Retry, step: int, random: Random) -> float:
    """The wait after this many failures. Jitter comes after the cap, or the cap would erase it."""
    spread = 0 if step == 1 else retry.jitter * random.uniform(-1, 1)
    return base_wait(retry, step) * (1 + spread)


def waits(retry: Retry) -> list[float]:
    """The waits, before jitter, between the attempts of a letter that fails while others succeed."""
    steps = range(1 - retry.immediate_retries, retry.max_attempts - retry.immediate_retries)
    return [base_wait(retry, step) if step > 0 else 0 for step in steps]


def worst_case(retry: Retry) -> float:
    first, *later = [wait for wait in waits(retry) if wait] or [0]
    return retry.max_attempts * retry.attempt_timeout + first + sum(later) * (1 + retry.jitter)


class RecentRound(NamedTuple):
    """A round that ended within the last second."""

    ended_at: float
    sent: int
    accepted: int


@dataclass
class PacerState:
    """What a Pacer knows of a target's health. It is stored, so it outlives the invocation that learnt it."""

    rate: float = math.inf  # Letters a second. Infinite until the target pushes back.
    gain: float = 1.0  # The share by which the rate grows in a second.
    backoff_step: int = 0  # The breaker is open while it is above zero.
    immediate_retries_used: int = 0  # Since the last success.
    rejections: int = 0  # Since the last success.
    next_at: float = 0  # No round starts before this.
    failing_since: float = 0
    succeeded_at: float = 0
    recent: list[RecentRound] = field(default_factory=list)
    unknown_fields: dict[str, Any] = field(default_factory=dict, repr=False)  # Stored by a later release.


class RoundResults(NamedTuple):
    """What came of a round."""

    accepted: int = 0
    failures: Sequence[Failure] = ()  # Those that may be the target's fault.
    rejected: int = 0  # Letters that the target answered, and that will not be tried again.
    poison: int = 0  # Letters that failed once more, while others got through.


class Pacer:
    """The rate limiter and circuit breaker of one target: when the next round may go, and its size."""

    def __init__(
        self, pace: PacerState, retry: Retry, ceiling: float, random: Random, *, proven: bool = False
    ) -> None:
        """`proven`: another pacer has only just seen this target take letters at full speed."""
        self.pace, self.ceiling = pace, ceiling
        self.lanes = 1  # That are sending to this target now, and so share its rate.
        self._retry, self._random = retry, random
        # However well things went last time, begin with a canary.
        self._window = 2 * _WIDENING if proven else 1

    @property
    def limit(self) -> float:
        """This lane's share of the configured rate."""
        return self.ceiling / self.lanes

    @property
    def breaker_open(self) -> bool:
        return self.pace.backoff_step > 0

    @property
    def is_limited(self) -> bool:
        return self.breaker_open or min(self.ceiling, self.pace.rate) < math.inf

    @property
    def round_size(self) -> int:
        """How many letters the next round may hold."""
        return max(1, int(min(self._window, self.limit, self.pace.rate * _TICK)))

    @property
    def ready_at(self) -> float:
        # Spacing alone would let a big round follow a small one within the same second.
        room_this_second = max(1, self.limit) - self.round_size
        for recent in reversed(self.pace.recent):
            room_this_second -= recent.sent
            if room_this_second < 0:
                return max(self.pace.next_at, recent.ended_at + 1)
        return self.pace.next_at

    def observe(self, results: RoundResults, started: float, now: float) -> None:
        pace, (accepted, failures, rejected, poison) = self.pace, results
        if not (sent := accepted + len(failures) + rejected + poison):
            return
        self._remember(RecentRound(now, sent, accepted), started)
        pace.rejections = 0 if accepted else pace.rejections + rejected
        throttled = any(failure.cause is Cause.THROTTLED for failure in failures)
        # An overloaded target often says 500 where it means 429.
        overloaded = throttled or len(failures) > accepted + _BAD_LUCK
        # A rejection shows that the target is up. One that rejects everything is sick all the same.
        is_up = accepted or (rejected and not failures and pace.rejections < _REJECTIONS_TOLERATED)

        if is_up:
            pace.backoff_step, pace.immediate_retries_used = 0, 0
        if accepted:
            pace.succeeded_at = now
            if overloaded:
                self._slow_down(started, now)
            else:
                self._speed_up(accepted)
        pace.next_at = started + sent / min(pace.rate, self.limit)
        if not is_up and (failures or rejected):
            self._back_off(started, now, may_retry_at_once=not throttled)
        is_failing = overloaded or (failures and not accepted)
        pace.failing_since = (pace.failing_since or started) if is_failing else 0
        if retry_after := max((failure.retry_after for failure in failures), default=0):
            pace.next_at = max(pace.next_at, now + min(retry_after, _LONGEST_RETRY_AFTER))

    def trip(self, now: float) -> None:
        """Count a failure that was not a target's answer, such as a lease that ran out."""
        self._back_off(now, now, may_retry_at_once=False)

    def _remember(self, latest: RecentRound, started: float) -> None:
        pace = self.pace
        if pace.recent and started - pace.recent[-1].ended_at > _IDLE + 2 * self._retry.max_backoff:
            pace.failing_since = 0  # Nobody has looked for so long that it may have been well in between.
        pace.recent = [*(each for each in pace.recent if each.ended_at > latest.ended_at - 1), latest]

    def _speed_up(self, accepted: int) -> None:
        pace = self.pace
        self._window = min(MAX_ROUND, self._window + min(accepted, _WIDENING))
        if pace.rate < min(self.limit, 1e6):
            seconds = accepted / pace.rate
            pace.rate *= (1 + pace.gain) ** seconds
            pace.gain = min(1.0, pace.gain * _GAIN_GROWTH**seconds)
        else:
            pace.rate = math.inf

    def _slow_down(self, started: float, now: float) -> None:
        pace = self.pace
        achieved = sum(each.accepted for each in pace.recent) / max(1, now - started)
        pace.rate = max(_SLOWEST_RATE, _CUT * min(pace.rate, achieved))
        pace.gain = _FIRST_GAIN

    def _back_off(self, started: float, now: float, *, may_retry_at_once: bool) -> None:
        pace = self.pace
        self._window = 1
        has_immediate_retry = pace.immediate_retries_used < self._retry.immediate_retries
        if may_retry_at_once and has_immediate_retry and not self.breaker_open:
            pace.immediate_retries_used += 1
            return
        pace.backoff_step += 1
        pace.next_at = max(pace.next_at, started + backoff(self._retry, pace.backoff_step, self._random))
        if pace.backoff_step > 1 or not any(each.accepted for each in pace.recent):
            pace.rate, pace.gain = _RESTART_RATE, 1.0
        elif not may_retry_at_once:
            self._slow_down(started, now)
