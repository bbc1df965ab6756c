"""How old a letter may be and still be sent automatically."""

from redrive.core.config.schema import Config
from redrive.core.letters.reasons import Reason
from redrive.core.util import units

# The longest that EventBridge lets a target wait, and so the limit until the target's own is known.
LONGEST_EVENT_AGE = 86400.0


def resolve(
    config: Config, target: str, destination: str = "", own_max_age: float = LONGEST_EVENT_AGE
) -> float:
    """The `max_age` set for a letter's target or for where it is sent instead, whichever is shorter.

    With neither set, it is the maximum event age on the live route.
    """
    limit = config.for_target(target).max_age
    if destination and destination != target and (other := config.for_target(destination).max_age):
        limit = min(limit or other, other)
    return limit or own_max_age


def reason_if_too_old(age: float, limit: float) -> str | None:
    return Reason.OLDER_THAN_MAX_AGE.text(limit=units.span(limit)) if age > limit else None
