"""redrive.toml. docs/reference/settings.md describes every key."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from redrive.core import arn as arns
from redrive.core.config import validators
from redrive.core.config.alerts import Alerts, Channels, TeamSection
from redrive.core.config.capacity import Capacity
from redrive.core.config.policy import PolicySection
from redrive.core.config.queue import QueueSection
from redrive.core.config.residency import Regions, Residency, outside, regions
from redrive.core.config.rule import RuleSection
from redrive.core.config.target import Retry, TargetConfig, TargetSection
from redrive.core.config.validators import duration, setting, text
from redrive.core.deployment.names import DEFAULT_DEPLOYMENT, Names
from redrive.core.errors import InputError
from redrive.core.letters.enums import Mode
from redrive.core.letters.failure import Failure
from redrive.core.letters.ids import MOST_IDS_KEPT
from redrive.core.target_types import target_type_of
from redrive.core.util.globs import matches_arn


def _deployment(value: object) -> str:
    try:
        return Names(text(value)).deployment
    except InputError as error:
        raise ValueError(str(error)) from None


_own_dlq = validators.matching(
    r"redrive-[a-z0-9-]+--[\w-]+(\.fifo)?",
    "write the name of a DLQ that Redrive made, such as redrive-default--shop-1a2b3c4d",
)


@dataclass(frozen=True)
class Reattach:
    """What a destroyed deployment left behind, for this one to use and not to make."""

    ledger: bool = setting(validators.flag, False)
    queues: tuple[str, ...] = setting(validators.several(_own_dlq), ())
    payload_regions: tuple[str, ...] = setting(validators.several(text), ())


@dataclass(frozen=True)
class Config:
    """The whole of redrive.toml. Each field is named as its key is."""

    name: str = setting(_deployment, DEFAULT_DEPLOYMENT)
    regions: Regions = setting(regions, ())
    residency: Residency = setting(validators.table(Residency, "residency"), Residency())
    alerts: Alerts = setting(validators.table(Alerts, "alerts"), Alerts())
    team: tuple[TeamSection, ...] = setting(validators.tables(TeamSection, "team"), ())
    retain: float = setting(duration("14d", "3650d"), 30 * 86400.0)
    retry: Retry = setting(validators.table(Retry, "retry"), Retry())
    policy: tuple[PolicySection, ...] = setting(validators.tables(PolicySection, "policy"), ())
    target: tuple[TargetSection, ...] = setting(validators.tables(TargetSection, "target"), ())
    queue: tuple[QueueSection, ...] = setting(validators.tables(QueueSection, "queue"), ())
    rule: tuple[RuleSection, ...] = setting(validators.tables(RuleSection, "rule"), ())
    reattach: Reattach = setting(validators.table(Reattach, "reattach"), Reattach())
    capacity: Capacity = setting(validators.table(Capacity, "capacity"), Capacity())

    def __post_init__(self) -> None:
        if self.reattach.ledger and self.capacity.warm_write_units:
            raise ValueError(
                "warm_write_units cannot change a reattached ledger, which no stack manages; "
                "remove it, and use `aws dynamodb update-table --warm-throughput`"
            )
        for number_, section in enumerate(self.target, 1):
            try:
                self.retry_of(section)
                self._check_regions(section)
            except ValueError as error:
                raise ValueError(f"[[target]] {number_}: {error}") from None
        tables = Counter(f"[[queue]] {section.arn}" for section in self.queue)
        tables.update(
            f"[[rule]] {section.path}{section.region and f' in {section.region}'}" for section in self.rule
        )
        tables.update(f"[[team]] {section.name}" for section in self.team)
        if twice := next((table for table, times in tables.items() if times > 1), None):
            raise ValueError(f"{twice} is there twice; merge the two")

    @cached_property
    def adopted(self) -> Mapping[str, QueueSection]:
        return {section.arn: section for section in self.queue}

    @property
    def channels(self) -> tuple[Channels, ...]:
        """Every section that can name a channel."""
        return self.alerts, *self.team

    @cached_property
    def teams(self) -> Mapping[str, TeamSection]:
        return {section.name: section for section in self.team}

    @cached_property
    def team_of(self) -> Callable[[str, str, str], str]:
        """The first team that matches a sender, a target and a DLQ. Empty if none does."""

        @lru_cache(maxsize=1024)
        def first_match(sender: str, target: str, queue: str) -> str:
            return next((each.name for each in self.team if each.matches(sender, target, queue)), "")

        return first_match

    def _check_regions(self, section: TargetSection) -> None:
        if wider := outside(section.allowed_regions, self.residency.allowed_regions):
            raise ValueError(
                f"allowed_regions may only narrow the list of [residency]; remove {', '.join(wider)}"
            )
        fallback = section.fallback and arns.of(section.fallback).region
        allowed = section.allowed_regions or self.residency.allowed_regions
        if fallback and self.residency.enforce_in_transit and outside((fallback,), allowed):
            refusal = Failure.of_residency(fallback)
            raise ValueError(f"{refusal.signature}, where the fallback is; name one in an allowed region")

    def under(self, organisation: Residency) -> "Config":
        """These settings, below an organisation's residency policy."""
        try:
            return replace(self, residency=self.residency.under(organisation))
        except ValueError as error:
            raise InputError(f"Under {self.residency.organisation_parameter}: {error}.") from None

    @property
    def region_lists(self) -> list[Regions]:
        lists = (self.residency.allowed_regions, *(section.allowed_regions for section in self.target))
        return [each for each in lists if each]

    @property
    def depends_on_region(self) -> bool:
        """Residency and the settings' ARNs are checked against a stack's region. Otherwise any will do."""
        residency = self.region_lists or self.residency.organisation_parameter
        names_a_topic = any(section.topic_arn for section in self.channels)
        return bool(self.regions or residency or self.queue or self.rule or names_a_topic)

    def payload_regions(self, home: str) -> list[str]:
        """The other regions in which a deployment in `home` needs a bucket."""
        return sorted({allowed[0] for allowed in self.region_lists if home not in allowed})

    def about_residency(self) -> dict[str, Any]:
        """The residency settings alone, in the shape of the file."""
        sections = [section for section in self.target if section.allowed_regions]
        return {
            "residency": {key: value for key, value in vars(self.residency).items() if value},
            "target": [
                {"match": section.match, "allowed_regions": section.allowed_regions} for section in sections
            ],
        }

    def allows(self, target: str, region: str) -> bool:
        """Whether this target's payloads may be stored in a region."""
        return region in (self.for_target(target).allowed_regions or (region,))

    def elsewhere(self, target: str, home: str) -> str:
        """The region for this target's payloads, if it cannot be the deployment's own."""
        return "" if self.allows(target, home) else (self.for_target(target).allowed_regions or ("",))[0]

    def residency_refusal(self, target: str, destination: str) -> Failure | None:
        """The refusal, if this target's payloads may not go to a destination."""
        if not (self.for_target(target).allowed_regions and (arn := arns.parse(destination))):
            return None
        # A FIFO target keeps its messages, in order, in its own region alone.
        enforced = self.residency.enforce_in_transit or ".fifo" in arn.resource
        if enforced and not self.allows(target, arn.region):
            return Failure.of_residency(arn.region)
        return None

    def retry_of(self, section: TargetSection) -> Retry:
        overrides: Any = section.retry or {}
        return replace(self.retry, **overrides)

    @cached_property
    def for_target(self) -> Callable[..., TargetConfig]:
        """The settings of a target, or of its lane from one DLQ. Every letter asks, so they are kept."""
        return lru_cache(maxsize=MOST_IDS_KEPT)(self._for_target)

    def _for_target(self, target: str, queue: str = "") -> TargetConfig:
        spec, adopted = target_type_of(target).spec, self.adopted.get(queue)
        mode = adopted.mode if adopted else Mode.AUTO
        if spec.manual:
            mode = Mode.MANUAL
        config = TargetConfig(mode, spec.rate, self.retry, allowed_regions=self.residency.allowed_regions)
        # Backwards, so that for each key the first section that sets it wins.
        for section in reversed(self.target):
            if matches_arn(section.match, target):
                given = {key: value for key, value in vars(section).items() if value is not None}
                del given["match"]
                if given.pop("retry", None):
                    given["retry"] = self.retry_of(section)
                config = replace(config, **given)
        return config
