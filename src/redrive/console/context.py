"""What a view may reach once the guard has admitted its request."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from flask import abort, g

from redrive.aws.operator.deployment import Deployment
from redrive.console.pending import PendingProposals
from redrive.console.searches import OpenSearches
from redrive.core.errors import InputError
from redrive.presentation.commands import error_text


def deployment() -> Deployment:
    return cast(Deployment, g.deployment)


def proposals() -> PendingProposals:
    return cast(PendingProposals, g.proposals)


def searches() -> OpenSearches:
    return cast(OpenSearches, g.searches)


@contextmanager
def or_not_found() -> Iterator[None]:
    """For looking up the id in a URL."""
    try:
        yield
    except InputError as error:
        abort(404, error_text(error))
