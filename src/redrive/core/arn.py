"""Amazon Resource Names, in every partition."""

import re
from functools import lru_cache
from typing import NamedTuple

_ARN = re.compile(r"arn:(aws[a-z-]*):([a-z0-9-]+):([a-z0-9-]*):(\d{12}|):([!-~]{1,1500})", re.ASCII)


class Arn(NamedTuple):
    """An ARN, split at its first five colons."""

    partition: str
    service: str
    region: str
    account: str
    resource: str

    def __str__(self) -> str:
        return ":".join(("arn", *self))

    @property
    def name(self) -> str:
        """The resource without its type: `function:charge:live` gives `charge:live`."""
        return re.split("[:/]", self.resource, maxsplit=1)[-1]


def parse(text: str) -> Arn | None:
    return _parse(text) if len(text) <= 1600 else None


@lru_cache(maxsize=1024)
def _parse(text: str) -> Arn | None:
    match = _ARN.fullmatch(text)
    return Arn(*match.groups()) if match else None


def of(text: str) -> Arn:
    """Parse an ARN that has been checked before."""
    if (arn := parse(text)) is None:
        raise ValueError("not an ARN")
    return arn


def bus_and_rule(rule_arn: str) -> tuple[str, str]:
    # A partner bus has slashes in its name; a rule never has.
    bus, _, rule = of(rule_arn).name.rpartition("/")
    return bus or "default", rule


def without_revision(definition: str) -> str:
    """The ARN of an ECS task definition or a Batch job definition, for all of its revisions."""
    return re.sub(r":\d+$", "", definition)


def short(text: str) -> str:
    """An ARN as people say it: `sqs:orders`, `lambda:charge`."""
    arn = parse(text)
    return f"{arn.service}:{arn.name}" if arn else text or "(no target)"
