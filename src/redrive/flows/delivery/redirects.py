"""Refuses a redirect that cannot work, before any letter is touched."""

from collections.abc import Collection

from redrive.core import arn as arns
from redrive.core.delivery.reach import Reach
from redrive.core.errors import InputError, Option
from redrive.core.target_types import TargetType, target_type_of


def check_address(to: str, queues: Collection[str]) -> None:
    """`queues` are the DLQs that the letters came from."""
    if to in queues:
        raise InputError(Option("to"), " names the DLQ itself. Name the target that should get its letters.")
    if target_type_of(to) is TargetType.OTHER:
        raise InputError(
            f"Redrive cannot deliver to this type of target ({arns.of(to).service}). "
            "Name one of a type that docs/reference/targets.md lists."
        )


def check_reach(to: str, queue: str, reach: Reach) -> None:
    if reach.exists is False:
        raise InputError(f"{to} does not exist, or is hidden from whoever would send to it. Check the ARN.")
    if reach.allowed is False:
        raise InputError(
            f"The delivery role of {arns.short(queue)} may not send to {to}. "
            "Make it a target of a rule with that DLQ, or a fallback, and deploy."
        )


def check_group(group: str, to: str) -> None:
    if group and not to:
        raise InputError(Option("group-id"), " needs ", Option("to"), ", with the ARN to send to.")
    if group and target_type_of(to) not in (TargetType.SQS, TargetType.SNS):
        raise InputError(Option("group-id"), f" is for a queue or a topic, which {to} is not.")
