"""What a view may reach once the guard has admitted its request, and how its errors are worded."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from flask import abort, g

from redrive.aws.errors import AWS_ERRORS
from redrive.aws.operator import explain_errors
from redrive.aws.operator.deployment import Deployment
from redrive.console.connections import Connection
from redrive.core.errors import BadCredentials, InputError, Option, RedriveError

# For each field or option whose label is more than its name.
_LABELS = {
    "text": "Payload contains",
    "ignore-case": "Ignore case",
    "group": "Message group",
    "all": "every letter",
    "to": "Another target",
    "group-id": "Message group",
    "copy": "Send a copy",
    "patch": "JSON Patch",
    "edit": "Edit and retry",
    "template": "Old template",
    "rerender": "Render again",
}
_FLAG = re.compile(rf"(?<= )(?:retry )?--({'|'.join(_LABELS)})\b")


def connection() -> Connection:
    return cast(Connection, g.connection)


def deployment() -> Deployment:
    connection().renew_if_needed()
    return connection().deployment


def explained(error: Exception) -> RedriveError | None:
    """None for a bug."""
    found = g.get("connection")
    if isinstance(error, AWS_ERRORS):
        error = explain_errors.explain(error, found and found.deployment)
    if isinstance(error, BadCredentials) and found:
        found.credentials_failed = True
    return error if isinstance(error, RedriveError) else None


def label(name: str) -> str:
    return _LABELS.get(name, name.title())


def error_text(error: RedriveError) -> str:
    """An error's message, with its options as the fields that stand for them."""
    return "".join(f"“{label(part.name)}”" if isinstance(part, Option) else str(part) for part in error.args)


def with_fields(advice: str) -> str:
    """Advice that is written for alerts and terminals too, with each flag as its field, if it has one."""
    return _FLAG.sub(lambda flag: f"“{label(flag[1])}”", advice)


@contextmanager
def or_not_found() -> Iterator[None]:
    """For looking up the id in a URL."""
    try:
        yield
    except InputError as error:
        abort(404, error_text(error))
