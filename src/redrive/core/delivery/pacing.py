"""How fast a lane may send: backoff, breaker and ramp.

Letters go in rounds. More failures in a row than poison explains open the breaker, and then one canary
goes per backoff step, so the calls that a sick target gets do not depend on the size of its backlog.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple

from redrive.core.config.target import Retry
from redrive.core.delivery.poison import FailurePattern
from redrive.core.letters.enums import Cause
from redrive.core.letters.failure import Failure

MAX_ROUND = 500

_AFTER_CANARY = 10  # One batch. Each round costs five calls to the ledger, whatever its size.
_WIDENING = 32  # The most that a round grows by, so that the one that meets a limit is still small.
_RESTART_RATE = 8.0  # Letters a second after an outage. It doubles each second.
_SLOWEST_RATE = 0.2
_TICK = 0.2  # Seconds' worth in a round once a target has pushed back, since its burst may be small.
_CUT = 0.9  # Of what a throttling target did accept.
_FIRST_GAIN = 0.02  # Growth a second after a cut: slow near the known limit, then ever faster.
_GAIN_GROWTH = 1.3
_BAD_LUCK = 4  # So many more failures than successes can be chance, in a small round.
_REJECTIONS_TOLERATED = 100
_REFUSALS, _REFUSALS_AMONG_POISON = 5, 30  # In a row, before the target is taken to refuse every letter.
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
    refusals: int = 0  # Rounds since the last success in which the target refused a letter.
    pattern: FailurePattern = field(default_factory=FailurePattern)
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
    first_tries_failed: int = 0  # Of `failures` and `rejected`, throttles aside.
    repeats_accepted: int = 0  # Of `accepted`: those that had failed while others got through.
    refused: int = 0  # Of `rejected`: those whose cause is denied or missing.

    @property
    def sent(self) -> int:
        return self.accepted + len(self.failures) + self.rejected + self.poison


class Pacer:
    """The rate limiter and circuit breaker of one target: when the next round may go, and its size."""

    def __init__(
        self, pace: PacerState, retry: Retry, ceiling: float, random: Random, *, proven: bool = False
    ) -> None:
        """`proven`: another pacer has only just seen this target take letters at full speed."""
        self.pace, self.ceiling = pace, ceiling
        self.lowered_to = math.inf  # By an operator's limit on the target.
        self.own_limit = math.inf  # A job's rate.
        self.lane_share = 1.0  # Of the target's rate. Other lanes that are sending to it have the rest.
        self.sources = 1  # The jobs and the backlog that are sending from this lane, and share its part.
        self.lane_pace = pace  # Its `recent` has the rounds of all of those.
        self.was_asked_to_wait = False  # In the last round, by a throttle or by `Retry-After`.
        self._retry, self._random = retry, random
        # However well things went last time, begin with a canary.
        self._window = 2 * _WIDENING if proven else 1

    @property
    def target_rate(self) -> float:
        """The most that the target may be sent, from all lanes together."""
        return min(self.ceiling, self.lowered_to)

    @property
    def limit(self) -> float:
        """This source's share of the configured rate."""
        return min(self.own_limit, self.target_rate * self.lane_share / self.sources)

    @property
    def breaker_open(self) -> bool:
        return self.pace.backoff_step > 0

    @property
    def sees_failures(self) -> bool:
        """If it does, the next letters in line are no fair sample of the backlog."""
        return self.breaker_open or self.pace.pattern.has_failures

    @property
    def is_refused(self) -> bool:
        """The target has refused several different letters, and accepted none since the first."""
        pattern = self.pace.pattern
        if pattern.has_had_failures:
            # Where refusals are mixed with successes, a short run of them is bound to come by chance.
            return self.pace.refusals >= max(_REFUSALS_AMONG_POISON, pattern.tolerance)
        return self.pace.refusals >= _REFUSALS

    @property
    def is_limited(self) -> bool:
        return self.breaker_open or min(self.limit, self.pace.rate) < math.inf

    @property
    def round_size(self) -> int:
        """How many letters the next round may hold."""
        return max(1, int(min(self._window, self.limit, self.pace.rate * _TICK)))

    @property
    def ready_at(self) -> float:
        # Spacing alone would let a big round follow a small one within the same second.
        return max(
            self.pace.next_at,
            self._room_at(self.lane_pace.recent, self.target_rate * self.lane_share),
            self._room_at(self.pace.recent, self.own_limit),
        )

    def observe(self, results: RoundResults, started: float, now: float) -> None:
        pace, accepted, failures = self.pace, results.accepted, results.failures
        if not results.sent:
            return
        self._remember(results, started, now)
        throttled = any(failure.cause is Cause.THROTTLED for failure in failures)
        # An overloaded target often says 500 where it means 429.
        overloaded = throttled or (len(failures) > accepted + _BAD_LUCK and pace.pattern.is_chance)
        # A rejection shows that the target is up. One that rejects everything is sick all the same.
        only_rejected = results.rejected and not failures and pace.rejections < _REJECTIONS_TOLERATED
        is_up = accepted or only_rejected

        if is_up:
            self.close_breaker()
        if accepted:
            pace.succeeded_at = now
            if overloaded:
                self._slow_down(started, now)
            else:
                self._speed_up(results.sent)
        pace.next_at = started + results.sent / min(pace.rate, self.limit)
        if not is_up and (failures or results.rejected):
            if throttled or not self._may_be_poison(results):
                self._back_off(started, now, may_retry_at_once=not throttled)
            else:
                self._window = min(self._window, pace.pattern.tolerance - pace.pattern.run)
        if results.refused and not accepted:
            self._window = 1
        is_failing = overloaded or (failures and not accepted)
        pace.failing_since = (pace.failing_since or started) if is_failing else 0
        if retry_after := max((failure.retry_after for failure in failures), default=0):
            pace.next_at = max(pace.next_at, now + min(retry_after, _LONGEST_RETRY_AFTER))
        self.was_asked_to_wait = throttled or retry_after > 0

    def set_operators_limit(self, rate: float) -> None:
        """When a limit is raised or lifted, the wait that it caused is cut short too."""
        was_raised, self.lowered_to = rate > self.lowered_to, rate
        if was_raised and self.pace.recent and not self.pace.failing_since:
            last = self.pace.recent[-1]
            self.pace.next_at = min(
                self.pace.next_at, last.ended_at + last.sent / min(self.pace.rate, self.limit)
            )

    def close_breaker(self) -> None:
        self.pace.backoff_step, self.pace.immediate_retries_used = 0, 0

    def note_success_of_job(self, now: float) -> None:
        """The target has accepted a job's letter, so whatever fails in the backlog is not an outage."""
        pace = self.pace
        if self.breaker_open:
            pace.next_at = min(pace.next_at, now + 1)
        self.close_breaker()
        pace.succeeded_at, pace.failing_since, pace.refusals, pace.rejections = now, 0, 0, 0

    def trip(self, now: float) -> None:
        """Count a failure that was not a target's answer, such as a lease that ran out."""
        self._back_off(now, now, may_retry_at_once=False)

    def _room_at(self, rounds: Sequence[RecentRound], limit: float) -> float:
        """When the next round fits into a second beside these."""
        room_this_second = max(1, limit) - self.round_size
        for recent in reversed(rounds):
            room_this_second -= recent.sent
            if room_this_second < 0:
                return recent.ended_at + 1
        return 0

    def _remember(self, results: RoundResults, started: float, now: float) -> None:
        pace, accepted = self.pace, results.accepted
        if pace.recent and started - pace.recent[-1].ended_at > _IDLE + 2 * self._retry.max_backoff:
            # Nobody has looked for so long that it may have been well in between.
            pace.failing_since, pace.pattern = 0, FailurePattern()
        _add_round(pace, RecentRound(now, results.sent, accepted))
        if self.lane_pace is not pace:
            _add_round(self.lane_pace, RecentRound(now, results.sent, 0))
        pace.rejections = 0 if accepted else pace.rejections + results.rejected
        pace.refusals = 0 if accepted else pace.refusals + bool(results.refused)
        pace.pattern.count_first_tries(results.first_tries_failed, accepted)
        pace.pattern.count_repeats(results.poison, results.repeats_accepted)

    def _may_be_poison(self, results: RoundResults) -> bool:
        """Whether the letters themselves would explain a round in which nothing was accepted."""
        pattern = self.pace.pattern
        return bool(results.first_tries_failed) and pattern.run < pattern.tolerance and not self.breaker_open

    def _speed_up(self, sent: int) -> None:
        pace = self.pace
        self._window = min(MAX_ROUND, max(_AFTER_CANARY, self._window + min(sent, _WIDENING)))
        if pace.rate < min(self.limit, 1e6):
            seconds = sent / pace.rate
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


def _add_round(pace: PacerState, latest: RecentRound) -> None:
    pace.recent = [*(each for each in pace.recent if each.ended_at > latest.ended_at - 1), latest]
