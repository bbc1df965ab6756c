"""Writes what is new into the text of a settings file, in the style that the file has."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import tomlkit
from tomlkit.items import AoT, Array, InlineTable

from redrive.audit import adoption, target_details
from redrive.audit.adoption import Candidate
from redrive.audit.findings import label
from redrive.audit.snapshot import Snapshot
from redrive.audit.update import blocks, changes
from redrive.audit.update.blocks import Block
from redrive.audit.update.changes import Changes
from redrive.core.config import load
from redrive.core.config.queue import QueueSection
from redrive.core.config.schema import Config
from redrive.core.errors import InputError

_BYTE_ORDER_MARK = "\ufeff"
_QUOTED_ARN = re.compile(r"""["'](arn:[^"'\s]+)["']""")
_COMMENTED_QUEUE = re.compile(r"^[ \t#]*#[ \t]*\[\[\s*queue\s*\]\]", re.MULTILINE | re.IGNORECASE)


@dataclass
class Update:
    """A file's new text, and what became of the queues that were found."""

    text: str = ""
    adopted: list[Candidate] = field(default_factory=list)  # Only now.
    extended: list[Candidate] = field(default_factory=list)
    declined: list[str] = field(default_factory=list)  # The ARNs that stay out, being commented out.
    warnings: list[str] = field(default_factory=list)


def merge(data: bytes, name: str, snapshot: Snapshot, found: list[Candidate]) -> Update:
    config, text = load.parse(data, name), data.decode()
    mark = _BYTE_ORDER_MARK if text.startswith(_BYTE_ORDER_MARK) else ""
    newline = "\r\n" if text.count("\r\n") == text.count("\n") > 0 else "\n"
    text = text.removeprefix(mark).replace(newline, "\n")

    file, update, commented_out = _File(text), Update(), _commented_out(text)
    by_arn = {each.arn: each for each in found}
    for number, section in enumerate(config.queue):
        if candidate := by_arn.get(section.arn):
            wanted = changes.of(snapshot, section, candidate, file.commented_out(number))
            update.declined += wanted.declined
            described = {each.arn for each in section.details}
            update.warnings += [
                f"{label(section.arn)}: {adoption.needs_table(target)}"
                for target in candidate.undescribed
                if target not in described and not section.role
            ]
            if wanted:
                file.change(number, section, wanted)
                update.extended.append(candidate)
    for candidate in found:
        if candidate.left_out or candidate.arn in config.adopted:
            continue
        if candidate.arn in commented_out:
            update.declined.append(candidate.arn)
        else:
            file.add(candidate)
            update.adopted.append(candidate)
            update.warnings += [f"{label(candidate.arn)}: {each}" for each in candidate.warnings]

    update.text = mark + file.text().replace("\n", newline)
    _check(config, update, name)
    return update


def _check(before: Config, update: Update, name: str) -> None:
    """The file is the user's only copy of its settings, so a text that has lost any is never written."""

    def choices(section: QueueSection) -> QueueSection:
        return replace(section, rules=(), targets=(), api_destination=(), ecs_task=(), batch_job=())

    after = load.parse(update.text.encode(), f"Nothing was written, since with what is new {name}")
    if replace(after, queue=()) != replace(before, queue=()) or not all(
        (new := after.adopted.get(old.arn))
        and choices(new) == choices(old)
        and {*old.rules, *old.targets} <= {*new.rules, *new.targets}
        for old in before.queue
    ):
        raise InputError(
            f"{name} is laid out in a way that cannot be edited safely, so nothing was written. "
            "Write a new file with init, and copy its [[queue]] tables over."
        )


def _commented_out(text: str) -> set[str]:
    """The ARNs in quotes within comments. Those of init's own comments have no quotes."""
    return {arn for line in text.split("\n") for arn in _QUOTED_ARN.findall(line.partition("#")[2])}


