"""Reads the bytes of redrive.toml."""

import re
import tomllib

from redrive.core.config import validators
from redrive.core.config.schema import Config
from redrive.core.errors import InputError
from redrive.core.util import exact_json

MAX_BYTES = 1 << 20
# tomllib's time and memory grow with the square of the number of parts in a dotted key.
_DEEP_KEY = re.compile(rb"""(?<![\w"' \t.-])(?:[\w"' \t-]++\.){%d}""" % exact_json.MAX_DEPTH)


def parse(data: bytes, name: str = "redrive.toml") -> Config:
    if len(data) > MAX_BYTES:
        raise InputError(f"{name} is over 1 MiB, which is too long for a configuration. Check the path.")
    if _DEEP_KEY.search(data):
        raise InputError(f"{name} has a key nested more than {exact_json.MAX_DEPTH} deep. Check the path.")
    try:
        return validators.build(Config, tomllib.loads(data.decode("utf-8-sig")))
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8, which TOML requires. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid TOML: {error}. Text and durations need quotes.") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
