"""How each origin's letters reach their target. A new origin is one module, and one entry here."""

from collections.abc import Callable

from redrive.aws.clients import Clients
from redrive.aws.delivery.routes import direct, lambda_, rule, scheduler, sns
from redrive.aws.delivery.routes.base import Route
from redrive.core.letters.enums import Origin
from redrive.core.origins import ParsedLetter

# Each takes a letter and the address that it is redirected to, if any. Its answer serves every letter
# with the same sender and target, so it may read nothing else of this one.
ROUTES: dict[Origin, Callable[[Clients, ParsedLetter, str], Route]] = {
    Origin.RULE: rule.find,
    Origin.LAMBDA: lambda_.find,
    Origin.SCHEDULER: scheduler.find,
    Origin.SNS: sns.find,
    Origin.SQS: direct.find,
    Origin.UNKNOWN: direct.find,
}
