"""Which of a DLQ's letters `drain` takes, and why it leaves the others."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from random import Random

from redrive.core.config.schema import Config
from redrive.core.config.target import TargetSection
from redrive.core.letters.enums import Mode, Origin, State
from redrive.core.letters.letter import Letter
from redrive.core.letters.message import Message
from redrive.core.letters.selectors import Selectors
from redrive.core.origins import ParsedLetter
from redrive.core.policy import age_limit
from redrive.core.policy.arrival import arrive
from redrive.core.policy.redelivery import RedeliveryPolicy
from redrive.core.target_types import NEEDS_STACK, TargetType, target_type_of
from redrive.core.util.values import immutable

NOT_SELECTED = "the selectors leave it out"

# An ordinary queue has no maximum event age, so nobody has said that its messages go stale.
_ORDINARY_MESSAGES = frozenset({Origin.SQS, Origin.UNKNOWN})


@immutable
class DrainDecision:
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
    everything: bool = False  # Every letter that can be sent, whatever its action.
    group: str = ""  # The message group to send them in.
    copy_id: str = ""  # If it has one, it deletes nothing. No target takes two copies for the same send.

    @cached_property
    def config(self) -> Config:
        """The settings, with the command line's above them."""
        section = TargetSection(("*",), rate=self.rate, max_age=self.max_age)
        # Manual mode waits for an operator, and one has named this queue.
        queues = tuple(replace(each, mode=Mode.AUTO) for each in self.file_config.queue)
        return replace(self.file_config, target=(section, *self.file_config.target), queue=queues)

    @cached_property
    def names_letters(self) -> bool:
        """Naming a cause, state or incident takes letters whatever their action. Others only narrow."""
        return bool(self.selectors.causes or self.selectors.states or self.selectors.incidents)

    @property
    def overrides_policy(self) -> bool:
        return self.everything or self.names_letters

    @property
    def overrides_route(self) -> bool:
        """With both a new address and a cause, the operator has said that the old route no longer counts."""
        return bool(self.to) and self.overrides_policy

    def policy_for(self, destination: str) -> RedeliveryPolicy:
        target_config = self.config.for_target(destination)
        return RedeliveryPolicy(
            self.config,
            target_config,
            Random(),
            ignores_manual_mode=self.overrides_policy,
            ageless_origins=self._ageless_origins,
        )

    def can_send(self, parsed: ParsedLetter) -> bool:
        return parsed.is_whole if self.to else parsed.deliverable

    @cached_property
    def _ageless_origins(self) -> frozenset[Origin]:
        return _ORDINARY_MESSAGES if self.everything else frozenset()

    @cached_property
    def _has_filters(self) -> bool:
        return replace(self.selectors, limit=None) != Selectors()

    @cached_property
    def _reason_for_all_letters_of(self) -> Callable[[str], str | None]:
        """Why none of a target's letters can be sent, if none can."""

        @lru_cache(maxsize=1024)
        def reason(target: str) -> str | None:
            destination = self.to or target
            if target_type_of(destination) is TargetType.API_DESTINATION:
                return NEEDS_STACK
            refusal = self.config.residency_refusal(target, destination)
            return refusal.signature if refusal else None

        return reason

    def decide(self, message: Message, now: float) -> DrainDecision:
        letter, parsed = arrive(message, self.config, now)
        if self._has_filters and not self.selectors.admits(letter):
            return DrainDecision(letter, parsed, False, NOT_SELECTED)
        if not self._takes(letter, parsed):
            return DrainDecision(letter, parsed, False, letter.reason)
        parsed.forget_document()
        if self.group:
            parsed = replace(parsed, group=self.group)
        return DrainDecision(letter, parsed, True, self._reason_not_to_send(letter, parsed, now) or "")

    def _takes(self, letter: Letter, parsed: ParsedLetter) -> bool:
        if letter.state is State.WAITING:
            return True
        if parsed.succeeded:
            return False  # A `[[policy]]` may have parked the record, but its event has been handled.
        if self.names_letters:
            return True
        return self.everything and letter.state is not State.DISCARDED and self.can_send(parsed)

    def _reason_not_to_send(self, letter: Letter, parsed: ParsedLetter, now: float) -> str | None:
        if not self.can_send(parsed):
            return parsed.undeliverable
        if reason := self._reason_for_all_letters_of(letter.target):
            return reason
        if letter.state is State.WAITING and not self.to:
            return None  # Or its age would have parked it.
        own_max_age = math.inf if parsed.origin in self._ageless_origins else age_limit.LONGEST_EVENT_AGE
        limit = age_limit.resolve(self.config, letter.target, self.to, own_max_age)
        return age_limit.reason_if_too_old(now - letter.since, limit)
