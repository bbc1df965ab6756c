"""A rule's letter goes to the target that failed, with that target's live parameters."""

from collections.abc import Mapping
from typing import Any

from redrive.aws.clients import Clients
from redrive.aws.delivery.routes.base import Route, look_up_sender, max_age
from redrive.aws.delivery.targets.request_input import TRANSFORMS, transforms
from redrive.aws.events import rules
from redrive.core.delivery.request import Refused, Unsendable
from redrive.core.letters.failure import Failure
from redrive.core.letters.signatures import KnownFailure, RouteCheck
from redrive.core.origins import ParsedLetter

_DISABLED = Failure.of(KnownFailure.RULE_DISABLED)
_REMOVED = Failure.of(KnownFailure.REMOVED_FROM_RULE)
# The body is already transformed, so these cannot change what is sent.
_NOT_SENT = ("Id", "RoleArn", "RetryPolicy", "DeadLetterConfig", *TRANSFORMS)


def find(clients: Clients, parsed: ParsedLetter, to: str) -> Route:
    address = to or parsed.target
    rule = look_up_sender(RouteCheck.RULE, lambda: rules.look_up(clients, parsed.sender), redirected=bool(to))
    if isinstance(rule, Failure):
        return Route(to, owner_refusal=rule)
    listed = [target for target in rule.targets if target["Arn"] == address]
    if not listed and not to:
        raise Refused(_REMOVED)
    # A redirect may go to a target that the rule does not list, which then has no parameters.
    first, *others = listed or [{}]
    if any(_request_parameters(other) != _request_parameters(first) for other in others):
        raise Unsendable(
            "the rule lists this target twice with different parameters, and the letter names neither"
        )
    # The body may be the work of any transformer on the target that failed.
    parameters = dict(first)
    for target in rule.targets:
        if target["Arn"] in (address, parsed.target):
            parameters |= transforms(target)
    if len(listed) > 1 and transforms(parameters):
        parameters = _any_template(parameters)
    return Route(
        address,
        parameters,
        own_max_age=min(map(max_age, listed or [first])),
        owner_refusal=None if rule.enabled else _DISABLED,
        whole_event=len(listed) == 1 and not transforms(parameters),
    )


def _request_parameters(target: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in target.items() if key not in _NOT_SENT}


def _any_template(parameters: dict[str, Any]) -> dict[str, Any]:
    """Transformed, but by which of several templates nobody can say."""
    return _request_parameters(parameters) | {"InputTransformer": {}}
