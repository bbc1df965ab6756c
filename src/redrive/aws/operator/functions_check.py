"""For whatever keeps looking at a deployment: a command that follows a job, and the console."""

import time
from dataclasses import dataclass

from redrive.aws.operator.deployment import Deployment

_FRESHNESS = 5.0  # Seconds. An account may make few such calls to Lambda.


@dataclass
class FunctionsCheck:
    """Whether the deployment's functions were gone at the last look."""

    deployment: Deployment
    _are_gone: bool = False
    _next_look_at: float = 0

    def are_gone(self) -> bool:
        if time.time() >= self._next_look_at:
            self._are_gone = self.deployment.functions_are_gone()
            self._next_look_at = time.time() + _FRESHNESS
        return self._are_gone
