"""What a deployment keeps for `redrive drill`, and how its letters are told from real ones."""

import re
from dataclasses import dataclass
from functools import lru_cache

from redrive.core.deployment.names import Names

LABEL = "drill"  # Ends the name of its DLQ, and is the name of its rule.
SOURCE, DETAIL_TYPE = "redrive.drill", "Drill"
TAP = "redrive-local-drills"  # The rule and queue by which `redrive local` learns of a drill.
# Whoever writes a drill's dead letter in EventBridge's place says so in this attribute.
STAND_IN = "Redrive.StandIn"

_DLQ = re.compile(rf".*:redrive-[a-z0-9-]+--{LABEL}")


@lru_cache(maxsize=1024)
def is_drill(queue: str) -> bool:
    """By the DLQ, never by the message, so that no real letter can pass for a drill's."""
    return bool(_DLQ.fullmatch(queue))


@dataclass(frozen=True)
class DrillNames:
    """The names of the drill's resources."""

    names: Names

    @property
    def bus(self) -> str:
        """The drill has its own bus, since a rule of the user's may match every event on a shared one."""
        return f"{self.names.prefix}-{LABEL}"

    @property
    def dlq(self) -> str:
        return self.names.queue_prefix + LABEL

    @property
    def target(self) -> str:
        """The queue that refuses EventBridge."""
        return f"{self.bus}-target"

    @property
    def witness(self) -> str:
        """The rule's other target, which gets each event once, from EventBridge."""
        return f"{self.bus}-witness"