class _File:
    """The text, whose queues are either `[[queue]]` tables or one array of inline tables."""

    def __init__(self, text: str) -> None:
        self._blocks = blocks.split(text)
        self._root = tomlkit.parse(self._blocks[0].text)
        self._inline: Array | None = self._root.get(_spelling(self._root, "queue"))
        self._key = "queue"
        self._blocks_of: list[list[int]] = []  # For each [[queue]], its own block and those of its tables.
        for position, (path, _) in enumerate(self._blocks):
            if path and path[0].lower() == "queue":
                self._key = path[0]
                if len(path) == 1:
                    self._blocks_of.append([])
                self._blocks_of[-1].append(position)
        self._new: list[str] = []

    def commented_out(self, number: int) -> set[str]:
        text = self._blocks[0].text if self._inline is not None else self._text_of(number)
        # A whole queue that is commented out says nothing of the one above it.
        return _commented_out(_COMMENTED_QUEUE.split(text)[0])

    def change(self, number: int, section: QueueSection, wanted: Changes) -> None:
        if self._inline is not None:
            _edit(self._inline[number], section, wanted, self._key)
            return
        text = self._text_of(number)
        body = text.rstrip("\n")
        document: Any = tomlkit.parse(body + "\n")
        tables = _edit(document[self._key][0], section, wanted, self._key)
        ending = text[len(body) :] or "\n"
        first, *others = self._blocks_of[number]
        self._blocks[first] = Block((), "\n\n".join([tomlkit.dumps(document).rstrip("\n"), *tables]) + ending)
        for position in others:
            self._blocks[position] = Block((), "")

    def add(self, queue: Candidate) -> None:
        if self._inline is None:
            self._new.append("\n".join(adoption.section(queue, self._key)))
            return
        table = _inline_table({"arn": queue.arn})
        wanted = Changes(list(queue.rules), list(queue.targets), list(queue.details))
        _edit(table, QueueSection(queue.arn), wanted, self._key)
        self._inline.append(table)

    def text(self) -> str:
        root = self._blocks[0].text if self._inline is None else tomlkit.dumps(self._root)
        text = root + "".join(block.text for block in self._blocks[1:])
        for section in self._new:
            while text and not text.endswith("\n\n"):
                text += "\n"
            text += section + "\n"
        return text

    def _text_of(self, number: int) -> str:
        return "".join(self._blocks[position].text for position in self._blocks_of[number])


def _edit(table: Any, section: QueueSection, wanted: Changes, queue_key: str) -> list[str]:
    """Returns the text of the tables that are to follow it."""
    _extend(table, "rules", wanted.rules)
    _extend(table, "targets", wanted.targets)
    for old, new in wanted.corrected.items():
        name = target_details.table_name(old)
        written = table[_spelling(table, name)][getattr(section, name).index(old)]
        for key, value in vars(new).items():
            if isinstance(value, tuple):
                _extend(written, key, value[len(getattr(old, key)) :])
            elif value != getattr(old, key):
                written[_spelling(written, key)] = value
    following = []
    for details in wanted.added:
        key = _spelling(table, target_details.table_name(details))
        if isinstance(table, InlineTable) or (key in table and not isinstance(table[key], AoT)):
            _extend(table, key, [_inline_table(target_details.values(details))])
        else:
            following.append("\n".join(adoption.details_table(details, f"{queue_key}.{key}")))
    return following


def _extend(table: Any, name: str, values: Any) -> None:
    if not values:
        return
    key = _spelling(table, name)
    if isinstance(present := table.get(key), Array):
        present.extend(values)
        return
    array = tomlkit.array()
    array.extend([*([] if present is None else [present.unwrap()]), *values])  # One value needs no brackets.
    table[key] = array.multiline(not isinstance(table, InlineTable))


def _inline_table(values: dict[str, Any]) -> InlineTable:
    table = tomlkit.inline_table()
    table.update(values)
    return table


def _spelling(table: Any, name: str) -> str:
    """The key as the file has it, since letter case does not matter there."""
    return next((str(key) for key in table if key.lower() == name.lower()), name)
