"""An operator's change to payloads: a JSON Patch, or one letter's edited text."""

import json
from dataclasses import dataclass
from typing import Any

import jsonpatch
import jsonpointer
import simplejson

from redrive.core.delivery.request import Unsendable

_PATCH_ERRORS = (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, LookupError, TypeError)
_OPERANDS = {"add": "value", "replace": "value", "test": "value", "move": "from", "copy": "from"}


def _exact(text: str) -> Any:
    # As floats, the numbers that the patch does not touch could lose digits.
    return simplejson.loads(text, use_decimal=True)


def indented(text: str) -> str:
    """JSON laid out for reading. Other text is left as it is."""
    try:
        return simplejson.dumps(_exact(text), ensure_ascii=False, indent=2)
    except (ValueError, RecursionError):
        return text


def _compact(document: Any) -> str:
    text = simplejson.dumps(document, ensure_ascii=False, separators=(",", ":"))
    # Half of a surrogate pair can be written in JSON only as an escape.
    return text.encode(errors="backslashreplace").decode()


@dataclass(frozen=True)
class Repair:
    """Either a JSON Patch for every letter of a job, or the new text of its one letter."""

    patch: str | None = None
    text: str | None = None

    @classmethod
    def of_patch(cls, text: str) -> "Repair":
        try:
            if isinstance(operations := _exact(text), dict) and "op" in operations:
                # PowerShell writes a list of one as its element.
                operations, text = [operations], f"[{text}]"
            if not (isinstance(operations, list) and operations):
                raise ValueError("it must be a list of operations")
            jsonpatch.JsonPatch(operations)
            for each in operations:
                if (needed := _OPERANDS.get(each["op"], "path")) not in each:
                    raise ValueError(f'"{each["op"]}" needs "{needed}"')
        except (ValueError, RecursionError, *_PATCH_ERRORS) as error:
            example = '[{"op": "replace", "path": "/detail/currency", "value": "EUR"}]'
            raise ValueError(f"not a JSON Patch ({error}). Write it like {example}") from None
        return cls(patch=text)

    @classmethod
    def of_edit(cls, original: str, edited: str) -> "Repair":
        """`edited` began as the original, indented. An editor's layout and last line end are not kept."""
        if not (edited := edited.replace("\r\n", "\n").strip()) or edited == indented(original).strip():
            raise ValueError("the payload was not changed" if edited else "the payload was left empty")
        try:
            return cls(text=_compact(_exact(edited)))
        except (ValueError, RecursionError) as error:
            if original.lstrip().startswith(("{", "[")):
                raise ValueError(f"the edited payload is not JSON ({error})") from None
            return cls(text=edited)

    @classmethod
    def loads(cls, data: bytes) -> "Repair":
        stored = json.loads(data)
        return cls(patch=stored.get("patch"), text=stored.get("text"))

    def dumps(self) -> bytes:
        return json.dumps({"patch": self.patch, "text": self.text}).encode()

    def apply(self, payload: str) -> str:
        if self.patch is None:
            return self.text or payload
        try:
            return _compact(jsonpatch.apply_patch(_exact(payload), _exact(self.patch), in_place=True))
        except jsonpatch.JsonPatchTestFailed:
            raise Unsendable("a `test` in the patch does not hold for it") from None
        except _PATCH_ERRORS:
            raise Unsendable("the patch names a path that its payload lacks") from None
        except (ValueError, RecursionError):
            raise Unsendable("its payload is not JSON, so no patch applies") from None
