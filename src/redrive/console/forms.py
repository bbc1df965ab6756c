"""Reads URLs and forms. Their fields are named after the CLI's options, and read by the same functions."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from flask import request

from redrive.console.searches import Bookmark
from redrive.core.config import operator_input, validators
from redrive.core.errors import InputError
from redrive.core.letters.enums import Cause, State
from redrive.core.letters.selectors import Selectors
from redrive.core.util import units

T = TypeVar("T")

# --contains is `text` here: a field named `contains` would hide the DOM method of that name on its form.
SELECTING = ("incident", "state", "cause", "target", "since", "until", "text", "where")


def every(name: str, read: Callable[[str], T]) -> tuple[T, ...]:
    """A field's values. A form sends its blank fields too, so those count as absent."""
    try:
        return tuple(read(text) for text in request.values.getlist(name) if text)
    except ValueError as error:
        raise InputError(f"{name.title()}: {error}.") from None


def one(name: str, read: Callable[[str], T]) -> T | None:
    return next(iter(every(name, read)), None)


def number(text: str) -> int:
    if not (text.strip().isdecimal() and 0 < int(text) < 10**12):
        raise ValueError("write a whole number, 1 or more")
    return int(text)


def selectors() -> Selectors:
    now = time.time()
    given: dict[str, Any] = {
        "incidents": every("incident", operator_input.incident_prefix),
        "states": every("state", validators.one_of(State)),
        "causes": every("cause", validators.one_of(Cause)),
        "targets": every("target", validators.text),
        "since": one("since", lambda text: units.moment(text, now)),
        "until": one("until", lambda text: units.moment(text, now, end_of_day=True)),
        "contains": one("text", operator_input.some_text),
        "where": one("where", validators.expression),
        "limit": one("limit", number),
    }
    return Selectors(**{name: value for name, value in given.items() if value is not None})


def selecting() -> dict[str, Any]:
    """The selectors as they were typed, to pass on in a link."""
    given = {name: list(filter(None, request.args.getlist(name))) for name in SELECTING}
    return {name: values for name, values in given.items() if values}


def dump_bookmark(bookmark: Bookmark) -> str:
    return f"{bookmark.search}_{bookmark.position}"


def load_bookmark(text: str) -> Bookmark:
    search, _, position = text.partition("_")
    if not position.isdecimal():
        raise ValueError("this link to a later page is damaged; search again")
    return Bookmark(search, int(position))
