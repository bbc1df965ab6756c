"""Reads URLs and forms. Their fields are named after the CLI's options, and read by the same functions."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from flask import abort, redirect, render_template, request
from werkzeug import Response
from werkzeug.datastructures import MultiDict

from redrive.console import context, search_texts
from redrive.console.drafts import Draft
from redrive.console.searches import Bookmark
from redrive.core.config import operator_input, validators
from redrive.core.errors import InputError
from redrive.core.letters.enums import Cause, State
from redrive.core.letters.selectors import Selectors
from redrive.core.util import units

T = TypeVar("T")

# --contains is `text` here: a field named `contains` would hide the DOM method of that name on its form.
SELECTING = ("incident", "state", "cause", "target", "team", "rule", "job", "since", "until", "text", "where")
# One field may hold several of these, since none has a comma of its own.
LISTS = ("incident", "state", "cause")
_BETWEEN_WORDS = re.compile(r"(?<=\w),\s*(?=\w)")
_SEE_OTHER = 303


def see(url: str) -> Response:
    return redirect(url, _SEE_OTHER)


@contextmanager
def keeping(url: str) -> Iterator[Draft]:
    """Keeps what a form has sent. On an error it goes back to the form at `url`, which then shows both.

    It redirects, so that the browser's Back and Reload never have to send the form again.
    """
    drafts = context.connection().drafts
    draft = replace(drafts.of(url), problem="", job="")
    if typed := {name: text for name, text in request.form.items() if name != "form_token"}:
        draft.fields = typed
    drafts.keep(draft)
    try:
        yield draft
    except Exception as error:
        if not (explained := context.explained(error)):
            raise
        draft.problem = context.error_text(explained)
        abort(see(url))


def page(template: str, draft: Draft, **values: Any) -> tuple[str, int]:
    """A refusal is shown once. When the form is next opened, it may no longer be true."""
    shown = render_template(template, draft=draft, **values), 400 if draft.problem else 200
    draft.problem = ""
    return shown


def hide_search_texts(endpoint: str, parameters: dict[str, Any]) -> None:
    """`url_for` calls this for every URL, so none can have them."""
    if texts := {name: parameters.pop(name) for name in search_texts.FIELDS if name in parameters}:
        parameters[search_texts.KEY] = context.connection().search_texts.keep(texts)


def url_fields() -> MultiDict[str, str]:
    """The URL's parameters, with the texts that it has only a key to."""
    fields = MultiDict(request.args)
    if search_texts.KEY in fields:
        fields.update(context.connection().search_texts.find(fields[search_texts.KEY]))
    return fields


def _texts(name: str, given: list[str]) -> list[str]:
    """A form sends its blank fields too, so those count as absent."""
    if name in LISTS:
        given = [part for text in given for part in _BETWEEN_WORDS.split(text)]
    return [text for text in given if text]


def every(name: str, read: Callable[[str], T]) -> tuple[T, ...]:
    given = url_fields().getlist(name) + request.form.getlist(name)
    try:
        return tuple(read(text) for text in _texts(name, given))
    except ValueError as error:
        raise InputError(f"{context.label(name)}: {error}.") from None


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
        "teams": every("team", operator_input.team),
        "rules": every("rule", validators.text),
        "job": one("job", operator_input.job_prefix),
        "since": one("since", lambda text: units.moment(text, now)),
        "until": one("until", lambda text: units.moment(text, now, end_of_day=True)),
        "contains": one("text", lambda text: operator_input.some_text(text.strip())),
        "ignore_case": "ignore-case" in selecting(),
        "where": one("where", validators.expression),
        "limit": one("limit", number),
    }
    return Selectors(**{name: value for name, value in given.items() if value is not None})


def selecting(fields: MultiDict[str, str] | None = None) -> dict[str, Any]:
    """The selectors as they were typed, to pass on in a link. By default they are those of the URL."""
    fields = url_fields() if fields is None else fields
    given = {name: _texts(name, fields.getlist(name)) for name in SELECTING}
    if given["text"]:
        given["ignore-case"] = _texts("ignore-case", fields.getlist("ignore-case"))
    return {name: values for name, values in given.items() if values}


def dump_bookmark(bookmark: Bookmark) -> str:
    return f"{bookmark.search}_{bookmark.position}"


def load_bookmark(text: str) -> Bookmark:
    search, _, position = text.partition("_")
    if not position.isdecimal():
        raise ValueError("this link to a later page is damaged; search again")
    return Bookmark(search, int(position))
