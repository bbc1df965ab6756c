"""What a delivery role must know of some targets, and their ARNs do not say. Each is a table of a queue."""

from dataclasses import dataclass

from redrive.core import arn as arns
from redrive.core.config import validators
from redrive.core.config.validators import PLACE, arn_like, setting, several

HERE = "eu-west-1:111122223333"
role_arn = arn_like(r"iam::\d{12}:role/[^*?]+", "iam::111122223333:role/name")


def _named(service: str, type_: str, name: str) -> validators.Reader[str]:
    return arn_like(rf"{service}:{PLACE}:{type_}/{name}", f"{service}:{HERE}:{type_}/name")


_NAME_AND_ID = r"[\w.-]+(/[\w-]+)?"
_NAME_AND_REVISION = r"[\w-]+(:\d+)?"
# The characters that EventBridge allows. With no braces among them, it cannot hold a policy variable.
_endpoint = validators.matching(
    r"https://(?!\*+($|/))[\w%()!~*';:@&=+$,.-]+([/?][\w%()!~*';:@&=+$,./?-]*)?",
    'write a URL with its host, such as "https://api.example.com/orders/*"',
)


def _check_together(one: str, other: str) -> None:
    first, second = arns.of(one), arns.of(other)
    if (first.account, first.region) != (second.account, second.region):
        raise ValueError(f"{other} is not in the account and region of {one}; correct one of them")


@dataclass(frozen=True)
class ApiDestination:
    """`[[queue.api_destination]]`: what the relay may use and call."""

    arn: str = setting(_named("events", "api-destination", _NAME_AND_ID))
    connection: str = setting(_named("events", "connection", _NAME_AND_ID))
    endpoint: str = setting(_endpoint)

    def __post_init__(self) -> None:
        _check_together(self.arn, self.connection)


@dataclass(frozen=True)
class EcsTask:
    """`[[queue.ecs_task]]`: a task that may be run on a cluster, and the roles that it is given."""

    arn: str = setting(_named("ecs", "cluster", r"[\w-]+"))
    definition: str = setting(_named("ecs", "task-definition", _NAME_AND_REVISION))
    roles: tuple[str, ...] = setting(several(role_arn), ())

    def __post_init__(self) -> None:
        _check_together(self.arn, self.definition)


@dataclass(frozen=True)
class BatchJob:
    """`[[queue.batch_job]]`: a job that may be submitted to a job queue."""

    arn: str = setting(_named("batch", "job-queue", r"[\w-]+"))
    definition: str = setting(_named("batch", "job-definition", _NAME_AND_REVISION))

    def __post_init__(self) -> None:
        _check_together(self.arn, self.definition)


TargetDetails = ApiDestination | EcsTask | BatchJob
