"""Letters as the rows of a list."""

from collections.abc import Sequence
from typing import NamedTuple

from botocore.exceptions import ClientError

from redrive.aws.errors import code_of
from redrive.core.letters.letter import Letter
from redrive.core.letters.selectors import Selectors
from redrive.core.util import exact_json
from redrive.core.util.spellings import Excerpt
from redrive.flows.ports import Ledger
from redrive.flows.queries.scan import SearchResult, result_of

_EXCERPT = 160
_DENIED = ("AccessDenied", "AccessDeniedException")


class Row(NamedTuple):
    """One letter, with the text that was searched for or else the start of its payload."""

    result: SearchResult
    excerpt: Excerpt | None


def rows_of(ledger: Ledger, results: Sequence[SearchResult], selectors: Selectors) -> list[Row]:
    """Each letter is read again, since a search may have found it long before."""
    letters: dict[str, Letter] = {}
    try:
        found = ledger.get([each.entry.id for each in results], payloads=selectors.contains is not None)
        letters = {letter.id: letter for letter in found}
    except ClientError as error:
        if code_of(error) not in _DENIED:  # The viewer's policy lists letters, but does not open them.
            raise
    return [
        Row(result_of(letter, {}), selectors.excerpt(letter) or _start_of(letter))
        if (letter := letters.get(each.entry.id))
        else Row(each, None)
        for each in results
    ]


def _start_of(letter: Letter) -> Excerpt | None:
    if not letter.content:
        return Excerpt("(erased)", "", "") if letter.erased else None
    parsed = letter.content.parse()
    # Envelopes all begin alike; it is the detail that tells events apart.
    detail = exact_json.dig(parsed.document, "detail") and exact_json.member(parsed.payload, "detail")
    return Excerpt((detail or parsed.payload)[:_EXCERPT], "", "")
