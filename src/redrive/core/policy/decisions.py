"""Which action a failure gets: that of the first `[[policy]]` that matches, or else the default."""

from collections.abc import Iterable
from dataclasses import dataclass

from redrive.core.config.policy import PolicySection
from redrive.core.config.schema import Config
from redrive.core.config.target import TargetConfig
from redrive.core.letters.enums import Action, Cause, Exhausted, Mode
from redrive.core.letters.reasons import Reason
from redrive.core.origins import ParsedLetter
from redrive.core.policy import age_limit
from redrive.core.util import exact_json, globs
from redrive.core.util.globs import matches_arn


@dataclass(frozen=True, slots=True)
class Decision:
    """An action, and the reason that goes into the letter's history."""

    action: Action
    reason: str


_DEFAULTS = {
    Cause.THROTTLED: Decision(Action.REDRIVE, Reason.THROTTLED.text()),
    Cause.TRANSIENT: Decision(Action.REDRIVE, Reason.TRANSIENT.text()),
    Cause.DENIED: Decision(Action.ALERT, Reason.DENIED.text()),
    Cause.MISSING: Decision(Action.ALERT, Reason.MISSING.text()),
    Cause.UNKNOWN: Decision(Action.ALERT, Reason.UNKNOWN_ERROR.text()),
    Cause.REJECTED: Decision(Action.PARK, Reason.REJECTED.text()),
    Cause.CRASHED: Decision(Action.PARK, Reason.CRASHED.text()),
}
_SUCCESS = Decision(Action.DISCARD, Reason.SUCCESS_RECORD.text())


def on_arrival(parsed: ParsedLetter, config: Config, target_config: TargetConfig, age: float) -> Decision:
    decision = by_failure(parsed, config, target_config)
    if decision.action is not Action.REDRIVE:
        return decision
    if parsed.succeeded:
        return _SUCCESS
    if reason := _reason_not_to_redrive(parsed, config, target_config, age):
        return Decision(Action.PARK, reason)
    return decision


def by_failure(parsed: ParsedLetter, config: Config, target_config: TargetConfig) -> Decision:
    """The action for this failure, whatever the letter's age and the target's mode."""
    for number, section in enumerate(config.policy, 1):
        if _matches(section, parsed):
            return Decision(section.action, Reason.POLICY_SECTION.text(number=number, action=section.action))
    return _by_default(parsed, target_config)


def _by_default(parsed: ParsedLetter, target_config: TargetConfig) -> Decision:
    failure = parsed.failure
    if parsed.succeeded:
        return _SUCCESS
    if parsed.review_reason:
        return Decision(Action.PARK, parsed.review_reason)
    if failure.asked_to_stop:
        return Decision(Action.ALERT, Reason.ASKED_TO_STOP.text())
    if failure.cause.is_temporary and failure.exhausted is Exhausted.AGE and target_config.max_age is None:
        return Decision(Action.PARK, Reason.OUTLIVED_EVENT_AGE.text())
    decision = _DEFAULTS[failure.cause]
    if decision.action is Action.PARK and parsed.undeliverable:
        return Decision(Action.PARK, parsed.undeliverable)
    return decision


def _reason_not_to_redrive(
    parsed: ParsedLetter, config: Config, target_config: TargetConfig, age: float
) -> str | None:
    """What forbids automatic delivery, whatever a `[[policy]]` says."""
    if parsed.undeliverable:
        return parsed.undeliverable
    if parsed.origin.next_failure_is_unseen:
        return Reason.NEXT_FAILURE_UNSEEN.text(origin=parsed.origin)
    if target_config.mode is Mode.MANUAL:
        return Reason.MANUAL_MODE.text()
    return age_limit.reason_if_too_old(age, age_limit.resolve(config, parsed.target))


def _matches(section: PolicySection, parsed: ParsedLetter) -> bool:
    failure, event = parsed.failure, parsed.event
    return (
        (not section.origin or parsed.origin in section.origin)
        and (not section.cause or failure.cause in section.cause)
        and (not section.exhausted or failure.exhausted in section.exhausted)
        and (not section.error_code or _like(failure.code.upper(), map(str.upper, section.error_code)))
        and (not section.rule or matches_arn(section.rule, parsed.sender))
        and (not section.target or matches_arn(section.target, parsed.target))
        and (not section.source or _like(exact_json.text_at(event, "source"), section.source))
        and (not section.detail_type or _like(exact_json.text_at(event, "detail-type"), section.detail_type))
        and (not section.message or _like(failure.text.lower(), (f"*{m.lower()}*" for m in section.message)))
        and (not section.where or exact_json.satisfies(section.where, parsed.document))
    )


def _like(text: str, patterns: Iterable[str]) -> bool:
    return bool(text) and any(globs.matches(text, pattern) for pattern in patterns)
