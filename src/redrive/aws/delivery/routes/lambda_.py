"""Lambda's letter goes back to its function, and Redrive waits for the answer wherever it can.

The answer shows whether a fix works, and a failure cannot come back as a new letter.
"""

from collections.abc import Mapping
from typing import Any

from redrive.aws.clients import Clients
from redrive.aws.delivery.routes.base import Route
from redrive.aws.errors import refusing
from redrive.core import arn as arns
from redrive.core.deployment.limits import LONGEST_WAIT
from redrive.core.letters.reasons import Reason
from redrive.core.letters.signatures import RouteCheck
from redrive.core.origins import ParsedLetter
from redrive.core.target_types import LATEST, TargetType, is_unqualified, target_type_of
from redrive.core.util import units

# A function's timeout leaves out its start-up, to which Lambda allows this long.
COLD_START = 10


def find(clients: Clients, parsed: ParsedLetter, to: str) -> Route:
    address = to or parsed.target
    if target_type_of(address) is not TargetType.LAMBDA:
        return Route(address)
    with refusing(RouteCheck.FUNCTION):
        live = clients("lambda", arns.of(address).region).get_function_configuration(FunctionName=address)
    wait = live["Timeout"] + COLD_START
    if can_wait_for(live):
        return Route(address, {"InvocationType": "RequestResponse"}, wait=wait)
    if "DurableConfig" in live:
        # Lambda refuses to invoke one by an unqualified ARN.
        qualifier = {"Qualifier": LATEST} if is_unqualified(address) else {}
        return Route(address, qualifier, manual_reason=Reason.DURABLE_FUNCTION.text(), outcome_unknown=True)
    reason = Reason.SLOW_FUNCTION.text(time=units.span(wait))
    return Route(address, manual_reason=reason, outcome_unknown=True)


def can_wait_for(live_configuration: Mapping[str, Any]) -> bool:
    is_durable = "DurableConfig" in live_configuration
    return not is_durable and live_configuration["Timeout"] + COLD_START <= LONGEST_WAIT
