"""`[[queue]]`: a DLQ that exists already, and stays its owner's."""

from collections.abc import Iterable
from dataclasses import dataclass

from redrive.core import arn as arns
from redrive.core.config import validators
from redrive.core.config.target_details import (
    HERE,
    ApiDestination,
    BatchJob,
    EcsTask,
    TargetDetails,
    role_arn,
)
from redrive.core.config.validators import arn_like, one_of, setting, several, tables
from redrive.core.letters.enums import Mode
from redrive.core.target_types import DELIVERABLE_TYPES, TargetType, target_type_of
from redrive.core.util import globs

# Each of these ends up in a policy, where a wildcard would grant more than the file shows.
_queue = arn_like(rf"sqs:{validators.PLACE}:[\w-]{{1,80}}(\.fifo)?", f"sqs:{HERE}:orders-dlq")
_rule = arn_like(rf"events:{validators.PLACE}:rule/[\w./-]*[\w.*-]", f"events:{HERE}:rule/shop/orders")
_function = arn_like(rf"lambda:{validators.PLACE}:function:[\w:$.-]+", f"lambda:{HERE}:function:charge")
_subscription = arn_like(rf"sns:{validators.PLACE}:[\w.-]+:[\w-]+", f"sns:{HERE}:news:<subscription id>")


def target_arn(value: object) -> str:
    arn = arns.of(validators.arn()(value))
    # In an API's path, * stands for a parameter. A log group's ARN may end in :*.
    if arn.service != "execute-api" and {"*", "?"} & set(arn.resource.removesuffix(":*")):
        raise ValueError("a wildcard would let Redrive send to more than one target; write each ARN in full")
    return str(arn)


def _wildcard(value: object) -> arns.Arn | None:
    """The ARN, if it has a wildcard. That may only end it, so the file shows how far it reaches."""
    text = validators.text(value)
    if not {"*", "?"} & set(text):
        return None
    arn = arns.parse(text)
    if arn and arn.service == "execute-api":
        return None
    if not (arn and arn.region and arn.account):
        raise ValueError(
            "a wildcard must stay within one service, region and account; "
            f"write those in full, as in arn:aws:sqs:{HERE}:orders-*"
        )
    if {"*", "?"} & set(arn.resource.removesuffix("*")):
        raise ValueError("the only wildcard is one * at the end; shorten the ARN to end there")
    return arn


def _rules(value: object) -> str:
    arn = _wildcard(value)
    return _rule(str(arn._replace(resource="rule/*")) if arn and arn.resource == "*" else value)


def _targets(value: object) -> str:
    if (arn := _wildcard(value)) is None:
        return target_arn(value)
    if target_type_of(str(arn)) is not TargetType.OTHER:
        return str(arn)
    # Rights are granted by the type of target, so the ARN has to show it.
    starts = [
        f"{each.spec.resource_prefix}*" for each in DELIVERABLE_TYPES if each.spec.service == arn.service
    ]
    if not starts:
        raise ValueError(f"Redrive cannot deliver to {arn.service}; remove it")
    if arn.resource != "*" or len(starts) > 1:
        raise ValueError(f"the wildcard hides the type of target; end the ARN with {' or '.join(starts)}")
    return str(arn._replace(resource=starts[0]))


def covers(listed: Iterable[str], arn: str) -> bool:
    """Whether a queue's `rules` or `targets` take in this ARN."""
    if target_type_of(arn) is TargetType.LOGS:
        arn = f"{arn.removesuffix(':*')}:*"
        listed = [f"{each.removesuffix(':*')}:*" for each in listed]
    return any(each == arn or ("*" in each and globs.matches(arn, each)) for each in listed)


@dataclass(frozen=True)
class QueueSection:
    """One `[[queue]]` of the file."""

    arn: str = setting(_queue)
    rules: tuple[str, ...] = setting(several(_rules), ())
    targets: tuple[str, ...] = setting(several(_targets), ())
    api_destination: tuple[ApiDestination, ...] = setting(tables(ApiDestination, "queue.api_destination"), ())
    ecs_task: tuple[EcsTask, ...] = setting(tables(EcsTask, "queue.ecs_task"), ())
    batch_job: tuple[BatchJob, ...] = setting(tables(BatchJob, "queue.batch_job"), ())
    role: str | None = setting(role_arn, None)
    function: str | None = setting(_function, None)
    subscription: str | None = setting(_subscription, None)
    mode: Mode = setting(one_of(Mode), Mode.MANUAL)
    alarms: bool = setting(validators.flag, True)

    def __post_init__(self) -> None:
        if self.function and self.subscription:
            raise ValueError("function and subscription each name the queue's one owner; keep one of them")
        if self.arn in self.targets:
            raise ValueError("targets lists the queue itself, so letters would go round for ever; remove it")
        for rule in self.rules:
            if arns.of(rule).region != self.region:
                raise ValueError(f"{rule} cannot write to a queue in {self.region}; remove it from rules")
        for each in self.details:
            if not covers(self.targets, each.arn):
                raise ValueError(
                    f"{each.arn} has a table, but is not in targets; add it, or remove the table"
                )
        for each in self.api_destination:
            if arns.of(each.arn).region != self.region:
                raise ValueError(f"a rule in {self.region} cannot call {each.arn}; remove its table")

    @property
    def details(self) -> tuple[TargetDetails, ...]:
        return *self.api_destination, *self.ecs_task, *self.batch_job

    @property
    def region(self) -> str:
        return arns.of(self.arn).region

    @property
    def owner(self) -> str:
        """Whose letters these are, where the messages do not say."""
        return self.function or self.subscription or ""
