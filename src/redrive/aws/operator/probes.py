"""Whether a target exists, as far as the caller's own credentials can tell."""

from redrive.aws.clients import Clients
from redrive.aws.delivery import reach
from redrive.aws.delivery.targets import TARGET_CLASSES
from redrive.aws.errors import AWS_ERRORS
from redrive.core import arn as arns
from redrive.core.target_types import target_type_of


def exists(clients: Clients, account: str, target: str) -> bool | None:
    """None if it cannot be told. `account` is the caller's own."""
    target_class = TARGET_CLASSES.get(target_type_of(target))
    if target_class is None:
        return None
    try:
        return target_class(arns.of(target), clients).exists(account)
    except AWS_ERRORS:
        return None


def exists_for_sender(clients: Clients, account: str, target: str) -> bool | None:
    """As `exists`, for a caller who may have no more than the permissions that sending takes."""
    found = reach.look_up(clients, account, target).exists
    return exists(clients, account, target) if found is None else found
