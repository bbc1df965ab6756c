"""What can be known of a redirect's target without sending to it."""

from typing import NamedTuple


class Reach(NamedTuple):
    """Whether a target is there, and whether whoever delivers may send to it. None if that cannot be told."""

    exists: bool | None = None
    allowed: bool | None = None
    needs_targets_policy: bool = False  # The sender's own policies do not allow it, but the target's could.
