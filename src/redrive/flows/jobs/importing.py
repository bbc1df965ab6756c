"""Turn the records of a file into letters, and hand them to dispatch as a job."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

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


class _BadRecord(InputError):
    """One record cannot be imported. Any other InputError ends the whole import."""


class Import:
    """The letters of one file, and the problems of its bad records by line number."""

    def __init__(self, now: float, queue: str | None, queue_for: Callable[[str], str]) -> None:
        """`queue` is the DLQ to file every letter under. `queue_for` finds one for a target."""
        self._now, self._queue, self._queue_for = now, queue, queue_for
        self._seen: Counter[str] = Counter()
        self.letters: dict[str, Letter] = {}
        self.problems: list[tuple[int, InputError]] = []

    def read(self, records: Iterable[FileRecord]) -> None:
        for found in records:
            try:
                letter = self._letter(found)
                first = self.letters.setdefault(letter.id, letter)
                if (
                    first.content
                    and letter.content
                    and first.content.message.body != letter.content.message.body
                ):
                    raise ValueError("an earlier record has its id and another payload. Give each its own id")
            except _BadRecord as problem:
                self.problems.append((found.line, problem))
            except ValueError as problem:
                self.problems.append((found.line, _BadRecord(str(problem))))

    def selection(self) -> Selection:
        selection = Selection()
        for letter in self.letters.values():
            selection.entries[letter.lane].add(letter.entry)
            selection.lanes[letter.lane] = letter.queue, letter.target
            selection.states[letter.state if letter.state.finished else State.PARKED] += 1
        return selection

    def pages(self) -> dict[str, Iterator[bytes]]:
        lanes = defaultdict(list)
        for letter in self.letters.values():
            lanes[letter.lane].append(letter)
        return {lane: _pages(letters) for lane, letters in lanes.items()}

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


def _pages(letters: Iterable[Letter]) -> Iterator[bytes]:
    page: list[bytes] = []
    size = 0
    for letter in letters:
        page.append(json.dumps(exports.dump(letter)).encode())
        if len(page) == _PAGE_LETTERS or (size := size + len(page[-1])) > _PAGE_BYTES:
            yield b"\n".join(page)
            page, size = [], 0
    if page:
        yield b"\n".join(page)
