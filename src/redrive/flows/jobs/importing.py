"""Turn the records of a file into letters, and hand them to dispatch as a job."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import IO

from redrive.core import arn as arns
from redrive.core.config.schema import Config
from redrive.core.config.validators import fold
from redrive.core.errors import InputError, Option
from redrive.core.files import exports, sqs_message
from redrive.core.files.json_stream import FileRecord
from redrive.core.letters.enums import State
from redrive.core.letters.ids import digest
from redrive.core.letters.letter import Letter
from redrive.core.letters.message import MAX_BYTES, Attribute, Message, size_of
from redrive.core.origins import unknown
from redrive.core.policy.arrival import arrive
from redrive.core.util import exact_json, units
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
        self._scratch, self._now, self._queue, self._queue_for = scratch, now, queue, queue_for
        self._seen: Counter[str] = Counter()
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
        record = found.record
        if found.problem:
            raise ValueError(found.problem)
        keys = {fold(key): key for key in record}
        if "body" in keys and (past := keys.get(fold(exports.KEY))):
            letter = exports.load(record | {exports.KEY: record[past]})
        else:
            message = self._failed_send(found, keys) if "payload" in keys else self._message(found)
            # As on arrival, with no policy: what is imported waits for an operator whatever it says.
            letter = arrive(message, Config(), message.sent_at or self._now)[0]
        if letter.content and size_of(letter.content.message.body) > MAX_BYTES:
            raise ValueError("its payload is over 1 MiB, which no queue or target takes")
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

    def _message(self, found: FileRecord) -> Message:
        if "body" not in sqs_message.fields_of(found.record):
            raise ValueError(
                "it has no Body and no payload. Give an SQS message, or target, payload and error"
            )
        message = sqs_message.message(found.record)
        return (
            message
            if message.id
            else replace(message, id=self._identity(json.dumps(found.record, sort_keys=True)))
        )

    def _failed_send(self, found: FileRecord, keys: dict[str, str]) -> Message:
        fields = {name: found.record[key] for name, key in keys.items()}
        target, payload, error = (
            str(fields.get("target") or "").strip(),
            fields["payload"],
            fields.get("error") or "",
        )
        if not arns.parse(target):
            raise ValueError(
                "its target is not an ARN. Write it like arn:aws:sqs:eu-west-1:111122223333:orders"
            )
        if not isinstance(payload, str):
            payload = (
                exact_json.member(found.text, keys["payload"]) if found.text and payload is not None else None
            )
        if not payload:
            raise ValueError("it has no payload whose exact text is known. Give it as a string")
        written = fields.get("time") or fields.get("timestamp")
        if (time := units.recorded(written)) is None and written:
            raise ValueError("its time is not ISO 8601. Write it year first, like 2027-01-31T03:00:00Z")
        error = error if isinstance(error, str) else json.dumps(error)
        own_id = "" if fields.get("id") is None else str(fields["id"]).strip()
        return Message(
            digest(target, own_id) if own_id else self._identity(digest(target, payload, error, str(time))),
            "",
            payload,
            {unknown.TARGET: Attribute("String", target), unknown.ERROR: Attribute("String", error)},
            {} if time is None else {"SentTimestamp": str(round(time * 1000))},
        )

    def _identity(self, text: str) -> str:
        """Equal lines are different failures, and yet the same ones when the file is imported again."""
        self._seen[key := digest(text)] += 1
        return f"{key}-{self._seen[key]}"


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
