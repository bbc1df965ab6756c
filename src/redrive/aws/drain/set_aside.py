"""Where `drain --park-to` puts the letters that it does not take. Each is durable before it is deleted."""

import json
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from redrive.aws.delivery.targets.messages import attributes_of
from redrive.aws.drain.dlq import SqsDlq
from redrive.core.errors import InputError, RedriveError
from redrive.core.letters.message import MAX_ATTRIBUTES, MAX_BYTES, Message

if TYPE_CHECKING:
    from types_boto3_sqs.type_defs import SendMessageBatchRequestEntryTypeDef

_THREADS = 16


class SetAsideFile:
    """A file of JSON Lines. It is appended to, so that a second run adds to the first one's."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        try:
            self._file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "a+b")
            if not path.is_file():
                raise OSError(0, "it is not an ordinary file, so nothing written to it would be safe")
            if os.name == "posix":
                folder = os.open(path.resolve().parent, os.O_RDONLY)
                os.fsync(folder)  # Or a power cut could take the new file's name with it.
                os.close(folder)
            if self._file.seek(0, os.SEEK_END):
                self._file.seek(-1, os.SEEK_END)
                if self._file.read(1) != b"\n":
                    # A run was killed in mid-line, and so had not deleted that message.
                    self._file.write(b"\n")
        except OSError as error:
            raise InputError(
                f"Cannot park letters in {path}: {error.strerror}. Choose another file."
            ) from None

    def store(self, messages: Sequence[Message]) -> Sequence[Message]:
        lines = "".join(json.dumps(message.to_wire()) + "\n" for message in messages).encode()
        try:
            with self._lock:
                self._file.write(lines)
                self._file.flush()
            os.fsync(self._file.fileno())
        except OSError as error:
            raise RedriveError(
                f"Cannot write {self._path}: {error.strerror}. Make room, and run again."
            ) from None
        return messages


class SetAsideQueue:
    """A standard SQS queue. A message that would be too large for it is not stored."""

    def __init__(self, queue: SqsDlq) -> None:
        if queue.arn.endswith(".fifo"):
            raise InputError(f"{queue.arn} is a FIFO queue. Park letters in a standard one, or in a file.")
        self._queue = queue
        self._threads = ThreadPoolExecutor(_THREADS)

    def store(self, messages: Sequence[Message]) -> Sequence[Message]:
        entries: list[SendMessageBatchRequestEntryTypeDef] = []
        total = 0
        for number, message in enumerate(messages):
            attributes, size = attributes_of(message.forwarded().attributes)
            size += message.size
            if len(attributes) <= MAX_ATTRIBUTES and size <= MAX_BYTES:
                entries.append(
                    {"Id": str(number), "MessageBody": message.body, "MessageAttributes": attributes}
                )
                total += size
        batch_size = 10 if total <= MAX_BYTES else 1
        replies = self._threads.map(
            lambda batch: self._queue.sqs.send_message_batch(QueueUrl=self._queue.url, Entries=batch),
            (entries[start : start + batch_size] for start in range(0, len(entries), batch_size)),
        )
        return [messages[int(each["Id"])] for reply in replies for each in reply.get("Successful", ())]
