"""The table that describes a live API destination, task or job, as `init` writes it."""

from collections.abc import Iterable
from dataclasses import replace
from urllib.parse import urlsplit

from redrive.audit.snapshot import ScannedDestination, ScannedTarget, Snapshot
from redrive.core import arn as arns
from redrive.core.config import validators
from redrive.core.config.target_details import ApiDestination, BatchJob, EcsTask, TargetDetails
from redrive.core.errors import InputError
from redrive.core.target_types import TargetType, target_type_of


def of(snapshot: Snapshot, target: ScannedTarget) -> TargetDetails | None:
    """None if it needs none, or could not be read. It is checked as the file will be."""
    resource, task = snapshot.resources.get(target.arn), snapshot.tasks.get(target.definition)
    # A team's every release makes a new revision.
    job = {"arn": target.arn, "definition": arns.without_revision(target.definition)}
    try:
        if isinstance(resource, ScannedDestination):
            reach = {"connection": resource.connection, "endpoint": _host_of(resource.endpoint)}
            return validators.build(ApiDestination, {"arn": target.arn, **reach})
        if target.target_type is TargetType.ECS and task:
            return validators.build(EcsTask, {**job, "roles": list(task.roles)})
        if target.target_type is TargetType.BATCH:
            return validators.build(BatchJob, job)
    except (InputError, ValueError):
        pass
    return None


def _host_of(endpoint: str) -> str:
    """A webhook's path or query is often its secret, and the file is committed."""
    url = urlsplit(endpoint)
    if "@" in url.netloc:
        raise ValueError("The host cannot be written without the password before it.")
    return f"https://{url.netloc}/*" if url.path else f"https://{url.netloc}"


def table_name(details: TargetDetails) -> str:
    return target_type_of(details.arn).spec.details_table


def values(details: TargetDetails) -> dict[str, str | list[str]]:
    return {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in vars(details).items()
        if value
    }


def merged(tables: Iterable[TargetDetails]) -> list[TargetDetails]:
    """One table for each destination or definition, however many rules and revisions lead to it."""
    found: dict[TargetDetails, TargetDetails] = {}
    for each in tables:
        key = replace(each, roles=()) if isinstance(each, EcsTask) else each
        first = found.setdefault(key, each)
        if isinstance(first, EcsTask) and isinstance(each, EcsTask):
            found[key] = with_roles_of(first, each)
    return list(found.values())


def with_roles_of(task: EcsTask, other: EcsTask) -> EcsTask:
    return replace(task, roles=(*task.roles, *(role for role in other.roles if role not in task.roles)))
