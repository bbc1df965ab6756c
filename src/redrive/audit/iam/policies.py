"""Reads IAM policies in three values: yes, no, and a doubt that says what was beyond reading."""

import json
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from redrive.core.util import exact_json, globs


@dataclass(frozen=True)
class Doubt:
    """Neither yes nor no: the answer depends on something that this evaluator cannot read."""

    about: str


Truth = bool | Doubt


def some(truths: Iterable[Truth]) -> Truth:
    found = list(truths)
    if True in found:
        return True
    return next((each for each in found if isinstance(each, Doubt)), False)


def every(truths: Iterable[Truth]) -> Truth:
    return opposite(some(map(opposite, truths)))


def opposite(truth: Truth) -> Truth:
    return truth if isinstance(truth, Doubt) else not truth


@dataclass(frozen=True)
class IamRequest:
    """One call, as IAM would see it."""

    principals: tuple[str, ...]  # Each name by which a policy may mean the caller.
    action: str
    resource: str  # Empty for a trust policy, which names none.
    # By lower-case key. None: the request is known to lack it. Any key not listed is a doubt.
    context: Mapping[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Ruling:
    """Whether any statement allows a request, and whether any denies it."""

    allowed: Truth
    denied: Truth
    bounds: Truth = True  # Whether the caller's permissions boundary leaves room for it.

    @property
    def admits(self) -> Truth:
        return every((self.allowed, opposite(self.denied), self.bounds))


def read(policies: Iterable[str], request: IamRequest) -> Ruling:
    """What the policies say together. Empty text stands for no policy."""
    found: dict[str, list[Truth]] = {"Allow": [], "Deny": []}
    for policy in filter(None, policies):
        try:
            for statement in _listed(exact_json.parse(policy)["Statement"]):
                found[statement["Effect"]].append(_applies(statement, request))
        except (exact_json.InvalidJson, AttributeError, KeyError, TypeError):
            for truths in found.values():
                truths.append(Doubt("a form that is not IAM's"))
    return Ruling(some(found["Allow"]), some(found["Deny"]))


def jointly(rulings: Iterable[Ruling]) -> Ruling:
    """For a call that needs every one of them to allow it."""
    found = list(rulings)
    return Ruling(
        every(each.allowed for each in found),
        some(each.denied for each in found),
        every(each.bounds for each in found),
    )


def _applies(statement: dict[str, Any], request: IamRequest) -> Truth:
    actions = _element(statement, "Action", lambda each: globs.matches(request.action.lower(), each.lower()))
    resources = not request.resource or _element(
        statement, "Resource", lambda each: _variable(each) or globs.matches(request.resource, each)
    )
    conditions = (
        _condition_holds(name, key, values, request)
        for name, tests in statement.get("Condition", {}).items()
        for key, values in tests.items()
    )
    return every((_names_principal(statement, request), actions, resources, *conditions))


def _element(statement: dict[str, Any], name: str, matches: Callable[[str], Truth]) -> Truth:
    if name in statement:
        return some(map(matches, _listed(statement[name])))
    if f"Not{name}" in statement:
        return opposite(some(map(matches, _listed(statement[f"Not{name}"]))))
    return Doubt(f"a statement with no {name}")


def _names_principal(statement: dict[str, Any], request: IamRequest) -> Truth:
    if "NotPrincipal" in statement:
        return Doubt("NotPrincipal")
    principal = statement.get("Principal", "*")  # A role's own policy has none.
    if principal == "*":
        return True
    services, others = (_listed(principal.get(kind, [])) for kind in ("Service", "AWS"))
    if "*" in others or any(each in request.principals for each in services + others):
        return True
    # Some partitions and regions spell a service's name differently.
    stem = request.principals[0].partition(".")[0]
    return some(
        Doubt(f"the principal {each}") for each in services if each == "*" or each.startswith(f"{stem}.")
    )


def _arn_like(value: str, pattern: str) -> Truth:
    # IAM compares the six parts one by one, and does not say what it makes of fewer.
    parts, patterns = value.split(":", 5), pattern.split(":", 5)
    if len(parts) == len(patterns):
        return all(map(globs.matches, parts, patterns))
    if pattern == "*":
        return True
    return Doubt(f"the short ARN {pattern}") if globs.matches(value, pattern) else False


def _same_letters(value: str, wanted: str) -> bool:
    return value.lower() == wanted.lower()


_COMPARISONS: dict[str, Callable[[str, str], Truth]] = {
    "StringEquals": operator.eq,
    "StringEqualsIgnoreCase": _same_letters,
    "StringLike": globs.matches,
    "ArnEquals": _arn_like,  # It takes wildcards too.
    "ArnLike": _arn_like,
    "Bool": _same_letters,
}
_OF_NO_VALUES = {"ForAllValues": True, "ForAnyValue": False}


def _condition_holds(name: str, key: str, values: object, request: IamRequest) -> Truth:
    if key.lower() not in request.context:
        return Doubt(f"the condition key {key}")
    value = request.context[key.lower()]
    wanted = [each if isinstance(each, str) else json.dumps(each) for each in _listed(values)]
    if name == "Null":
        return json.dumps(value is None) in map(str.lower, wanted)
    quantifier, _, test = name.removesuffix("IfExists").rpartition(":")
    negated = "Not" in test
    compare = _COMPARISONS.get(test.replace("Not", "", 1))
    if compare is None or quantifier not in ("", *_OF_NO_VALUES):
        return Doubt(f"the condition operator {name}")
    if value is None:
        return name.endswith("IfExists") or _OF_NO_VALUES.get(quantifier, negated)
    matched = some(_variable(each) or compare(value, each) for each in wanted)
    return opposite(matched) if negated else matched


def _variable(text: str) -> Doubt | None:
    return Doubt(f"the policy variable in {text}") if "${" in text else None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
