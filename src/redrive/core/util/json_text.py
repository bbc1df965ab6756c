"""JSON as it was written, for changing one part of it and no other.

A parser forgets how numbers and escapes were spelt, the white space, and all but one of a repeated key.
"""

import json
import re
from collections import defaultdict, deque
from dataclasses import dataclass, replace

# Numbers stay text, since some are too long or too large for Python to convert.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str)
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\]:,]|[^ \t\r\n{}\[\]:,"]+')
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_SPACE = " \t\r\n"
_DEEPEST_INDENT = 50  # Or a deeply nested payload would be laid out at hundreds of times its size.


@dataclass(slots=True)
class Member:
    """One member of an object or element of an array, with the white space around it."""

    value: "Value"
    key: str = ""
    label: str = ""  # The key as it was written. An element has none.
    colon: str = ""  # With its white space.
    before: str = ""
    after: str = ""


class Value:
    """A JSON value. It is split into its members only when they are asked for."""

    __slots__ = ("_members", "_text")

    def __init__(self, text: str) -> None:
        """`text` is valid JSON, with no white space around it."""
        self._text = text
        self._members: list[Member] | None = None

    @property
    def is_object(self) -> bool:
        return self._text[0] == "{"

    @property
    def is_array(self) -> bool:
        return self._text[0] == "["

    @property
    def members(self) -> list[Member]:
        """A change to this list changes the value's text."""
        if self._members is None:
            self._members = self._split() if self.is_object or self.is_array else []
        return self._members

    def __str__(self) -> str:
        if self._members is None or not (self.is_object or self.is_array):
            return self._text
        written = [f"{m.before}{m.label}{m.colon}{m.value}{m.after}" for m in self._members]
        was_empty = _after_space(self._text, 1) == len(self._text) - 1
        return self._text if was_empty and not written else self._text[0] + ",".join(written) + self._text[-1]

    def insert(self, position: int, member: Member) -> None:
        """The new member is spaced like its neighbours."""
        members = self.members
        if members:
            member.before, member.colon = members[-1].before, members[-1].colon
            if position == 0:
                member.before, members[0].before = members[0].before, member.before
            if position == len(members):
                member.after, members[-1].after = members[-1].after, ""
        members.insert(position, member)

    def pop(self, position: int) -> Member:
        """The white space just inside the brackets stays."""
        members = self.members
        member = members.pop(position)
        if members and position == 0:
            members[0].before = member.before
        if members and position == len(members):
            members[-1].after = member.after
        return member

    def _split(self) -> list[Member]:
        text, members, position = self._text, [], 1
        while position < len(text) and (start := _after_space(text, position)) < len(text) - 1:
            before, key, label, colon = text[position:start], "", "", ""
            if self.is_object:
                key, end = _DECODER.raw_decode(text, start)
                label = text[start:end]
                start = _after_space(text, _after_space(text, end) + 1)
                colon = text[end:start]
            _, end = _DECODER.raw_decode(text, start)
            comma = _after_space(text, end)
            members.append(Member(Value(text[start:end]), key, label, colon, before, text[end:comma]))
            position = comma + 1
        return members


def parse(text: str) -> Value:
    """Raises ValueError if it is not JSON."""
    try:
        _DECODER.decode(text)
    except RecursionError:
        raise ValueError("it is nested too deep") from None
    return Value(text.strip(_SPACE))


def is_json(text: str) -> bool:
    try:
        parse(text)
    except ValueError:
        return False
    return True


def is_object_or_array(text: str) -> bool:
    return text.lstrip(_SPACE).startswith(("{", "[")) and is_json(text)


def with_margins_of(text: str, value: Value) -> str:
    """The value, within the white space that the text began and ended with."""
    return text[: _after_space(text, 0)] + str(value) + text[len(text.rstrip(_SPACE)) :]


def indented(text: str) -> str:
    """An object or array laid out for reading, with every token as it was. Other text is left as it is."""
    if not is_object_or_array(text):
        return text
    parts, depth, previous = [], 0, ""
    for token in _TOKEN.findall(text):
        has_just_opened, closes = previous in ("{", "["), token in ("}", "]")
        depth += has_just_opened - closes
        if previous == "," or has_just_opened != closes:
            parts.append("\n" + "  " * min(depth, _DEEPEST_INDENT))
        parts.append(": " if token == ":" else token)
        previous = token
    return "".join(parts)


def spaced_like(old: Value, new: Value) -> Value:
    """The tokens of `new`, with the white space of `old` wherever they have a counterpart there."""
    if (tokens := compact(str(new))) == compact(str(old)):
        return old
    result = Value(tokens)
    if (old.is_object, old.is_array) != (new.is_object, new.is_array) or not old.members:
        return result
    members = result.members
    for position, counterpart in enumerate(_counterparts(old, result)):
        member = members[position]
        model = old.members[min(position, len(old.members) - 1)]
        is_last = position == len(members) - 1
        members[position] = replace(
            member,
            value=spaced_like(counterpart.value, member.value) if counterpart else member.value,
            colon=(counterpart or model).colon,
            before=model.before,
            after=old.members[-1].after if is_last else "" if model is old.members[-1] else model.after,
        )
    return result


def _counterparts(old: Value, new: Value) -> list[Member | None]:
    """For each new member, the old one with its key or, in an array, with its tokens or its position."""
    if old.is_array and len(old.members) == len(new.members):
        return list(old.members)

    def identity(member: Member) -> str:
        return member.key if old.is_object else compact(str(member.value))

    unmatched: dict[str, deque[Member]] = defaultdict(deque)
    for member in old.members:
        unmatched[identity(member)].append(member)
    return [alike.popleft() if (alike := unmatched[identity(each)]) else None for each in new.members]


def _after_space(text: str, position: int) -> int:
    found = _NOT_SPACE.search(text, position)
    return found.start() if found else len(text)


def compact(text: str) -> str:
    """Valid JSON with no white space between its tokens, and every token as it was."""
    return "".join(_TOKEN.findall(text))
