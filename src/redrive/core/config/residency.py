"""In which regions payloads may be stored and delivered. Names, counts and other metadata are free."""

import re
from dataclasses import dataclass, replace
from enum import StrEnum

from redrive.core.config import validators
from redrive.core.config.validators import setting
from redrive.core.errors import InputError
from redrive.core.util import exact_json

Regions = tuple[str, ...]

_REGION = r"[a-z]{2,4}(?:-[a-z]+)+-\d+"
_NOT_REGIONS = (
    (
        r"(!|-|not\b).*",
        "a list of exclusions would allow every new region unasked; list those that are allowed",
    ),
    (r".*[*?].*", "a wildcard would allow every new region unasked; list each region"),
    (
        rf"{_REGION}([a-z]|-.+)|[a-z]+\d-az\d",
        "that is a zone, and S3 and DynamoDB keep data in a whole region",
    ),
)


def regions(value: object) -> Regions:
    if value == []:
        raise ValueError("with no region allowed, nothing could be stored; name one, or remove the key")
    names = [name.lower() for name in validators.several(validators.text)(value)]
    for name in names:
        for pattern, reason in _NOT_REGIONS:
            if re.fullmatch(pattern, name):
                raise ValueError(f'"{name}": {reason}')
        if not re.fullmatch(_REGION, name):
            raise ValueError(
                f'"{name}" is not a region; write a list of names, such as ["eu-west-1", "eu-central-1"]'
            )
    return tuple(dict.fromkeys(names))


def _parameter(value: object) -> str:
    if not re.fullmatch(
        r"(arn:[\w-]+:ssm:[\w-]+:\d{12}:parameter/)?[\w./-]+", name := validators.text(value), re.ASCII
    ):
        raise ValueError('write the name or ARN of an SSM parameter, such as "/org/residency"')
    return name


@dataclass(frozen=True)
class Residency:
    """`[residency]`: the regions that payloads may be in."""

    allowed_regions: Regions | None = setting(regions, None)  # In order of preference. None allows all.
    enforce_in_transit: bool | None = setting(validators.flag, None)
    organisation_parameter: str | None = setting(_parameter, None)

    def __post_init__(self) -> None:
        if self.enforce_in_transit and not (self.allowed_regions or self.organisation_parameter):
            raise ValueError("enforce_in_transit has no list to enforce; add allowed_regions")

    def under(self, organisation: "Residency") -> "Residency":
        """This policy as it applies below the organisation's, which it may only narrow."""
        if wider := outside(self.allowed_regions, organisation.allowed_regions):
            raise InputError(
                f"[residency] allows {', '.join(wider)}, which the organisation's list in "
                f"{self.organisation_parameter} does not. Remove it, or run `redrive residency sync`."
            )
        if organisation.enforce_in_transit and self.enforce_in_transit is False:
            raise InputError(
                f"[residency] has enforce_in_transit = false, and {self.organisation_parameter} requires it. "
                "Remove the key, or run `redrive residency sync`."
            )
        return replace(
            self,
            allowed_regions=self.allowed_regions or organisation.allowed_regions,
            enforce_in_transit=bool(self.enforce_in_transit or organisation.enforce_in_transit),
        )


def of_organisation(text: str, name: str) -> Residency:
    """Read the parameter's value: regions with commas between them, or JSON with the keys of [residency]."""
    document = exact_json.parse_or_none(text)
    if not isinstance(document, dict):
        document = {"allowed_regions": document if isinstance(document, list) else text.split(",")}
    policy = validators.build(Residency, document, f"The SSM parameter {name}")
    if not policy.allowed_regions:
        raise InputError(f"The SSM parameter {name} has no allowed_regions. Ask its owner to add them.")
    return policy


def outside(some: Regions | None, allowed: Regions | None) -> list[str]:
    return [region for region in some or () if allowed and region not in allowed]


class Drift(StrEnum):
    """A way in which a list of regions differs from the organisation's."""

    ALLOWS_FORBIDDEN = "allows forbidden regions"
    OMITS_ALLOWED = "omits allowed regions"


def drift(allowed: Regions | None, organisation: Regions) -> list[Drift]:
    found = []
    if allowed is None or outside(allowed, organisation):
        found.append(Drift.ALLOWS_FORBIDDEN)
    if outside(organisation, allowed):
        found.append(Drift.OMITS_ALLOWED)
    return found
