"""Mends what an input transformer rendered with a value that it did not escape.

The broken text is lined up with the template, which gives the values back. They are then written as
JSON requires. Wherever that could be done in two ways, it is not done.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from redrive.core.util import json_text

_PLACEHOLDER_OR_QUOTE = re.compile(r'<[\w.-]+>|\\.|"', re.DOTALL)
_NEEDS_ESCAPING = re.compile(r'["\\\x00-\x1f]')
_BRACKET_OR_NEXT_KEY = re.compile(r'[{}\[\]]|"\s*,\s*"[^"]*"\s*:')
_MOST_STEPS = 20_000


class Problem(StrEnum):
    """Why a letter is left as it is."""

    NOT_BROKEN = "it is not a transformer's broken output"
    NO_TEMPLATE = "its rule has no template for this target now, so the one that rendered it must be given"
    NO_FIT = "it does not fit the template, which may have been changed since"
    AMBIGUOUS = "it fits the template in more than one way"
    LOST_VALUE = "a placeholder outside quotes had no value, or lost its quotes"
    MAY_BE_ANOTHER_TEMPLATE = "a value looks like further fields, so the template may have been changed since"
    STILL_BROKEN = "the template does not make JSON, whatever its values"


class Declined(Exception):
    """The values cannot be recovered with certainty."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.problem = problem


class _Slot(NamedTuple):
    """The place of one value in a template, and the fixed text that follows it."""

    is_quoted: bool
    # Placeholders in one string share a slot, since it does not matter where one ends and the next begins.
    between: tuple[str, ...]
    then: str


def templates_for(target: str, listed: Iterable[Mapping[str, Any]]) -> list[str]:
    """`listed` are a rule's targets, as EventBridge gives them."""
    transformers = (each.get("InputTransformer", {}) for each in listed if each["Arn"] == target)
    return [each["InputTemplate"] for each in transformers if each]


def rerender(broken: str, templates: Sequence[str]) -> str:
    """`templates` are all that might have rendered it. Raises Declined."""
    if not templates:
        raise Declined(Problem.NO_TEMPLATE)
    results: set[str] = set()
    for template in templates:
        try:
            results.add(_with_template(broken.strip(), template.strip()))
        except Declined as declined:
            if declined.problem is not Problem.NO_FIT:
                raise
    if len(results) != 1:
        raise Declined(Problem.AMBIGUOUS if results else Problem.NO_FIT)
    return results.pop()


def _with_template(broken: str, template: str) -> str:
    start, slots = _slots_of(template)
    if not (slots and broken.startswith(start)):
        raise Declined(Problem.NO_FIT)
    values = _only_fit(broken, len(start), slots)
    text = start + "".join(
        _escaped(slot, value) + slot.then for slot, value in zip(slots, values, strict=True)
    )
    # A template may also be several lines, each a string.
    is_lines = all(line.lstrip().startswith('"') and json_text.is_json(line) for line in text.split("\n"))
    if not (is_lines or json_text.is_json(text)):
        raise Declined(Problem.STILL_BROKEN)
    return text


def _slots_of(template: str) -> tuple[str, list[_Slot]]:
    """The text before the first placeholder, and the slots."""
    found: list[tuple[re.Match[str], bool]] = []
    is_quoted = False
    for match in _PLACEHOLDER_OR_QUOTE.finditer(template):
        is_quoted ^= match[0] == '"'
        if match[0].startswith("<"):
            found.append((match, is_quoted))
    ends = [match.start() for match, _ in found] + [len(template)]
    slots: list[_Slot] = []
    for (match, is_quoted), end in zip(found, ends[1:], strict=True):
        then = template[match.end() : end]
        if slots and is_quoted and slots[-1].is_quoted and not _NEEDS_ESCAPING.search(slots[-1].then):
            slots[-1] = _Slot(True, (*slots[-1].between, slots[-1].then), then)
        else:
            slots.append(_Slot(is_quoted, (), then))
    return template[: ends[0]], slots


def _only_fit(text: str, start: int, slots: Sequence[_Slot]) -> list[str]:
    """Goes through the slots, keeping each position that the text can have been read up to."""
    # The values that lead there, or None if more than one list of them does.
    reached: dict[int, list[str] | None] = {start: []}
    steps = 0
    for slot in slots:
        earlier, reached = reached, {}
        for position, values in earlier.items():
            for end in _ends_of_value(text, position, slot, is_last=slot is slots[-1]):
                if (steps := steps + 1) > _MOST_STEPS:
                    raise Declined(Problem.AMBIGUOUS)
                if _could_fill(slot, value := text[position:end]):
                    after = end + len(slot.then)
                    reached[after] = None if values is None or after in reached else [*values, value]
    if len(text) not in reached:
        raise Declined(Problem.NO_FIT)
    if (values := reached[len(text)]) is None:
        raise Declined(Problem.AMBIGUOUS)
    return values


def _ends_of_value(text: str, position: int, slot: _Slot, *, is_last: bool) -> Iterator[int]:
    end = text.find(slot.then, max(position, len(text) - len(slot.then)) if is_last else position)
    while end >= 0:
        yield end
        end = text.find(slot.then, end + 1)


def _could_fill(slot: _Slot, value: str) -> bool:
    if not slot.is_quoted:
        return '"' not in value or _is_in_quotes(value) or json_text.is_json(value)
    for fixed in slot.between:
        if (found := value.find(fixed)) < 0:
            return False
        value = value[found + len(fixed) :]
    return True


def _escaped(slot: _Slot, value: str) -> str:
    if slot.is_quoted:
        return _as_string(value, fixed="".join(slot.between))[1:-1]
    if not _is_in_quotes(value):
        if not json_text.is_json(value):
            raise Declined(Problem.LOST_VALUE)
        return value
    # EventBridge put the quotes around it. If it is sound as it stands, a backslash may be an escape or not.
    if "\\" in value and json_text.is_json(value):
        raise Declined(Problem.AMBIGUOUS)
    return _as_string(value[1:-1])


def _as_string(value: str, fixed: str = "") -> str:
    """Were a field removed from the template since, its text would be taken for the end of a value."""
    depth, varying = 0, value
    for bracket in _BRACKET_OR_NEXT_KEY.findall(fixed):  # Those of the template's own text say nothing.
        varying = varying.replace(bracket, "", 1)
    for mark in _BRACKET_OR_NEXT_KEY.findall(varying) if '"' in value else ():
        depth += (mark in ("{", "[")) - (mark in ("}", "]"))
        if depth < 0 or (depth == 0 and mark.startswith('"')):
            raise Declined(Problem.MAY_BE_ANOTHER_TEMPLATE)
    return json.dumps(value, ensure_ascii=False)


def _is_in_quotes(value: str) -> bool:
    return len(value) >= 2 and value[0] == value[-1] == '"'
