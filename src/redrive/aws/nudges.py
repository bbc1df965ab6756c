"""Starts dispatch or the sweep without waiting for it."""

import json
from dataclasses import dataclass

from redrive.aws.clients import Clients
from redrive.aws.errors import AWS_ERRORS, failure_of
from redrive.core.deployment.names import FunctionName, Names
from redrive.flows.ports import Log


@dataclass(frozen=True)
class LambdaNudges:
    """Nudges dispatch and the sweep by asynchronous Lambda invocations. A failed one is only logged."""

    clients: Clients
    names: Names
    log: Log

    def dispatch(self, lane: str) -> None:
        self._invoke("dispatch", {"lane": lane})

    def alerts(self) -> None:
        # This sweep starts no dispatch, so no chain of invocations grows until Lambda cuts it.
        self._invoke("sweep", {"only": "alerts"})

    def _invoke(self, function_name: FunctionName, event: dict[str, str]) -> None:
        try:
            self.clients("lambda").invoke(
                FunctionName=self.names.function(function_name),
                InvocationType="Event",
                Payload=json.dumps(event),
            )
        except AWS_ERRORS as error:
            self.log("nudge failed", function=function_name, signature=failure_of(error).signature)
