"""The `api_destinations` of protect(), which have the keys of a `[[queue.api_destination]]`."""

from collections.abc import Mapping, Sequence
from dataclasses import fields

from aws_cdk import Token

from redrive.core.config.target_details import ApiDestination
from redrive.core.errors import InputError

_READERS = {field.name: field.metadata["read"] for field in fields(ApiDestination)}


def read(given: object) -> list[dict[str, str]]:
    if not isinstance(given, Sequence) or not all(_has_the_keys(each) for each in given):
        raise InputError(
            "api_destinations must be a list of dicts, each with exactly the keys arn, connection and "
            "endpoint, and text for each."
        )
    return [{key: _checked(key, value) for key, value in each.items()} for each in given]


def _has_the_keys(given: object) -> bool:
    return (
        isinstance(given, Mapping)
        and given.keys() == _READERS.keys()
        and all(isinstance(value, str) for value in given.values())
    )


def _checked(key: str, value: str) -> str:
    try:
        return value if Token.is_unresolved(value) else str(_READERS[key](value))
    except ValueError as error:
        raise InputError(f"In api_destinations, the {key} is not valid: {error}.") from None
