"""Lambda's letter goes back to its function, and waits for the answer where it can.

The answer shows whether a fix works, and a failure cannot come back as a new letter.
"""

from redrive.aws.clients import Clients
from redrive.aws.delivery.routes.base import Route
from redrive.aws.errors import refusing
from redrive.core import arn as arns
from redrive.core.letters.reasons import Reason
from redrive.core.letters.signatures import RouteCheck
from redrive.core.origins import ParsedLetter
from redrive.core.target_types import TargetType, target_type_of
from redrive.core.util import units

# A function's timeout leaves out its start-up, to which Lambda allows this long.
COLD_START = 10


def find(clients: Clients, parsed: ParsedLetter, to: str) -> Route:
    address = to or parsed.target
    if target_type_of(address) is not TargetType.LAMBDA:
        return Route(address)
    with refusing(RouteCheck.FUNCTION):
        live = clients("lambda", arns.of(address).region).get_function_configuration(FunctionName=address)
    if "DurableConfig" in live:
        return Route(address, manual_reason=Reason.DURABLE_FUNCTION.text())
    if (needed := live["Timeout"] + COLD_START) > clients.timeout:
        return Route(address, manual_reason=Reason.SLOW_FUNCTION.text(time=units.span(needed)))
    return Route(address, {"InvocationType": "RequestResponse"})
