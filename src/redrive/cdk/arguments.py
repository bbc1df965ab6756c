"""Checks the types of the construct's arguments, which jsii would report late and in its own terms."""

from collections.abc import Callable
from os import PathLike

from aws_cdk import Duration, RemovalPolicy
from constructs import Construct

from redrive.core.errors import InputError

_WHOLE_NUMBER = ("a whole number, such as 3", lambda value: type(value) is int)

# For each argument: what it must be, and the test of that. CDK's interfaces cannot be given to isinstance.
_EXPECTED: dict[str, tuple[str, Callable[[object], bool]]] = {
    "source": (
        "a rule, bus, function, schedule, queue, subscription or stack that this app defines",
        lambda value: hasattr(value, "node") and Construct.is_construct(value),
    ),
    "retry_attempts": _WHOLE_NUMBER,
    "max_receive_count": _WHOLE_NUMBER,
    "max_event_age": ("a Duration, such as Duration.hours(2)", lambda value: isinstance(value, Duration)),
    "dead_letter_queue": (
        "an sqs.IQueue; for an ARN, use sqs.Queue.from_queue_arn()",
        lambda value: hasattr(value, "queue_arn") and hasattr(value, "node"),
    ),
    "encryption_key": (
        "a kms.IKey; for an ARN, use kms.Key.from_key_arn()",
        lambda value: hasattr(value, "key_arn") and hasattr(value, "node"),
    ),
    "removal_policy": (
        "RemovalPolicy.DESTROY, RETAIN or RETAIN_ON_UPDATE_OR_DELETE",
        lambda value: isinstance(value, RemovalPolicy) and value is not RemovalPolicy.SNAPSHOT,
    ),
    "alarms": ("True or False", lambda value: isinstance(value, bool)),
    "team": ('the name of a team, such as "payments"', lambda value: isinstance(value, str)),
    "name": ('the name of a deployment, such as "default"', lambda value: isinstance(value, str)),
    "config": ("the path of a settings file, or None", lambda value: isinstance(value, str | PathLike)),
}


def require(**arguments: object) -> None:
    for name, value in arguments.items():
        expected, accepts = _EXPECTED[name]
        if not accepts(value):
            is_plain = isinstance(value, str | int | float | RemovalPolicy | None)
            given = repr(value) if is_plain else f"a {type(value).__name__}"
            raise InputError(f"{name} is {given}. It must be {expected}.")


def check_optional(**arguments: object) -> None:
    require(**{name: value for name, value in arguments.items() if value is not None})


def seconds_of(max_event_age: Duration | None) -> int | None:
    if max_event_age is None:
        return None
    if max_event_age.is_unresolved() or (seconds := max_event_age.to_seconds(integral=False)) % 1:
        raise InputError("max_event_age must be whole seconds, and known at synthesis.")
    return int(seconds)
