"""What a stack says of each of its DLQs, in an SSM parameter."""

from typing import NamedTuple

from botocore.exceptions import ClientError

from redrive.aws.clients import Clients
from redrive.aws.errors import code_of
from redrive.core import arn as arns
from redrive.core.deployment.names import Names
from redrive.core.incidents.claims import Claims
from redrive.core.util import exact_json


class DlqParameter(NamedTuple):
    """One DLQ's parameter. Each part is empty if the parameter lacks it."""

    role: str = ""  # The ARN of the delivery role.
    relay: str = ""  # The ARN of the state machine that calls API destinations.
    function: str = ""  # The ARN of the durable function that the DLQ was made for.
    claims: Claims = Claims()


def parse(value: str) -> DlqParameter:
    """A team's own template may have written anything, so a part in the wrong form counts as absent."""
    document = exact_json.parse_or_none(value)

    def arn_at(key: str, service: str) -> str:
        arn = arns.parse(exact_json.text_at(document, key).strip())
        return str(arn) if arn and arn.service == service else ""

    teams = exact_json.dig(document, "teams")
    teams = teams if isinstance(teams, dict) else {}
    sources = {team: claimed for team, claimed in teams.items() if isinstance(claimed, list)}
    claims = Claims(exact_json.text_at(document, "team"), sources)
    return DlqParameter(
        arn_at("role", "iam"), arn_at("relay", "states"), arn_at("function", "lambda"), claims
    )


def name_of(names: Names, queue: str) -> str:
    arn = arns.of(queue)
    return names.role_parameter(arn.account, arn.resource)


def read(clients: Clients, names: Names, queue: str) -> DlqParameter:
    return parse(clients("ssm").get_parameter(Name=name_of(names, queue))["Parameter"]["Value"])


def read_if_any(clients: Clients, names: Names, queue: str) -> DlqParameter:
    try:
        return read(clients, names, queue)
    except ClientError as error:
        if code_of(error) != "ParameterNotFound":
            raise
        return DlqParameter()
