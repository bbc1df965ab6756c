"""Cheap ways to make and to work out the small values of which every letter needs several."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, wraps
from typing import TypeVar, cast, dataclass_transform

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])

LONGEST_REMEMBERED = 2048  # Characters. A message's sender can make an attribute a megabyte long.


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def immutable(cls: type[T]) -> type[T]:
    """A dataclass that only mypy keeps from being changed. A frozen one takes four times as long to make."""
    return dataclass(slots=True, unsafe_hash=True)(cls)


def remembered(function: F) -> F:
    """Keeps the recent results of a function of texts, since the letters of an incident repeat theirs."""
    cached = lru_cache(maxsize=1024)(function)

    @wraps(function)
    def call(*texts: str) -> object:
        return cached(*texts) if len("".join(texts)) <= LONGEST_REMEMBERED else function(*texts)

    return cast(F, call)
