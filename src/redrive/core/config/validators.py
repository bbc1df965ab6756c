"""Validators for TOML values. An error names the key, the value and the nearest valid spelling."""

import dataclasses
import difflib
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import jmespath

from redrive.core import arn as arns
from redrive.core.errors import InputError
from redrive.core.util import exact_json, units

T = TypeVar("T")
Reader = Callable[[Any], T]

PLACE = r"[a-z0-9-]+:\d{12}"  # The region and account of an ARN.
# A Slack webhook's address, with or without its host; and a PagerDuty key, which is 32 letters and digits.
SECRET = re.compile(
    r"""hooks\.slack[^\s"]*|\bT[0-9A-Z]{2,}/B[0-9A-Z]{2,}/\w+|\b(?=[A-Za-z]{0,31}\d)[0-9A-Za-z]{32}\b"""
)


class SecretValueError(ValueError):
    """The value that was refused may be a secret, so the message must not repeat it."""


def setting(read: Reader[T], default: Any = dataclasses.MISSING) -> Any:
    """A dataclass field that `read` makes from a TOML value, or refuses with a ValueError."""
    return dataclasses.field(default=default, metadata={"read": read})


def nearest(word: str, valid: Iterable[str], cutoff: float = 0.5) -> str | None:
    spellings = {fold(each): each for each in valid}
    close = difflib.get_close_matches(fold(word), spellings, n=1, cutoff=cutoff)
    return spellings[close[0]] if close else None


def fold(word: str) -> str:
    return word.strip().lower().replace("-", "").replace("_", "")


def suggest(word: str, valid: list[str]) -> str:
    close = nearest(word, valid)
    return f'did you mean "{close}"?' if close else f"use one of {', '.join(valid)}"


def _toml(value: object) -> str:
    """An error may go to a pipeline's log, and a secret may have been pasted under any key."""
    return SECRET.sub("<secret>", json.dumps(value, default=str, ensure_ascii=False)[:1000])[:200]


def read_fields(cls: type, values: object, where: str) -> dict[str, Any]:
    if not isinstance(values, Mapping):
        raise ValueError(f"write it as a table, under {where}")
    fields = {field.name: field for field in dataclasses.fields(cls) if field.metadata}
    place = f"{where}: " if where else ""
    read = {}
    for key, value in values.items():
        try:
            if key.lower() not in fields:
                raise ValueError(f"no such key; {suggest(key, list(fields))}")
            if key.lower() in read:
                raise ValueError("this key is set twice; remove one")
            read[key.lower()] = fields[key.lower()].metadata["read"](value)
        except SecretValueError as error:
            raise InputError(f"{place}{key}: {error}") from None
        except ValueError as error:
            raise InputError(f"{place}{key} = {_toml(value)}: {error}") from None
        except InputError as error:  # From a table within this one.
            raise InputError(f"{place}{error}") from None
    for name, field in fields.items():
        if field.default is dataclasses.MISSING and name not in read:
            raise InputError(f"{place}{name} is missing; add it")
    return read


def build(cls: type[T], values: object, where: str = "") -> T:
    read = read_fields(cls, values, where)
    try:
        return cls(**read)
    except ValueError as error:
        raise InputError(f"{where}{where and ': '}{error}") from None


def table(cls: type[T], name: str) -> Reader[T]:
    return lambda values: build(cls, values, f"[{name}]")


def tables(cls: type[T], name: str) -> Reader[tuple[T, ...]]:
    def read(values: object) -> tuple[T, ...]:
        if not isinstance(values, list):
            raise ValueError(f"write [[{name}]], with two brackets")
        return tuple(build(cls, each, f"[[{name}]] {n}") for n, each in enumerate(values, 1))

    return read


def several(read: Reader[T]) -> Reader[tuple[T, ...]]:
    return lambda value: tuple(map(read, value if isinstance(value, list) else [value]))


def any_of(read: Reader[T]) -> Reader[tuple[T, ...]]:
    def some(value: object) -> tuple[T, ...]:
        if value == []:
            raise ValueError("an empty list matches nothing; name a value, or remove the key")
        return several(read)(value)

    return some


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("write some text, in quotes")
    return value.strip()


def matching(pattern: str, remedy: str) -> Reader[str]:
    def read(value: object) -> str:
        if not re.fullmatch(pattern, text(value), re.ASCII):
            raise ValueError(remedy)
        return text(value)

    return read


def json_text(value: object) -> str:
    """JSON text as it was written, or a table as JSON."""
    if isinstance(value, str):
        try:
            exact_json.parse(value)
        except exact_json.InvalidJson as json_error:
            raise ValueError(f"{json_error}; write a table, or JSON text in single quotes") from None
        return value.strip()
    try:
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError("JSON has no dates, times, inf or nan; put the value in quotes") from None


def one_of(valid: Iterable[T]) -> Reader[T]:
    choices = {str(choice): choice for choice in valid}

    def read(value: object) -> T:
        for spelling, choice in choices.items():
            if fold(spelling) == fold(str(value)):
                return choice
        raise ValueError(suggest(str(value), list(choices)))

    return read


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("write true or false, without quotes")
    return value


def number(least: float, most: float) -> Reader[float]:
    def read(value: object) -> float:
        if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= most:
            raise ValueError(f"write a number from {least:,} to {most:,}, without quotes")
        return float(value)

    return read


def whole(least: int, most: int) -> Reader[int]:
    def read(value: object) -> int:
        if not (result := number(least, most)(value)).is_integer():
            raise ValueError("write a whole number")
        return int(result)

    return read


def duration(least: str, most: str) -> Reader[float]:
    def read(value: object) -> float:
        if not units.seconds(least) <= (result := units.seconds(str(value))) <= units.seconds(most):
            raise ValueError(f'write a time from "{least}" to "{most}"')
        return result

    return read


def rate(value: object) -> float:
    word = str(value).strip().lower().removesuffix("/s")
    try:
        result = math.inf if word == "unlimited" else float(word)
    except ValueError:
        result = 0
    if not result >= 0.01:
        raise ValueError('write letters a second, 0.01 or more, or "unlimited"')
    return result


def arn(service: str = "") -> Reader[str]:
    def read(value: object) -> str:
        parsed = arns.parse(text(value))
        if parsed is None or service not in ("", parsed.service):
            raise ValueError(f"write an ARN, such as arn:aws:{service or 'sqs'}:eu-west-1:111122223333:name")
        return str(parsed)

    return read


def arn_like(pattern: str, example: str) -> Reader[str]:
    """An ARN of one type. Both arguments start at its service."""
    return matching(f"arn:aws[a-z-]*:{pattern}", f"write the whole ARN, such as arn:aws:{example}")


def expression(value: object) -> str:
    try:
        # Running it once also finds a misspelt function, which compiling does not.
        jmespath.search(text(value), {})
    except jmespath.exceptions.JMESPathTypeError:
        pass
    except (jmespath.exceptions.JMESPathError, RecursionError) as error:
        problem = " ".join(str(error).splitlines()[0].split()).removesuffix(", for expression:").rstrip(":")
        raise ValueError(
            f"not JMESPath ({problem}); write it like detail.total > `100` && \"detail-type\" == 'Paid'"
        ) from None
    return text(value)
