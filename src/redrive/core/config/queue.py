"""`[[queue]]`: a DLQ that exists already, and stays its owner's."""

from dataclasses import dataclass

from redrive.core import arn as arns
from redrive.core.config import validators
from redrive.core.config.validators import arn_like, one_of, setting, several
from redrive.core.letters.enums import Mode

_HERE = "eu-west-1:111122223333"
# Each of these ends up in a policy, where a wildcard would grant more than the file shows.
_queue = arn_like(rf"sqs:{validators.PLACE}:[\w-]{{1,80}}(\.fifo)?", f"sqs:{_HERE}:orders-dlq")
_rule = arn_like(rf"events:{validators.PLACE}:rule/[\w./-]*[\w.-]", f"events:{_HERE}:rule/shop/orders")
_role = arn_like(r"iam::\d{12}:role/[^*?]+", "iam::111122223333:role/redrive-delivery")
_function = arn_like(rf"lambda:{validators.PLACE}:function:[\w:$.-]+", f"lambda:{_HERE}:function:charge")
_subscription = arn_like(rf"sns:{validators.PLACE}:[\w.-]+:[\w-]+", f"sns:{_HERE}:news:<subscription id>")


def target_arn(value: object) -> str:
    arn = arns.of(validators.arn()(value))
    # In an API's path, * stands for a parameter. A log group's ARN may end in :*.
    if arn.service != "execute-api" and {"*", "?"} & set(arn.resource.removesuffix(":*")):
        raise ValueError("a wildcard would let Redrive send to more than one target; write each ARN in full")
    return str(arn)


@dataclass(frozen=True)
class QueueSection:
    """One `[[queue]]` of the file."""

    arn: str = setting(_queue)
    rules: tuple[str, ...] = setting(several(_rule), ())
    targets: tuple[str, ...] = setting(several(target_arn), ())
    role: str | None = setting(_role, None)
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

    @property
    def region(self) -> str:
        return arns.of(self.arn).region

    @property
    def owner(self) -> str:
        """Whose letters these are, where the messages do not say."""
        return self.function or self.subscription or ""
