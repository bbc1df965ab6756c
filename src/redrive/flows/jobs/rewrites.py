"""New text for each letter of a selection, made once, so that what is previewed is what is sent."""

import json
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from redrive.core.jobs import repairs
from redrive.core.jobs.repairs import Repair
from redrive.core.letters.letter import Letter
from redrive.core.letters.message import MAX_BYTES, size_of
from redrive.core.letters.reasons import Undeliverable
from redrive.core.origins import ParsedLetter
from redrive.core.util import json_text

# Gives a letter's new payload, or raises RewriteFailed.
Rewriter = Callable[[Letter, ParsedLetter], str]

LEFT_EMPTY = "the repair left it empty"

_PAGE_BYTES, _PAGE_LETTERS = 2 << 20, 1000  # A page also fits in an invocation of dispatch.
_DIFFS_SHOWN = 3


class RewriteFailed(Exception):
    """`reason` goes into the job's report, so it quotes no payload. Only the operator sees `detail`."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason)
        self.reason, self.detail = reason, detail


class Rewritten(NamedTuple):
    """What came of one letter."""

    letter_id: str
    before: str
    after: str | RewriteFailed


class FailureExample(NamedTuple):
    """The first letter that failed for one reason."""

    letter_id: str
    detail: str


def rewrite(rewriter: Rewriter, letter: Letter) -> Rewritten:
    if letter.erased:
        return Rewritten(letter.id, "", "")  # The job skips it.
    if letter.content is None:
        return Rewritten(letter.id, "", RewriteFailed(Undeliverable.UNREADABLE_PAYLOAD))
    parsed = letter.content.parse()
    try:
        return Rewritten(letter.id, parsed.payload, _checked(rewriter(letter, parsed), parsed))
    except RewriteFailed as failure:
        return Rewritten(letter.id, parsed.payload, failure)


def _checked(text: str, parsed: ParsedLetter) -> str:
    if not text.strip():
        raise RewriteFailed(LEFT_EMPTY)
    if size_of(text) > MAX_BYTES:
        raise RewriteFailed("the repair made it longer than any target takes")
    is_broken = parsed.undeliverable is Undeliverable.BROKEN_RENDERING
    if is_broken and text.lstrip().startswith(("{", "[")) and not json_text.is_json(text):
        raise RewriteFailed("it is still not JSON after the repair")
    return text


class Rewrites:
    """The texts wait in a file that has no name, since there may be more than memory holds."""

    def __init__(self, results: Iterable[Rewritten]) -> None:
        self.problems: dict[str, str] = {}  # By letter id.
        self.examples: dict[str, FailureExample] = {}  # By reason.
        self.diffs: dict[str, list[str]] = {}  # Of the first few letters that changed.
        self._places: dict[str, tuple[int, int]] = {}  # The offset and length of each text that changed.
        self._scratch = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as this does.
        weakref.finalize(self, self._scratch.close)
        for letter_id, before, after in results:
            if isinstance(after, RewriteFailed):
                self.problems[letter_id] = after.reason
                self.examples.setdefault(after.reason, FailureExample(letter_id, after.detail))
            elif after != before:
                self._places[letter_id] = (
                    self._scratch.tell(),
                    self._scratch.write(json.dumps(after).encode()),
                )
                if len(self.diffs) < _DIFFS_SHOWN:
                    self.diffs[letter_id] = repairs.diff(before, after)

    @property
    def failures(self) -> Counter[str]:
        return Counter(self.problems.values())

    def in_pages(self, ids: Iterable[str]) -> list[list[str]]:
        pages: list[list[str]] = []
        room = 0
        for letter_id in ids:
            _, length = self._places.get(letter_id, (0, 0))
            if not pages or length > room or len(pages[-1]) == _PAGE_LETTERS:
                pages.append([])
                room = _PAGE_BYTES
            pages[-1].append(letter_id)
            room -= length
        return pages

    def repair_of(self, ids: Sequence[str]) -> Repair:
        return Repair(
            texts={each: self._text_of(each) for each in ids if each in self._places},
            problems={each: self.problems[each] for each in ids if each in self.problems},
        )

    def attachments(self, ids: Iterable[str]) -> Iterator[bytes]:
        """For one lane, whose letters are given in the order in which they will be sent."""
        pages = self.in_pages(ids)
        yield Repair(pages=pages).dumps()
        for page in pages:
            yield self.repair_of(page).dumps()

    def _text_of(self, letter_id: str) -> str:
        offset, length = self._places[letter_id]
        self._scratch.seek(offset)
        return str(json.loads(self._scratch.read(length)))
