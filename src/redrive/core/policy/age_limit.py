"""How old a letter may be and still be sent automatically."""

from redrive.core.letters.reasons import Reason
from redrive.core.util import units

# The longest that EventBridge lets a target wait, and so the limit until the target's own is known.
LONGEST_EVENT_AGE = 86400.0


def reason_if_too_old(age: float, limit: float) -> str | None:
    return Reason.OLDER_THAN_MAX_AGE.text(limit=units.span(limit)) if age > limit else None
