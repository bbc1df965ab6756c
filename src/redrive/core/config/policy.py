"""`[[policy]]`: the user's own action for the letters that match."""

from dataclasses import dataclass

from redrive.core.config import validators
from redrive.core.config.validators import any_of, one_of, setting, text
from redrive.core.letters.enums import Action, Cause, Exhausted, Origin
from redrive.core.policy import classify


def _error_code(value: object) -> str:
    # Codes are an open set, so only a near miss of one of EventBridge's own counts as a mistake.
    code = text(value)
    if not code.isascii() or "," in code or "|" in code:
        raise ValueError('write each code by itself, in plain letters, such as ["TIMEOUT", "THROTTLING"]')
    if code.upper() in classify.RULE_CODES or "*" in code or not (code.isupper() or "_" in code):
        return code
    if close := validators.nearest(code, classify.RULE_CODES, cutoff=0.85):
        raise ValueError(f'did you mean "{close}"? If not, write "{code}*"')
    return code


@dataclass(frozen=True)
class PolicySection:
    """One `[[policy]]` of the file: an action, and the conditions that a letter must all meet."""

    action: Action = setting(one_of(Action))
    origin: tuple[Origin, ...] = setting(any_of(one_of(Origin)), ())
    cause: tuple[Cause, ...] = setting(any_of(one_of(Cause)), ())
    error_code: tuple[str, ...] = setting(any_of(_error_code), ())
    exhausted: tuple[Exhausted, ...] = setting(any_of(one_of(Exhausted)), ())
    rule: tuple[str, ...] = setting(any_of(text), ())
    target: tuple[str, ...] = setting(any_of(text), ())
    source: tuple[str, ...] = setting(any_of(text), ())
    detail_type: tuple[str, ...] = setting(any_of(text), ())
    message: tuple[str, ...] = setting(any_of(text), ())
    where: str | None = setting(validators.expression, None)

    def __post_init__(self) -> None:
        if self.action is Action.DISCARD and not self._conditions:
            raise ValueError("this would discard every letter; add a condition, such as error_code or target")

    @property
    def _conditions(self) -> dict[str, set[object]]:
        given = {key: value for key, value in vars(self).items() if value and key != "action"}
        return {key: set(value) if isinstance(value, tuple) else {value} for key, value in given.items()}

    def covers(self, other: "PolicySection") -> bool:
        """Whether this section plainly matches every letter that the other does."""
        theirs = other._conditions
        return all(key in theirs and theirs[key] <= values for key, values in self._conditions.items())
