"""The command line's selectors, as keyword arguments."""

import time
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, TypedDict, TypeVar

from redrive.core.config import operator_input, validators
from redrive.core.errors import InputError
from redrive.core.letters.enums import Cause, State
from redrive.core.letters.selectors import Selectors
from redrive.core.util import units

T = TypeVar("T")


class Select(TypedDict, total=False):
    """A letter must satisfy each one that is given, and any of its values."""

    incident: str | Iterable[str]
    state: str | Iterable[str]
    cause: str | Iterable[str]
    target: str | Iterable[str]
    team: str | Iterable[str]
    rule: str | Iterable[str]
    job: str
    since: str | datetime
    until: str | datetime
    contains: str
    ignore_case: bool
    where: str
    limit: int


def _any_of(read: Callable[[Any], T]) -> Callable[[Any], tuple[T, ...]]:
    def read_each(value: Any) -> tuple[T, ...]:
        # To take an empty list for "any" would turn a filter that found nothing into every letter.
        if not (values := [value] if isinstance(value, str) else list(value)):
            raise ValueError("give at least one value, or leave it out")
        return tuple(map(read, values))

    return read_each


def _moment(value: str | datetime, *, end_of_day: bool = False) -> float:
    # In Python a datetime with no zone is local time, as datetime.now() is.
    text = value.astimezone().isoformat() if isinstance(value, datetime) else validators.text(value)
    return units.moment(text, time.time(), end_of_day=end_of_day)


# Each keyword's field of Selectors, and its reader.
_KEYWORDS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "incident": ("incidents", _any_of(operator_input.incident_prefix)),
    "state": ("states", _any_of(validators.one_of(State))),
    "cause": ("causes", _any_of(validators.one_of(Cause))),
    "target": ("targets", _any_of(validators.text)),
    "team": ("teams", _any_of(operator_input.team)),
    "rule": ("rules", _any_of(validators.text)),
    "job": ("job", operator_input.job_prefix),
    "since": ("since", _moment),
    "until": ("until", lambda value: _moment(value, end_of_day=True)),
    "contains": ("contains", operator_input.some_text),
    "ignore_case": ("ignore_case", validators.flag),
    "where": ("where", validators.expression),
    "limit": ("limit", validators.whole(1, 10**12)),
}


def selectors_of(given: Mapping[str, object]) -> Selectors:
    if unknown := next((name for name in given if name not in _KEYWORDS), None):
        raise InputError(f"{unknown} is not a selector: {validators.suggest(unknown, list(_KEYWORDS))}.")
    return Selectors(
        **{_KEYWORDS[name][0]: checked(name, _KEYWORDS[name][1], value) for name, value in given.items()}
    )


def checked(name: str, read: Callable[[Any], T], value: object) -> T:
    try:
        return read(value)
    except (ValueError, TypeError, AttributeError) as error:
        remedy = str(error) if isinstance(error, ValueError) else f"it may not be a {type(value).__name__}"
        raise InputError(f"{name} is {value!r:.80}: {remedy}.") from None
