"""Maps Python attributes to the names under which they are stored, so that a rename cannot change a format.

A reader defaults the fields that are absent. It keeps those that it does not know in `unknown_fields`, and
the writer puts them back, so an older CLI or function does no harm to what a later release stored.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from redrive.core.errors import RedriveError

OMIT = object()  # A field's `dump` returns this to leave the field out.

to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Field(NamedTuple):
    """One member of a stored JSON object."""

    stored_as: str
    attribute: str
    load: Callable[[Any], Any] | None = None  # From the JSON value, if the attribute's type is another.
    dump: Callable[[Any], Any] | None = None
    if_absent: Any = OMIT  # The attribute's value then, if that is not its default.


class Format:
    """The fields of one stored JSON object."""

    def __init__(self, *fields: Field) -> None:
        self.fields = fields
        self._stored_names = frozenset(field.stored_as for field in fields)

    def dump(self, source: Any) -> dict[str, Any]:
        stored = {}
        for stored_as, attribute, _, dump, _ in self.fields:
            value = getattr(source, attribute)
            if dump is None or (value := dump(value)) is not OMIT:
                stored[stored_as] = value
        stored.update(source.unknown_fields)
        return stored

    def load(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments for the class's constructor."""
        arguments: dict[str, Any] = {}
        for stored_as, attribute, load, _, if_absent in self.fields:
            if stored_as in stored:
                arguments[attribute] = _loaded(load, stored_as, stored[stored_as])
            elif if_absent is not OMIT:
                arguments[attribute] = if_absent
        if not stored.keys() <= self._stored_names:
            arguments["unknown_fields"] = {k: v for k, v in stored.items() if k not in self._stored_names}
        return arguments


def omit_if_empty(value: object) -> object:
    return value or OMIT


def _loaded(load: Callable[[Any], Any] | None, stored_as: str, value: Any) -> Any:
    try:
        return load(value) if load else value
    except ValueError as error:
        raise RedriveError(
            f"The ledger holds a {stored_as} that this Redrive does not know ({error}). Upgrade it."
        ) from None
