"""What a stack says of each of its DLQs, in an SSM parameter."""

import json

from botocore.exceptions import ClientError

from redrive.aws.clients import Clients
from redrive.aws.errors import code_of
from redrive.core import arn as arns
from redrive.core.deployment.names import Names


def announced(clients: Clients, names: Names, queue: arns.Arn) -> dict[str, str]:
    """The ARNs of the queue's delivery `role`, and of any `relay` and `function`."""
    name = names.role_parameter(queue.account, queue.resource)
    return dict(json.loads(clients("ssm").get_parameter(Name=name)["Parameter"]["Value"]))


def function_of(clients: Clients, names: Names, queue: str) -> str:
    """The durable function that a DLQ was made for. Empty for any other queue."""
    try:
        return announced(clients, names, arns.of(queue)).get("function", "")
    except ClientError as error:
        if code_of(error) != "ParameterNotFound":
            raise
        return ""
