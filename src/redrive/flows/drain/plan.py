"""Which of a DLQ's letters `drain` takes, and why it leaves the others."""

from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import NamedTuple

from redrive.core.config.schema import Config
from redrive.core.config.target import TargetSection
from redrive.core.letters.enums import Mode, State
from redrive.core.letters.letter import Letter
from redrive.core.letters.message import Message
from redrive.core.letters.selectors import Selectors
from redrive.core.origins import ParsedLetter
from redrive.core.policy import age_limit
from redrive.core.policy.arrival import arrive
from redrive.core.policy.redelivery import RedeliveryPolicy
from redrive.core.target_types import NEEDS_STACK, TargetType, target_type_of

NOT_SELECTED = "the selectors leave it out"


class DrainDecision(NamedTuple):
    """What drain does with one message."""

    letter: Letter
    parsed: ParsedLetter
    selected: bool
    reason: str  # Why it is not sent; empty if it is.


@dataclass(frozen=True)
class DrainPlan:
    """The settings and options of one drain, which decide on each of its messages."""

    file_config: Config
    selectors: Selectors
    max_age: float | None = None
    rate: float | None = None
    to: str = ""

    @cached_property
    def config(self) -> Config:
        """The settings, with the command line's above them."""
        section = TargetSection(("*",), rate=self.rate, max_age=self.max_age)
        # Manual mode waits for an operator, and one has named this queue.
        queues = tuple(replace(each, mode=Mode.AUTO) for each in self.file_config.queue)
        return replace(self.file_config, target=(section, *self.file_config.target), queue=queues)

    @cached_property
    def overrides_policy(self) -> bool:
        """Naming a cause, state or incident takes letters whatever their action. Others only narrow."""
        return bool(self.selectors.causes or self.selectors.states or self.selectors.incidents)

    @property
    def overrides_route(self) -> bool:
        """With both a new address and a cause, the operator has said that the old route no longer counts."""
        return bool(self.to) and self.overrides_policy

    def policy_for(self, destination: str) -> RedeliveryPolicy:
        target_config = self.config.for_target(destination)
        return RedeliveryPolicy(
            self.config, target_config, Random(), ignores_manual_mode=self.overrides_policy
        )

    @cached_property
    def _has_filters(self) -> bool:
        return replace(self.selectors, limit=None) != Selectors()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        # Without what is cached, which cannot be sent to another process.
        return DrainPlan, (replace(self.file_config), self.selectors, self.max_age, self.rate, self.to)

    def decide(self, message: Message, now: float) -> DrainDecision:
        letter, parsed = arrive(message, self.config, now)
        if self._has_filters and not self.selectors.admits(letter):
            return DrainDecision(letter, parsed, False, NOT_SELECTED)
        if letter.state is not State.WAITING and (not self.overrides_policy or parsed.succeeded):
            return DrainDecision(letter, parsed, False, letter.reason)
        limit = age_limit.resolve(self.config, letter.target, self.to)
        return DrainDecision(letter, parsed, True, self._reason_not_to_send(letter, parsed, limit, now) or "")

    def _reason_not_to_send(
        self, letter: Letter, parsed: ParsedLetter, limit: float, now: float
    ) -> str | None:
        destination = self.to or letter.target
        if parsed.undeliverable:
            return parsed.undeliverable
        if target_type_of(destination) is TargetType.API_DESTINATION:
            return NEEDS_STACK
        if refusal := self.config.residency_refusal(letter.target, destination):
            return refusal.signature
        return age_limit.reason_if_too_old(now - letter.since, limit)
