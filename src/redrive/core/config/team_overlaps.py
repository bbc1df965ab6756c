"""Finds the sources that two teams both match."""

from collections.abc import Iterator
from functools import cache
from itertools import combinations, product

from redrive.core.config.schema import Config

_KEYS = ("rules", "targets", "queues")


def overlaps(config: Config) -> Iterator[tuple[str, str, str]]:
    """Each pair of teams in their order, with a description of one thing that both match."""
    known = list(_known_sources(config))
    for first, second in combinations(config.team, 2):
        shared = [name for name, *source in known if first.matches(*source) and second.matches(*source)]
        shared += [
            f"the {key} {ours!r}" if ours == theirs else f"the {key} that are both {ours!r} and {theirs!r}"
            for key in _KEYS
            for ours, theirs in product(getattr(first, key), getattr(second, key))
            if _can_match_the_same(ours, theirs)
        ]
        if shared:
            yield first.name, second.name, shared[0]


def _known_sources(config: Config) -> Iterator[tuple[str, str, str, str]]:
    """The sources that the settings name, each as its name, sender, target and DLQ."""
    for section in config.queue:
        for rule, target in product(section.rules or [""], section.targets or [""]):
            yield rule or target or section.arn, rule, target, section.arn


def _can_match_the_same(first: str, second: str) -> bool:
    """A pattern also matches the tail of an ARN, so one may be a tail of the other."""
    return any(
        _intersect(longer, prefix + shorter)
        for longer, shorter in ((first, second), (second, first))
        for prefix in _prefixes(longer)
    )


def _prefixes(pattern: str) -> list[str]:
    return ["", *(pattern[: end + 1] for end, character in enumerate(pattern) if character in ":/")]


def _intersect(first: str, second: str) -> bool:
    @cache
    def from_(i: int, j: int) -> bool:
        ours, theirs = first[i : i + 1], second[j : j + 1]
        if ours == "*":
            return from_(i + 1, j) or (bool(theirs) and from_(i, j + 1))
        if theirs == "*":
            return from_(i, j + 1) or (bool(ours) and from_(i + 1, j))
        if not (ours and theirs):
            return ours == theirs
        return (ours == theirs or "?" in (ours, theirs)) and from_(i + 1, j + 1)

    return len(first) + len(second) < 400 and from_(0, 0)
