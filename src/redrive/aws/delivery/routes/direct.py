"""A queue's letter, or a producer's own record: it goes to its target as it is."""

from redrive.aws.clients import Clients
from redrive.aws.delivery.routes.base import Route
from redrive.core.letters.reasons import Reason
from redrive.core.origins import ParsedLetter


def find(clients: Clients, parsed: ParsedLetter, to: str) -> Route:
    reason = Reason.NOT_KNOWN_TO_BE_SAFE.text(origin=parsed.origin)
    return Route(to or parsed.target, manual_reason=reason)
