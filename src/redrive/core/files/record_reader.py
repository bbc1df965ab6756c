"""Makes a letter of each record of a file: an export's, an SQS message, or a producer's failed send."""

import json
from collections import Counter
from dataclasses import replace

from redrive.core import arn as arns
from redrive.core.config.schema import Config
from redrive.core.config.validators import fold
from redrive.core.files import exports, sqs_message
from redrive.core.files.json_stream import FileRecord
from redrive.core.letters.ids import digest
from redrive.core.letters.letter import Letter
from redrive.core.letters.message import MAX_BYTES, Attribute, Message
from redrive.core.origins import unknown
from redrive.core.policy.arrival import arrive
from redrive.core.util import exact_json, units


class RecordReader:
    """Reads the records of one file."""

    def __init__(self, now: float) -> None:
        self._now = now
        self._seen: Counter[str] = Counter()

    def letter(self, found: FileRecord) -> Letter:
        """Raises ValueError for a record that is none of those."""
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
        if letter.content and letter.content.message.size > MAX_BYTES:
            raise ValueError("its payload is over 1 MiB, which no queue or target takes")
        return letter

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
