"""`[[rule]]`: a rule that Redrive makes and protects, for targets that exist already."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from redrive.core import arn as arns
from redrive.core.config import event_pattern, queue, validators
from redrive.core.config.validators import matching, setting, text
from redrive.core.target_types import TargetType, target_type_of

_MAX_TARGETS = 5

_name = matching(r"[\w.-]{1,64}", "write up to 64 letters, digits, dots, hyphens and underscores")
_bus = matching(
    rf"(arn:aws[a-z-]*:events:{validators.PLACE}:event-bus/)?[\w./-]{{1,256}}", "write a bus's name or ARN"
)
_schedule = matching(
    r"rate\((1 (minute|hour|day)|(?!1 )[1-9]\d* (minute|hour|day)s)\)|cron\(\S+( \S+){5}\)",
    'write it like "rate(1 hour)", "rate(5 minutes)" or "cron(0 8 * * ? *)"',
)
_path = matching(r"\$([.\[].{1,254})?", 'write a path such as "$.detail"')
_group = matching(r"[a-z0-9-]{1,32}", "write up to 32 lower-case letters, digits and hyphens")


def _target(value: object) -> str:
    arn = queue.target_arn(value)
    if reason := target_type_of(arn).spec.unfit_for_rule:
        raise ValueError(f"{reason}; define this rule in your own app, and protect() it")
    return arn


def _paths(value: object) -> Mapping[str, str]:
    if not isinstance(value, Mapping):
        raise ValueError('write a table such as { id = "$.detail.orderId" }')
    return {name: _path(path) for name, path in value.items()}


@dataclass(frozen=True)
class RuleTarget:
    """One `[[rule.target]]` of the file."""

    arn: str = setting(_target)
    input: str | None = setting(validators.json_text, None)
    input_path: str | None = setting(_path, None)
    input_template: str | None = setting(text, None)
    input_paths: Mapping[str, str] | None = setting(_paths, None)
    message_group: str | None = setting(text, None)
    retry_attempts: int | None = setting(validators.whole(0, 185), None)
    max_event_age: float | None = setting(validators.duration("1m", "24h"), None)

    def __post_init__(self) -> None:
        target_type = target_type_of(self.arn)
        given = [key for key, value in vars(self).items() if value is not None]
        inputs = [key for key in given if key in ("input", "input_path", "input_template")]
        if len(inputs) > 1:
            raise ValueError(f"{' and '.join(inputs)} each say what the target gets; keep one of them")
        if self.input_paths is not None and not self.input_template:
            raise ValueError("input_paths fills an input_template; add one, or remove input_paths")
        if target_type is TargetType.BUS and given != ["arn"]:
            raise ValueError(f"EventBridge takes no {given[1]} for a bus; remove it")
        if self.message_group and target_type is not TargetType.SQS:
            raise ValueError("message_group is only for an SQS queue; remove it")
        if target_type is TargetType.SQS and self.arn.endswith(".fifo") and not self.message_group:
            raise ValueError("a FIFO queue needs a message_group; add one")
        known = list(self.input_paths or ())
        for name in re.findall(r"<([\w-]+)>", self.input_template or ""):
            if name not in known:
                remedy = validators.suggest(name, known) if known else "add it there"
                raise ValueError(f"input_template uses <{name}>, which input_paths lacks; {remedy}")


@dataclass(frozen=True)
class RuleSection:
    """One `[[rule]]` of the file."""

    name: str = setting(_name)
    target: tuple[RuleTarget, ...] = setting(validators.tables(RuleTarget, "rule.target"))
    bus: str = setting(_bus, "default")
    pattern: str | None = setting(event_pattern.read, None)
    schedule: str | None = setting(_schedule, None)
    enabled: bool = setting(validators.flag, True)
    group: str = setting(_group, "")

    def __post_init__(self) -> None:
        if bool(self.pattern) == bool(self.schedule):
            raise ValueError("give either a pattern or a schedule")
        if self.schedule and self.bus_name != "default":
            raise ValueError("a schedule runs only on the default bus; remove bus")
        if not 1 <= len(self.target) <= _MAX_TARGETS:
            raise ValueError(f"it has {len(self.target)} targets; give it 1 to {_MAX_TARGETS}")
        if len(self._regions) > 1:
            raise ValueError(
                f"its bus and targets are in {' and '.join(self._regions)}, and only a bus can be a "
                "target in another region; write a rule for each region"
            )

    @property
    def bus_name(self) -> str:
        return self.bus.rpartition(":event-bus/")[2]

    @property
    def path(self) -> str:
        """What follows `rule/` in its ARN."""
        return self.name if self.bus_name == "default" else f"{self.bus_name}/{self.name}"

    @property
    def region(self) -> str:
        """Where it must be made. Empty if nothing says."""
        return next(iter(self._regions), "")

    @property
    def _regions(self) -> list[str]:
        # Only a bus can be a target in another region than its rule.
        local_targets = [each.arn for each in self.target if target_type_of(each.arn) is not TargetType.BUS]
        return sorted({arn.region for arn in map(arns.parse, [self.bus, *local_targets]) if arn})
