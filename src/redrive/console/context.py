"""What a view may reach once the guard has admitted its request, and how its errors are worded."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from flask import abort, g

from redrive.aws.errors import AWS_ERRORS
from redrive.aws.operator import explain_errors
from redrive.aws.operator.deployment import Deployment
from redrive.console.connections import Connection
from redrive.core.errors import BadCredentials, InputError, Option, RedriveError

# Each option, by the label of its field.
_FIELDS = {
    "since": "Since",
    "until": "Until",
    "state": "State",
    "incident": "Incident",
    "all": "every letter",
    "to": "Another target",
    "group-id": "Message group",
    "copy": "Send a copy",
    "patch": "JSON Patch",
    "edit": "Edit and retry",
    "template": "Old template",
}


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


def error_text(error: RedriveError) -> str:
    """An error's message, with its options as the fields that stand for them."""
    return "".join(
        f"“{_FIELDS.get(part.name, part)}”" if isinstance(part, Option) else str(part) for part in error.args
    )


@contextmanager
def or_not_found() -> Iterator[None]:
    """For looking up the id in a URL."""
    try:
        yield
    except InputError as error:
        abort(404, error_text(error))
