"""Asks dispatch a question, and waits. Only it has the delivery roles and the deployed settings."""

import json
from typing import Any

from redrive.aws.clients import Clients
from redrive.aws.errors import AWS_ERRORS, failure_of
from redrive.core.deployment.names import Names

_NO_LANE = "question"  # The dispatch of 0.1.0 reads only `lane`. It finds no work there, and answers null.


class NoAnswer(Exception):
    """Dispatch gave no answer. The message says why, and calls dispatch "it"."""


def ask(clients: Clients, names: Names, question: dict[str, Any]) -> Any:
    event = json.dumps({"lane": _NO_LANE, **question})
    try:
        reply = clients("lambda").invoke(FunctionName=names.function("dispatch"), Payload=event)
        body = reply["Payload"].read()
    except AWS_ERRORS as error:
        raise NoAnswer(f"invoking it failed with {failure_of(error).signature}") from None
    if reply.get("FunctionError"):
        raise NoAnswer("it failed, and its log says why")
    if (answer := json.loads(body or "null")) is None:
        raise NoAnswer("it is from an earlier release, so deploy again")
    return answer
