"""`[retry]` and `[[target]]`: how letters are sent to a target."""

from collections.abc import Mapping
from dataclasses import dataclass

from redrive.core.config import alerts, validators
from redrive.core.config.residency import Regions, regions
from redrive.core.config.validators import any_of, duration, number, one_of, setting, text, whole
from redrive.core.deployment.limits import DISPATCH_TIMEOUT, RECORDING_TIME
from redrive.core.letters.enums import Mode, Severity
from redrive.core.target_types import target_type_of
from redrive.core.util import units


@dataclass(frozen=True)
class Retry:
    """How often and how patiently to try. The backoff's defaults are gRPC's."""

    immediate_retries: int = setting(whole(0, 10), 2)
    max_attempts: int = setting(whole(1, 1000), 10)
    attempt_timeout: float = setting(duration("1s", "15m"), 20.0)
    initial_backoff: float = setting(duration("10ms", "1h"), 1.0)
    max_backoff: float = setting(duration("10ms", "1d"), 120.0)
    multiplier: float = setting(number(1, 10), 1.6)
    jitter: float = setting(number(0, 0.9), 0.2)

    def __post_init__(self) -> None:
        if self.initial_backoff > self.max_backoff:
            raise ValueError("initial_backoff is longer than max_backoff; lower the one or raise the other")
        if self.in_function > DISPATCH_TIMEOUT:
            raise ValueError(
                f"immediate_retries = {self.immediate_retries} with attempt_timeout = "
                f'"{units.span(self.attempt_timeout)}" can take {units.span(self.in_function)}, and '
                f"dispatch is stopped after {units.span(DISPATCH_TIMEOUT)}; lower one of them"
            )

    @property
    def round_time(self) -> float:
        """The longest a round can take: a call may start until one timeout has passed, and last another."""
        return 2 * self.attempt_timeout + RECORDING_TIME

    @property
    def in_function(self) -> float:
        """The time that one invocation needs for an attempt and its immediate retries."""
        return self.immediate_retries * self.attempt_timeout + self.round_time


def _overrides(values: object) -> Mapping[str, object]:
    return validators.read_fields(Retry, values, "[target.retry]")


@dataclass(frozen=True)
class TargetSection:
    """One `[[target]]` of the file. None means that it does not set that key."""

    match: tuple[str, ...] = setting(any_of(text))
    mode: Mode | None = setting(one_of(Mode), None)
    rate: float | None = setting(validators.rate, None)
    max_age: float | None = setting(duration("1s", "3650d"), None)
    max_backlog: int | None = setting(whole(1, 10**9), None)
    fallback: str | None = setting(validators.arn(), None)
    fallback_after: float | None = setting(duration("1s", "3650d"), None)
    dedupe_key: str | None = setting(validators.expression, None)
    dedupe_window: float | None = setting(duration("1s", "14d"), None)
    auto_release: bool | None = setting(validators.flag, None)
    allowed_regions: Regions | None = setting(regions, None)
    severity: Severity | None = setting(one_of(Severity), None)
    page_at: int | None = setting(alerts.page_at, None)
    retry: Mapping[str, object] | None = setting(_overrides, None)

    def __post_init__(self) -> None:
        if self.fallback and target_type_of(self.fallback).spec.manual:
            raise ValueError(
                f'fallback = "{self.fallback}": Redrive does not send to this type of target unasked; '
                "name a queue, stream, topic, function or state machine"
            )


@dataclass(frozen=True)
class TargetConfig:
    """The settings of one target: every `[[target]]` that matches it, over the defaults of its type."""

    mode: Mode
    rate: float
    retry: Retry
    max_age: float | None = None  # None: the target's own maximum event age.
    max_backlog: int | None = None
    fallback: str | None = None
    fallback_after: float = 900.0
    dedupe_key: str | None = None
    dedupe_window: float = 3600.0
    auto_release: bool = False
    severity: Severity | None = None  # None: its team's, or else by what has happened.
    page_at: int | None = None
    allowed_regions: Regions | None = None  # None: every region.
