"""Matches the user's patterns, in which only `*` and `?` are special."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from redrive.core import arn as arns


def matches(text: str, pattern: str) -> bool:
    return fnmatchcase(text, pattern.replace("[", "[[]"))


def matches_arn(patterns: Iterable[str], arn: str) -> bool:
    """Whether a pattern matches the ARN, a tail of it after a `:` or `/`, or its short form."""
    return any(
        matches(arn, pattern)
        or matches(arn, f"*:{pattern}")
        or matches(arn, f"*/{pattern}")
        or matches(arns.short(arn), pattern)
        for pattern in patterns
    )
