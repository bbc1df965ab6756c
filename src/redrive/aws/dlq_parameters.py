"""What a stack says of each of its DLQs, in an SSM parameter."""

import json
from typing import Any

from botocore.exceptions import ClientError

from redrive.aws.clients import Clients
from redrive.aws.errors import code_of
from redrive.core import arn as arns
from redrive.core.deployment.names import Names
from redrive.core.incidents.claims import Claims


def announced(clients: Clients, names: Names, queue: arns.Arn) -> dict[str, Any]:
    """The ARNs of its delivery `role` and of any `relay` and `function`, and any `team` and `teams`."""
    name = names.role_parameter(queue.account, queue.resource)
    return dict(json.loads(clients("ssm").get_parameter(Name=name)["Parameter"]["Value"]))


def function_of(clients: Clients, names: Names, queue: str) -> str:
    """The durable function that a DLQ was made for. Empty for any other queue."""
    return str(_announced_if_any(clients, names, queue).get("function", ""))


def claims_of(clients: Clients, names: Names, queue: str) -> Claims:
    found = _announced_if_any(clients, names, queue)
    return Claims(found.get("team", ""), found.get("teams", {}))


def _announced_if_any(clients: Clients, names: Names, queue: str) -> dict[str, Any]:
    try:
        return announced(clients, names, arns.of(queue))
    except ClientError as error:
        if code_of(error) != "ParameterNotFound":
            raise
        return {}
