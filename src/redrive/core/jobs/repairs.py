"""An operator's change to payloads: a JSON Patch, or new text for each. It changes nothing else."""

import difflib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property

from redrive.core.delivery.request import Unsendable
from redrive.core.jobs import json_patch
from redrive.core.jobs.records import Job
from redrive.core.letters.letter import Letter
from redrive.core.letters.reasons import Reason
from redrive.core.util import json_text
from redrive.core.util.text import escaped

_LINE_END = re.compile(r"\r\n|\r|\n")
_BYTE_ORDER_MARK = "\ufeff"
_LONGEST_NOTE = 1500  # An import refuses a history with a note of over 2,000 characters.


@dataclass(frozen=True)
class Repair:
    """A JSON Patch for all of a job's letters, the new text of its only one, or new text for each."""

    patch: str | None = None
    text: str | None = None
    texts: Mapping[str, str] = field(default_factory=dict)  # By letter id. Any other is sent as it is.
    problems: Mapping[str, str] = field(default_factory=dict)  # Why a letter could not be repaired.
    # Where there are too many for one attachment, the ids of the letters in each of the next ones.
    pages: Sequence[Sequence[str]] = ()

    @classmethod
    def of_patch(cls, text: str) -> "Repair":
        text = text.replace("\r\n", "\n")
        try:
            if any(each.key == "op" for each in json_text.parse(text).members):
                text = f"[{text}]"  # PowerShell writes a list of one as its element.
            if not json_patch.parse(text):
                raise ValueError("it must be a list of operations")
        except (ValueError, RecursionError) as error:
            example = '[{"op": "replace", "path": "/detail/currency", "value": "EUR"}]'
            raise ValueError(f"not a JSON Patch ({error}). Write it like {example}") from None
        return cls(patch=text)

    @classmethod
    def of_edit(cls, original: str, edited: str, *, is_broken_json: bool = False) -> "Repair":
        """`edited` began as `json_text.indented(original)`, and has been through an editor or a browser."""
        if not edited.strip():
            raise ValueError("the payload was left empty")
        try:
            if json_text.is_object_or_array(original):
                value = json_text.spaced_like(json_text.parse(original), json_text.parse(edited))
                text = json_text.with_margins_of(original, value)
            else:
                text = _with_line_ends_of(original, edited)
                if is_broken_json and text != original:
                    json_text.parse(text)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"the edited payload is not JSON ({error})") from None
        if text == original:
            raise ValueError("the payload was not changed")
        return cls(text=text)

    @classmethod
    def loads(cls, data: bytes) -> "Repair":
        stored = json.loads(data)
        return cls(**{each.name: stored[each.name] for each in fields(cls) if each.name in stored})

    def dumps(self) -> bytes:
        return json.dumps({each.name: getattr(self, each.name) for each in fields(self)}).encode()

    def apply(self, payload: str, letter_id: str = "") -> str:
        """Raises Unsendable if it does not fit this payload."""
        if problem := self.problems.get(letter_id):
            raise Unsendable(problem)
        if self.patch is None:
            return self.texts.get(letter_id) or self.text or payload
        return json_patch.apply(self._operations, payload)

    @cached_property
    def _operations(self) -> list[json_patch.Operation]:
        try:
            return json_patch.parse(self.patch or "[]")
        except (ValueError, RecursionError):  # Another release may have started the job.
            raise Unsendable("the patch is not valid") from None


def diff(before: str, after: str) -> list[str]:
    """Every line that differs, with two on either side. JSON is laid out first, unless that hides it all."""
    old, new = json_text.indented(before), json_text.indented(after)
    if old != new and json_text.is_json(before):
        before, after = old, new
    lines = difflib.unified_diff(before.split("\n"), after.split("\n"), n=2, lineterm="")
    return list(lines)[2:]  # The first two would name files.


def with_edit_in_history(before: Letter, after: Letter, job: Job) -> Letter:
    """`after`, with a step that says who repaired it and why, ahead of what came of sending it.

    Only a letter's last step goes into logs and alerts, so the operator's own words never do.
    """
    note = Reason.EDITED_BY_JOB.text(job=job.id, caller=job.caller, why=job.reason or "no reason was given")
    storable = "".join(each if each.isprintable() else escaped(each) for each in note)
    edited = before.moved(before.state, storable[:_LONGEST_NOTE], after.changed_at)
    return after._replace(history=edited.moved(after.state, after.reason, after.changed_at).history)


def _with_line_ends_of(original: str, edited: str) -> str:
    """Editors and browsers change line ends, add or drop the last one, and drop a byte order mark."""
    mark = _BYTE_ORDER_MARK if original.startswith(_BYTE_ORDER_MARK) else ""
    old_lines, new_lines = _lines(original.removeprefix(mark)), _lines(edited.removeprefix(mark))
    old_ends = _LINE_END.findall(original)
    ends = [old_ends[0] if old_ends else "\n"] * len(new_lines)
    if len(set(old_ends)) > 1:
        matcher = difflib.SequenceMatcher(None, old_lines, new_lines)
        for _, old_start, old_stop, new_start, new_stop in matcher.get_opcodes():
            for position, end in zip(range(new_start, new_stop), old_ends[old_start:old_stop], strict=False):
                ends[position] = end
    ends[-1] = old_ends[-1] if len(old_ends) == len(old_lines) else ""
    return mark + "".join(line + end for line, end in zip(new_lines, ends, strict=True))


def _lines(text: str) -> list[str]:
    *lines, last = _LINE_END.split(text)
    return [*lines, last] if last or not lines else lines
