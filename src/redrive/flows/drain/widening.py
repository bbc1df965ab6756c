"""Finds the least change to a drain that takes nothing which would make it take something."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product

from redrive.core.letters.enums import Exhausted
from redrive.core.letters.message import Message
from redrive.core.letters.selectors import Selectors
from redrive.core.policy.age_limit import LONGEST_EVENT_AGE
from redrive.flows.drain import peek
from redrive.flows.drain.plan import DrainDecision, DrainPlan
from redrive.flows.ports import TargetClient

_DAY = 86400
_TIME_TO_ACT = 3600  # The letters age while the operator reads, and while the next drain runs.


def count_sent(
    plan: DrainPlan, messages: Sequence[Message], target_clients: Callable[[str], TargetClient], now: float
) -> int:
    return sum(count for group, count in peek.groups(messages, plan, target_clients, now) if not group.reason)


def widened(
    plan: DrainPlan, messages: Sequence[Message], target_clients: Callable[[str], TargetClient], now: float
) -> DrainPlan | None:
    """None if no choice of letters would send any of these, as when their rule is disabled."""
    for selectors in _with_and_without(plan.selectors):
        candidates = list(_candidates(replace(plan, selectors=selectors), messages, now))
        counts = [count_sent(each, messages, target_clients, now) for each in candidates]
        if max(counts):
            return candidates[counts.index(max(counts))]
    return None


def lack_only_a_target(plan: DrainPlan, messages: Sequence[Message], now: float) -> bool:
    """Whether any that its selectors admit would be sent, if it were told where."""
    decisions = (plan.decide(message, now) for message in messages)
    return any(
        each.parsed.is_whole and not plan.can_send(each.parsed) and plan.selectors.admits(each.letter)
        for each in decisions
    )


def _with_and_without(selectors: Selectors) -> Iterator[Selectors]:
    yield selectors
    if (without := Selectors(limit=selectors.limit)) != selectors:
        yield without


def _age_to_allow(decision: DrainDecision, now: float) -> float:
    """A letter that outlived its target's maximum event age needs a longer limit, however new it looks."""
    age = now - decision.letter.since
    return max(age, LONGEST_EVENT_AGE) if decision.parsed.failure.exhausted is Exhausted.AGE else age


def _candidates(plan: DrainPlan, messages: Sequence[Message], now: float) -> Iterator[DrainPlan]:
    """The least changed is first."""
    oldest = max(_age_to_allow(plan.decide(message, now), now) for message in messages)
    any_age = math.ceil((oldest + _TIME_TO_ACT) / _DAY) * _DAY
    for max_age, everything in product((plan.max_age, any_age), (plan.everything, True)):
        yield replace(plan, everything=everything, max_age=max_age)
