"""Scheduler's letter goes to its TARGET_ARN, whatever address the request in its body names."""

from dataclasses import replace
from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from redrive.aws.clients import Clients
from redrive.aws.delivery.routes.base import Route, look_up_sender, max_age, with_payload
from redrive.aws.delivery.targets import TARGET_CLASSES
from redrive.aws.delivery.targets.base import RequestInput, Target
from redrive.aws.errors import code_of
from redrive.core import arn as arns
from redrive.core.delivery.request import Refused
from redrive.core.letters.failure import Failure
from redrive.core.letters.signatures import KnownFailure, RouteCheck
from redrive.core.origins import ParsedLetter
from redrive.core.origins.scheduler_request import SchedulerRequest, Unwrapped
from redrive.core.target_types import target_type_of

_DISABLED = Failure.of(KnownFailure.SCHEDULE_DISABLED)
_REMOVED = Failure.of(KnownFailure.REMOVED_FROM_SCHEDULE)


def find(clients: Clients, parsed: ParsedLetter, to: str) -> Route:
    schedule = look_up_sender(
        RouteCheck.SCHEDULE, lambda: _look_up(clients, parsed.sender), redirected=bool(to)
    )
    if isinstance(schedule, Failure):
        return Route(to, reshape=partial(unwrap, None), owner_refusal=schedule)
    target = schedule.get("Target", {})
    if target and target["Arn"] != parsed.target and not to:
        raise Refused(_REMOVED)
    return Route(
        to or parsed.target,
        reshape=partial(unwrap, target.get("Input")),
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


def read_request(parsed: ParsedLetter, live_input: str | None = None) -> Unwrapped:
    # The request was built for the target that failed, even if the letter now goes to another.
    target_class = TARGET_CLASSES.get(target_type_of(parsed.target), Target)
    return target_class.unwrap(SchedulerRequest(parsed.document, live_input))


def unwrap(live_input: str | None, request_input: RequestInput) -> RequestInput:
    parsed = request_input.parsed
    unwrapped = read_request(parsed, live_input)
    request_input = with_payload(request_input, unwrapped.payload, group=parsed.group or unwrapped.group)
    return replace(request_input, parameters=unwrapped.parameters)
