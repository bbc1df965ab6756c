"""Scheduler's letter goes to its TARGET_ARN, whatever address the request in its body names."""

from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from redrive.aws.clients import Clients
from redrive.aws.delivery.routes.base import Route, carrying, max_age
from redrive.aws.delivery.targets.base import RequestInput
from redrive.aws.errors import code_of, refusing
from redrive.core import arn as arns
from redrive.core.delivery.request import Refused
from redrive.core.letters.failure import Failure
from redrive.core.letters.signatures import KnownFailure, RouteCheck
from redrive.core.origins import ParsedLetter, scheduler_request

_DISABLED = Failure.of(KnownFailure.SCHEDULE_DISABLED)
_REMOVED = Failure.of(KnownFailure.REMOVED_FROM_SCHEDULE)


def find(clients: Clients, parsed: ParsedLetter, to: str) -> Route:
    try:
        with refusing(RouteCheck.SCHEDULE):
            schedule = _look_up(clients, parsed.sender)
    except Refused as refusal:
        if to and refusal.failure.cause.stops_lane:
            return Route(to, reshape=partial(_unwrap, None), owner_refusal=refusal.failure)
        raise
    target = schedule.get("Target", {})
    if target and target["Arn"] != parsed.target and not to:
        raise Refused(_REMOVED)
    return Route(
        to or parsed.target,
        reshape=partial(_unwrap, target.get("Input")),
        own_max_age=max_age(target),
        owner_refusal=_DISABLED if schedule.get("State") == "DISABLED" else None,
    )


def _look_up(clients: Clients, schedule_arn: str) -> dict[str, Any]:
    arn = arns.of(schedule_arn)
    group, _, name = arn.name.rpartition("/")
    try:
        return dict(clients("scheduler", arn.region).get_schedule(Name=name, GroupName=group or "default"))
    except ClientError as error:
        # A schedule may delete itself after its last run, even if that run failed.
        if code_of(error) == "ResourceNotFoundException":
            return {}
        raise


def _unwrap(live_input: str | None, request_input: RequestInput) -> RequestInput:
    call = scheduler_request.unwrap(request_input.parsed, live_input)
    return carrying(request_input, call.payload, group=call.group)._replace(parameters=call.parameters)
