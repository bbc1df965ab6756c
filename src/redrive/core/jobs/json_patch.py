"""JSON Patch (RFC 6902), applied to a payload's text so that all it does not name stays as it was."""

import json
import re
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple, NoReturn

from redrive.core.delivery.request import Unsendable
from redrive.core.util import json_text
from redrive.core.util.json_text import Member, Value

_OPERANDS = {
    "add": "value",
    "replace": "value",
    "test": "value",
    "move": "from",
    "copy": "from",
    "remove": "path",
}
_POINTER = re.compile(r"(/([^/~]|~[01])*+)*+")
_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")
_MOST_COPIED = 4 << 20  # Each `copy` can double a payload, and no target takes this much.

_NO_SUCH_PATH = "the patch names a path that its payload lacks"


class Operation(NamedTuple):
    """One step of a patch. Each path is a list of keys and indexes."""

    op: str
    path: list[str]
    source: list[str]  # Its `from`.
    value: str  # As it was typed.


def parse(text: str) -> list[Operation]:
    """Raises ValueError, which says what is wrong with the patch."""
    patch = json_text.parse(text)
    json.loads(text, parse_float=str, parse_int=str, parse_constant=_refuse_constant)
    if not patch.is_array or not all(each.value.is_object for each in patch.members):
        raise ValueError("it must be a list of operations")
    return [_operation(each.value) for each in patch.members]


def apply(operations: list[Operation], payload: str) -> str:
    """Raises Unsendable if the patch does not fit this payload."""
    try:
        document = _Document(json_text.parse(payload))
    except ValueError:
        raise Unsendable("its payload is not JSON, so no patch applies") from None
    try:
        for operation in operations:
            document.apply(operation)
        return json_text.with_margins_of(payload, document.root)
    except RecursionError:
        raise Unsendable("its payload is nested too deep to patch") from None


class _Document:
    """A payload while a patch is being applied to it."""

    def __init__(self, root: Value) -> None:
        self.root = root
        self._copied = 0

    def apply(self, operation: Operation) -> None:
        op, path, source, value = operation
        if op == "test":
            if _meaning(str(self._get(path))) != _meaning(value):
                raise Unsendable("a `test` in the patch does not hold for it")
        elif op == "remove":
            self._remove(path)
        elif op == "replace":
            self._replace(path, Value(value))
        elif op == "add":
            self._add(path, Value(value))
        elif op == "copy":
            self._add(path, self._copy_of(source))
        elif source == path:
            self._get(source)  # It stays where it is, and must be there.
        else:
            self._add(path, self._remove(source))

    def _get(self, path: list[str]) -> Value:
        value = self.root
        for step in path:
            value = value.members[_position(value, step)].value
        return value

    def _copy_of(self, path: list[str]) -> Value:
        text = str(self._get(path))
        self._copied += len(text)
        if self._copied > _MOST_COPIED:
            raise Unsendable("the patch makes its payload larger than any target takes")
        return Value(text)

    def _remove(self, path: list[str]) -> Value:
        parent = self._get(path[:-1])
        return parent.pop(_position(parent, path[-1])).value

    def _replace(self, path: list[str], value: Value) -> None:
        if path:
            parent = self._get(path[:-1])
            parent.members[_position(parent, path[-1])].value = value
        else:
            self.root = value

    def _add(self, path: list[str], value: Value) -> None:
        parent = self._get(path[:-1])
        if not path or (parent.is_object and any(each.key == path[-1] for each in parent.members)):
            self._replace(path, value)
            return
        step, end = path[-1], len(parent.members)
        if parent.is_object:
            # Half of a surrogate pair can be written in JSON only as an escape.
            label = json.dumps(step, ensure_ascii=False).encode(errors="backslashreplace").decode()
            parent.insert(end, Member(value, step, label, ":"))
        elif parent.is_array and step in ("-", str(end)):
            parent.insert(end, Member(value))
        else:
            parent.insert(_position(parent, step), Member(value))


def _position(parent: Value, step: str) -> int:
    if parent.is_array and _INDEX.fullmatch(step) and int(step) < len(parent.members):
        return int(step)
    found = [n for n, each in enumerate(parent.members) if each.key == step] if parent.is_object else []
    if len(found) > 1:  # Consumers differ on which of them counts.
        raise Unsendable("the patch names a key that its payload repeats")
    if not found:
        raise Unsendable(_NO_SUCH_PATH)
    return found[0]


def _meaning(text: str) -> Any:
    """A value in the form in which `test` compares it: 1.0 equals 1, and neither equals true."""

    def number(written: str) -> tuple[Decimal | str]:
        try:
            return (Decimal(written),)
        except InvalidOperation:
            return (written,)

    return json.loads(text, parse_float=number, parse_int=number)


def _operation(written: Value) -> Operation:
    fields = {each.key: str(each.value) for each in written.members}
    if len(fields) < len(written.members):
        raise ValueError("an operation repeats a key")
    op = _text(fields, "op")
    if op not in _OPERANDS:
        raise ValueError(f'"op" must be one of {", ".join(_OPERANDS)}')
    if _OPERANDS[op] not in fields:
        raise ValueError(f'"{op}" needs "{_OPERANDS[op]}"')
    path = _path(fields, "path")
    source = _path(fields, "from") if _OPERANDS[op] == "from" else []
    if op == "remove" and not path:
        raise ValueError("it removes the whole payload")
    if op == "move" and source != path and path[: len(source)] == source:
        raise ValueError("it moves a value into itself")
    return Operation(op, path, source, fields.get("value", ""))


def _text(fields: dict[str, str], name: str) -> str:
    if not fields.get(name, "").startswith('"'):
        raise ValueError(f'an operation needs "{name}", as text')
    return str(json.loads(fields[name]))


def _path(fields: dict[str, str], name: str) -> list[str]:
    if not _POINTER.fullmatch(pointer := _text(fields, name)):
        raise ValueError(f'"{name}" must start with /, and spell ~ as ~0')
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")
