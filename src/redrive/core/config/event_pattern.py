"""Event patterns, checked for the mistakes that EventBridge accepts and then never matches."""

import json
from typing import Any

from redrive.core.config import validators
from redrive.core.util import exact_json

_MAX_LENGTH = 4096
_FIELDS = "source detail-type detail account region resources time id version replay-name $or".split()
_OPERATORS = "prefix suffix anything-but numeric exists cidr equals-ignore-case wildcard".split()


def read(value: object) -> str:
    """A pattern as JSON text, from that or from a table."""
    pattern = exact_json.parse(text := validators.json_text(value))
    if not (pattern and isinstance(pattern, dict)):
        raise ValueError('write a pattern such as { source = ["shop"] }')
    if len(text) > _MAX_LENGTH:
        raise ValueError(f"EventBridge takes at most {_MAX_LENGTH:,} characters; split the rule")
    for name in pattern:
        if name.partition(".")[0] not in _FIELDS:
            raise ValueError(f'an event has no "{name}"; {validators.suggest(name, _FIELDS)}')
    _check(pattern)
    return text


def _check(pattern: dict[str, Any]) -> None:
    for name, value in pattern.items():
        if not isinstance(value, dict | list):
            raise ValueError(f"a field's values are a list; write {name} = [{json.dumps(value)}]")
        if not value:
            raise ValueError(f"{name} is empty, which matches nothing; name a value, or remove it")
        if isinstance(value, dict):
            _check(value)
            continue
        for member in (each for each in value if isinstance(each, dict)):
            if name == "$or":
                _check(member)
            elif unknown := next((key for key in member if key not in _OPERATORS), None):
                raise ValueError(f'"{unknown}" is not an operator; {validators.suggest(unknown, _OPERATORS)}')
