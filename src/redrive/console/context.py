"""What a view may reach once the guard has admitted its request."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

from flask import abort, g

from redrive.aws.operator.deployment import Deployment
from redrive.console.pending import PendingProposals
from redrive.console.searches import OpenSearches
from redrive.core.errors import InputError
from redrive.presentation.commands import error_text

_FUNCTIONS_CHECK = 5.0  # Seconds. An account may make few such calls to Lambda, and pages redraw often.


@dataclass
class FunctionsCheck:
    """Whether the deployment's functions were gone at the last look."""

    deployment: Deployment
    _are_gone: bool = False
    _next_at: float = 0

    def are_gone(self) -> bool:
        if time.time() >= self._next_at:
            self._are_gone, self._next_at = (
                self.deployment.functions_are_gone(),
                time.time() + _FUNCTIONS_CHECK,
            )
        return self._are_gone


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
