"""What every origin's route provides."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from redrive.aws.delivery.targets.base import RequestInput
from redrive.core.letters.failure import Failure
from redrive.core.policy.age_limit import LONGEST_EVENT_AGE
from redrive.core.util import exact_json


@dataclass(frozen=True, slots=True)
class Route:
    """What the parcels of one sender for one target have in common. `Parcel` explains the last four."""

    address: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    reshape: Callable[[RequestInput], RequestInput] | None = (
        None  # Where the body is not what the target gets.
    )
    own_max_age: float = LONGEST_EVENT_AGE
    owner_refusal: Failure | None = None
    whole_event: bool = False
    manual_reason: str = ""


def max_age(target: Mapping[str, Any]) -> float:
    return float(target.get("RetryPolicy", {}).get("MaximumEventAgeInSeconds", LONGEST_EVENT_AGE))


def carrying(request_input: RequestInput, payload: str, **changes: Any) -> RequestInput:
    parsed = replace(
        request_input.parsed, payload=payload, document=exact_json.parse_or_none(payload), **changes
    )
    return request_input._replace(parsed=parsed)
