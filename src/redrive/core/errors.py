"""The errors that Redrive raises on purpose. Each message names the cause and the remedy."""

from collections.abc import Sequence
from typing import NamedTuple

from redrive.core.util import units


class Option(NamedTuple):
    """An option of the user's, within an error's message. Each interface spells it in its own way."""

    name: str

    def __str__(self) -> str:
        return self.name


class RedriveError(Exception):
    """The base of every error that Redrive raises. Its message names the cause and the remedy."""

    def __str__(self) -> str:
        return "".join(map(str, self.args))


class InputError(RedriveError):
    """A file, option or setting is wrong."""


class UnknownId(InputError):
    """No letter, incident or job has the id that the user gave. The interface says where to find ids."""

    def __init__(self, noun: str, prefix: str) -> None:
        super().__init__(f"No {noun} has an id that starts with {prefix!r}.")
        self.noun = noun


class PayloadsMissing(RedriveError):
    """A search or an export has done all that it could, and these letters' payloads are no part of it."""

    def __init__(self, letter_ids: Sequence[str]) -> None:
        super().__init__(
            f"This is incomplete, since S3 lacks the payload of {units.count(len(letter_ids))}: "
            f"{units.some_ids(letter_ids)}. Restore each from an earlier version in the bucket, "
            "or erase the letter by its id."
        )
        self.letter_ids = letter_ids


class NothingSelected(RedriveError):
    """No letter matches that the job could act on, so none was started."""


class BadCredentials(RedriveError):
    """The operator's AWS credentials are missing, or have expired."""
