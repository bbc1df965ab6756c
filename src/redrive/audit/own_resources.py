"""Tells a Redrive deployment's own resources from the user's, whatever the deployment is named."""

import re
from collections.abc import Iterable

from redrive.audit.snapshot import ScannedTarget
from redrive.core.deployment import drills
from redrive.core.deployment.names import FunctionName, Names
from redrive.core.errors import InputError

PARAMETERS = "/redrive/"

_DEPLOYMENT = r"[a-z0-9-]{1,16}"


def is_function(arn: str, function_name: FunctionName) -> bool:
    return bool(re.search(rf":function:redrive-{_DEPLOYMENT}-{function_name}(:|$)", arn))


def deployment_of_triage(function: str) -> Names | None:
    """The deployment whose triage function this is, if it is one."""
    found = re.search(rf":function:redrive-({_DEPLOYMENT})-triage(:|$)", function)
    try:
        return Names(found[1]) if found else None
    except InputError:
        return None


def is_rule(targets: Iterable[ScannedTarget]) -> bool:
    """A sweep that is missed is made up for a minute later, and a drill's target fails on purpose."""
    return any(
        is_function(each.arn, "sweep") or drills.is_drill(each.dlq) or each.arn.endswith(f":{drills.TAP}")
        for each in targets
    )


def is_topic(parameter: str) -> bool:
    return bool(re.fullmatch(rf"{PARAMETERS}{_DEPLOYMENT}(/teams/[a-z0-9-]+)?/alarm-topic", parameter))
