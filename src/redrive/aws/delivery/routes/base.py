"""What every origin's route provides."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from redrive.aws.delivery.targets.base import RequestInput
from redrive.aws.errors import refusing
from redrive.core.delivery.request import Refused
from redrive.core.letters.failure import Failure
from redrive.core.letters.signatures import RouteCheck
from redrive.core.policy.age_limit import LONGEST_EVENT_AGE

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Route:
    """How one sender's letters reach one target now. `Request` explains the last six fields."""

    address: str  # The ARN that is called.
    parameters: Mapping[str, Any] = field(default_factory=dict)
    # Given where the letter's body is not what the target gets.
    reshape: Callable[[RequestInput], RequestInput] | None = None
    own_max_age: float = LONGEST_EVENT_AGE
    owner_refusal: Failure | None = None
    whole_event: bool = False
    manual_reason: str = ""
    wait: float = 0
    outcome_unknown: bool = False


def look_up_sender(check: RouteCheck, look_up: Callable[[], T], *, redirected: bool) -> T | Failure:
    """The live rule or schedule. Raises Refused if it cannot be read.

    A redirect must work after its sender is gone, so it gets that failure as a value. Deleting a sender
    also deletes our permission to read it, so a denial counts as gone too.
    """
    try:
        with refusing(check):
            return look_up()
    except Refused as refusal:
        if redirected and refusal.failure.cause.is_refusal:
            return refusal.failure
        raise


def max_age(target: Mapping[str, Any]) -> float:
    return float(target.get("RetryPolicy", {}).get("MaximumEventAgeInSeconds", LONGEST_EVENT_AGE))


def with_payload(request_input: RequestInput, payload: str, **changes: Any) -> RequestInput:
    return replace(request_input, parsed=request_input.parsed.with_payload(payload, **changes))
