"""How two settings files differ in what they set. Comments, layout and the order of keys do not count."""

import json
import tomllib
from collections.abc import Iterator
from typing import Any, NamedTuple


class Difference(NamedTuple):
    """One key, with its values as TOML writes them. None where a file does not set it."""

    key: str  # Such as `[[target]] 2: rate`.
    before: str | None
    after: str | None


def between(before: bytes, after: bytes) -> list[Difference]:
    """Both are valid."""
    old, new = (dict(_keys(tomllib.loads(each.decode("utf-8-sig")))) for each in (before, after))
    return [Difference(key, old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)]


def _keys(document: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in document.items():
        if isinstance(value, dict):
            yield from _of_table(f"[{name.lower()}]", value)
        elif isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
            for number, table in enumerate(value, 1):
                yield from _of_table(f"[[{name.lower()}]] {_name_of(name.lower(), table) or number}", table)
        else:
            yield name.lower(), _written(value)


def _name_of(section: str, table: dict[str, Any]) -> str:
    """A [[queue]] is known by its ARN. The other sections apply in order, so their position matters."""
    return (
        str({key.lower(): value for key, value in table.items()}.get("arn", "")) if section == "queue" else ""
    )


def _of_table(place: str, table: dict[str, Any]) -> Iterator[tuple[str, str]]:
    return ((f"{place}: {key.lower()}", _written(value)) for key, value in table.items())


def _written(value: object) -> str:
    return json.dumps(value, default=str, ensure_ascii=False, sort_keys=True)
