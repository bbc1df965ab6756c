"""The part of a file that is being read, so that a file of any size takes little memory."""

import codecs
import json
import re
from typing import IO

from redrive.core.errors import InputError

CHUNK = 1 << 20
LARGEST = 256 << 20


class TextWindow:
    """`text` from `position` on is what has been read from the file, and not yet passed."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.name, self._file = name, file
        self.text, self.position, self.line = "", 0, 1  # The line is that of the position.
        self.is_at_end = False  # Of the file.
        self._bytes_read = 0
        first = file.read(CHUNK)
        self._decoder = codecs.getincrementaldecoder(json.detect_encoding(first))()
        self._add(first)

    @property
    def ahead(self) -> int:
        return len(self.text) - self.position

    def read_more(self) -> bool:
        """Double what is ahead. False at the end of the file."""
        if self.is_at_end:
            return False
        if self.ahead > LARGEST:
            raise InputError(
                f"{self.name}, line {self.line}: one value is over {LARGEST >> 20} MiB. "
                "Write one message to a line."
            )
        self._add(self._file.read(max(CHUNK, self.ahead)))
        return True

    def move_to(self, position: int) -> None:
        """There is then always enough ahead to tell what comes next. Positions in `text` may change."""
        self.line, self.position = self.line_at(position), position
        if self.ahead < CHUNK // 2:
            self.read_more()

    def line_at(self, position: int) -> int:
        return self.line + self.text.count("\n", self.position, position)

    def skip_to_line(self, pattern: re.Pattern[str]) -> None:
        """Move to the next whole line that the pattern matches, or to the end of the file."""
        while True:
            was_at_end = self.is_at_end
            end = len(self.text) if was_at_end else max(self.position, self.text.rfind("\n"))
            found = pattern.search(self.text, self.position + 1, end)
            self.move_to(found.start() if found else end)
            if found or was_at_end:
                return
            if self.text.find("\n", self.position + 1) < 0:
                self.read_more()

    def _add(self, data: bytes) -> None:
        self.is_at_end = not data
        self._bytes_read += len(data)
        try:
            decoded = self._decoder.decode(data, final=self.is_at_end)
        except UnicodeDecodeError as error:
            byte = self._bytes_read - len(error.object) + error.start
            raise InputError(f"{self.name} is not Unicode text (byte {byte:,}). Save it as UTF-8.") from None
        self.text, self.position = self.text[self.position :] + decoded, 0
