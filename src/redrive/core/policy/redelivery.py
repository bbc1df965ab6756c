"""Decides whether a stored letter may be sent now, and what happens to it if the send fails."""

import math
from dataclasses import dataclass, replace
from random import Random

from redrive.core.config.schema import Config
from redrive.core.config.target import TargetConfig
from redrive.core.delivery import pacing
from redrive.core.delivery.request import Request
from redrive.core.letters.change import Change
from redrive.core.letters.enums import Action, Cause, Exhausted, Mode, Origin, State
from redrive.core.letters.failure import Failure
from redrive.core.letters.letter import Letter
from redrive.core.letters.reasons import Reason
from redrive.core.origins import ParsedLetter
from redrive.core.policy import age_limit, decisions

CRASHES_BEFORE_ALONE = 2


@dataclass(frozen=True)
class RedeliveryPolicy:
    """The policy for one target's letters after arrival. Each method gives a letter's next revision."""

    config: Config
    target_config: TargetConfig
    random: Random
    ignores_manual_mode: bool = False  # An operator named these letters. Their age limit still holds.
    ageless_origins: frozenset[Origin] = frozenset()  # Only a `max_age` limits the age of their letters.

    def before_automatic_send(
        self, letter: Letter, parsed: ParsedLetter, request: Request, now: float
    ) -> Letter | None:
        """The letter, held or parked, if the owner's decisions forbid sending it. None if it may go."""
        if request.owner_refusal:
            return self.hold(letter, request.owner_refusal, now)
        reason = self._reason_if_manual(request) or self.reason_if_too_old(letter, parsed, request, now)
        return letter.moved(State.PARKED, reason, now) if reason else None

    def hold(self, letter: Letter, refusal: Failure, now: float) -> Letter:
        """The letter, held unsent, in the incident of a refusal that applies to it."""
        return letter.refused(State.HELD, refusal, refusal.signature, now)

    def after_failure(
        self,
        letter: Letter,
        parsed: ParsedLetter,
        failure: Failure,
        now: float,
        *,
        others_succeeded: bool,
        in_group: bool,
    ) -> Change:
        """Classify a failed send like a new letter.

        `others_succeeded`: the target has accepted another letter since this one was last tried.
        """
        # Age and mode were settled before it was sent, so only the failure is left to decide on.
        failed = replace(parsed, failure=failure, review_reason=None)
        decision = decisions.by_failure(failed, self.config, self.target_config)
        if decision.action is not Action.REDRIVE:
            note = Reason.REDELIVERY_FAILED.text(error=f"{failure.signature}: {decision.reason}")
            return Change(letter, letter.refused(decision.action.state, failure, note, now, tried_at=now))

        retry, tried, due = self.target_config.retry, letter._replace(tried_at=now), 0.0
        if failure.cause is not Cause.THROTTLED:
            tried = tried._replace(failed_sends=letter.failed_sends + 1)
        # An outage or a throttle is not the letter's fault, and costs it no attempt.
        if others_succeeded and failure.cause is not Cause.THROTTLED:
            tried = tried._replace(attempts=letter.attempts + 1)
            if tried.attempts >= retry.max_attempts:
                note = Reason.TOO_MANY_ATTEMPTS.text(attempts=tried.attempts)
                return Change(letter, tried.refused(State.PARKED, failure, note, now))
        # A FIFO head is parked by its count of failures, so those must be spread over time as attempts are.
        before, after = (
            (letter.failed_sends, tried.failed_sends) if in_group else (letter.attempts, tried.attempts)
        )
        if after > max(before, retry.immediate_retries):
            due = now + pacing.backoff(retry, after - retry.immediate_retries, self.random)
        # It stays in its incident: one outage should not split in two over which letters were canaries.
        note = Reason.REDELIVERY_FAILED.text(error=failure.signature)
        return Change(letter, tried.moved(letter.state, note, now, due=due), stays_loaded=True)

    def after_crash(
        self, letter: Letter, now: float, *, was_alone: bool, keeps_state: bool = False
    ) -> Letter:
        """Dispatch died with this letter in flight. Only one that was sent alone can be blamed for that."""
        crashes = letter.crashes + 1
        if was_alone and crashes >= max(self.target_config.retry.max_attempts, CRASHES_BEFORE_ALONE + 1):
            note = Reason.DISPATCH_DIED_REPEATEDLY.text(times=crashes)
            return letter.moved(letter.state if keeps_state else State.PARKED, note, now, crashes=crashes)
        return letter.moved(letter.state, Reason.DISPATCH_DIED.text(), now, crashes=crashes, tried_at=now)

    def _reason_if_manual(self, request: Request) -> str | None:
        if self.ignores_manual_mode:
            return None
        if request.manual_reason:
            return request.manual_reason
        return Reason.MANUAL_MODE.text() if self.target_config.mode is Mode.MANUAL else None

    def reason_if_too_old(
        self, letter: Letter, parsed: ParsedLetter, request: Request, now: float
    ) -> str | None:
        own_max_age = math.inf if parsed.origin in self.ageless_origins else request.own_max_age
        limit = age_limit.resolve(self.config, letter.target, request.target, own_max_age)
        if reason := age_limit.reason_if_too_old(now - letter.since, limit):
            return reason
        # A transformed body has no time, so all that is known of its age is the limit it ran into.
        if parsed.failure.exhausted is Exhausted.AGE and limit <= request.own_max_age:
            return Reason.OUTLIVED_EVENT_AGE.text()
        return None
