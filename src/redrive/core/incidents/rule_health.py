"""Whether a rule's own metrics show that its deliveries work again."""

from collections.abc import Mapping
from typing import NamedTuple

MINUTES = 5
_UNSETTLED = 3  # EventBridge's latest data points are still growing.


class RuleMetrics(NamedTuple):
    """Each metric's sums, by the second at which their minute starts."""

    targets: list[str]
    triggered: Mapping[int, float]
    attempts: Mapping[int, float]
    successes: Mapping[int, float]


def settled_minutes(now: float) -> range:
    end = (int(now // 60) - _UNSETTLED) * 60
    return range(end - MINUTES * 60, end, 60)


def all_succeeded(metrics: RuleMetrics, target: str, minutes: range) -> bool:
    # A missing data point is no evidence: the metrics are best effort, and absent when nothing ran.
    return target in metrics.targets and all(
        0
        < len(metrics.targets) * metrics.triggered.get(at, 0)
        == metrics.attempts.get(at)
        == metrics.successes.get(at)
        for at in minutes
    )
