"""Triage and redrive for EventBridge dead-letter queues. docs/reference/python.md describes these names."""

from importlib import import_module

TYPE_CHECKING = False  # Type checkers know the name, and this spares every start the import of `typing`.
if TYPE_CHECKING:
    from redrive.api import *  # noqa: F403

__all__ = [  # noqa: F405
    "Cause",
    "Client",
    "Incident",
    "InputError",
    "Job",
    "JobStatus",
    "Letter",
    "NothingSelected",
    "Plan",
    "RedriveError",
    "State",
    "Status",
]


def __getattr__(name: str) -> object:
    """They are imported on first use, since the functions and --help need none of them."""
    if name not in __all__:
        raise AttributeError(f"module 'redrive' has no attribute {name!r}")
    return getattr(import_module("redrive.api"), name)
