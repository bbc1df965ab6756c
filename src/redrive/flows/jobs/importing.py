"""Turn the records of a file into letters, and hand them to dispatch as a job."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import IO

from redrive.core import arn as arns
from redrive.core.errors import InputError, Option
from redrive.core.files import exports
from redrive.core.files.json_stream import FileRecord
from redrive.core.files.record_reader import RecordReader
from redrive.core.letters.enums import State
from redrive.core.letters.ids import digest
from redrive.core.letters.letter import Letter
from redrive.flows.jobs.selections import Selection

_PAGE_LETTERS, _PAGE_BYTES = 500, 8 << 20
_PROBLEMS_KEPT = 20


class _BadRecord(InputError):
    """One record cannot be imported. Any other InputError ends the whole import."""


class Import:
    """The letters of one file, and the problems of its bad records."""

    def __init__(
        self, scratch: IO[bytes], now: float, queue: str | None, queue_for: Callable[[str], str]
    ) -> None:
        """`queue` is the DLQ to file every letter under. `queue_for` finds one for a target.

        The letters wait in `scratch`, an empty file, since there may be more than memory holds.
        """
        self._scratch, self._queue, self._queue_for = scratch, queue, queue_for
        self._reader = RecordReader(now)
        self._payload_hashes: dict[str, int | None] = {}  # By letter id.
        self._offsets: dict[str, list[int]] = defaultdict(list)  # Of each lane's lines in the scratch file.
        self.selection = Selection()
        self.bad_records = 0
        self.first_problems: list[tuple[int, InputError]] = []  # With their line numbers.

    def read(self, records: Iterable[FileRecord]) -> None:
        for found in records:
            try:
                self._add(self._letter(found))
            except _BadRecord as problem:
                self._leave_out(found, problem)
            except ValueError as problem:
                self._leave_out(found, _BadRecord(str(problem)))

    def pages(self) -> dict[str, Iterator[bytes]]:
        return {lane: _pages(map(self._line_at, offsets)) for lane, offsets in self._offsets.items()}

    def _add(self, letter: Letter) -> None:
        payload_hash = hash(letter.content.message.body) if letter.content else None
        if letter.id in self._payload_hashes:
            if len({payload_hash, self._payload_hashes[letter.id]} - {None}) > 1:
                raise ValueError("an earlier record has its id and another payload. Give each its own id")
            return
        self._payload_hashes[letter.id] = payload_hash
        self._offsets[letter.lane].append(self._scratch.tell())
        self._scratch.write(json.dumps(exports.dump(letter)).encode() + b"\n")
        self.selection.entries[letter.lane].add(letter.entry)
        self.selection.lanes[letter.lane] = letter.queue, letter.target
        self.selection.states[letter.state if letter.state.finished else State.PARKED] += 1

    def _leave_out(self, found: FileRecord, problem: InputError) -> None:
        self.bad_records += 1
        if len(self.first_problems) < _PROBLEMS_KEPT:
            self.first_problems.append((found.line, problem))

    def _line_at(self, offset: int) -> bytes:
        self._scratch.seek(offset)
        return self._scratch.readline().rstrip(b"\n")

    def _letter(self, found: FileRecord) -> Letter:
        letter = self._reader.letter(found)
        if letter.payload_is_missing:
            # Stored, it would make a whole copy from another export count as already imported.
            raise _BadRecord("its payload was missing from S3 when it was exported. Use an earlier export")
        queue = self._queue or letter.queue or self._queue_for(letter.target)
        if not arns.parse(queue):
            raise _BadRecord("its EventSourceARN is not an ARN. Name its DLQ with ", Option("queue"))
        if letter.content and not letter.queue:
            # The id that triage would give, so that a message that is also still in its DLQ is one letter.
            letter = letter._replace(id=digest(queue, letter.content.message.id))
        if letter.content:
            letter = letter._replace(
                content=replace(letter.content, message=replace(letter.content.message, queue=queue))
            )
        return letter._replace(queue=queue)


def _pages(lines: Iterable[bytes]) -> Iterator[bytes]:
    page: list[bytes] = []
    size = 0
    for line in lines:
        page.append(line)
        if len(page) == _PAGE_LETTERS or (size := size + len(page[-1])) > _PAGE_BYTES:
            yield b"\n".join(page)
            page, size = [], 0
    if page:
        yield b"\n".join(page)
