"""The errors that Redrive raises on purpose. Each message names the cause and the remedy."""

from typing import NamedTuple


class Option(NamedTuple):
    """An option of the user's, within an error's message. Each interface spells it in its own way."""

    name: str

    def __str__(self) -> str:
        return self.name


class RedriveError(Exception):
    """Something failed, and the message is fit to show. It is given in parts: text, and any `Option`."""

    def __str__(self) -> str:
        return "".join(map(str, self.args))


class InputError(RedriveError):
    """A file, option or setting is wrong."""


class UnknownId(InputError):
    """No letter, incident or job has the id that the user gave. The interface says where to find ids."""

    def __init__(self, noun: str, prefix: str) -> None:
        super().__init__(f"No {noun} has an id that starts with {prefix!r}.")
        self.noun = noun


class NothingSelected(RedriveError):
    """No letter matches that the job could act on, so none was started."""


class BadCredentials(RedriveError):
    """The operator's AWS credentials are missing, or have expired."""
