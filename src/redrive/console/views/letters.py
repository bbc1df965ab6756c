"""Searching for letters, and one letter in full."""

import time
from contextlib import suppress

from botocore.exceptions import ClientError
from flask import Blueprint, render_template

from redrive.console import context, forms
from redrive.core.errors import InputError
from redrive.core.letters.enums import Cause, State
from redrive.core.letters.letter import Letter
from redrive.core.util import exact_json
from redrive.flows.queries import search
from redrive.flows.queries.search import Bookmark, SearchResult
from redrive.presentation import views
from redrive.presentation.commands import error_text

pages = Blueprint("letters", __name__)

PAGE_SIZE = 25
SEARCH_SECONDS = 1.0  # Then the browser is given what there is, and asks for more.
_EXCERPT = 160


@pages.get("/letters", endpoint="search")
def search_page() -> tuple[str, int]:
    try:
        forms.selectors()
        problem = ""
    except InputError as error:
        problem = error_text(error)
    page = render_template(
        "letters.html", selecting=forms.selecting(), problem=problem, states=State, causes=Cause
    )
    return page, 400 if problem else 200


@pages.get("/parts/letters")
def rows() -> str:
    ledger, selectors = context.deployment().ledger, forms.selectors()
    shown, read = (forms.one(name, forms.number) or 0 for name in ("shown", "read"))
    after = forms.one("after", forms.load_bookmark)
    found: list[SearchResult] = []
    deadline = None
    page_is_full = out_of_time = False
    for result, matches in search.resumed(ledger, selectors, after):
        # From the first letter, so that a slow index cannot keep a search from advancing.
        deadline = deadline or time.monotonic() + SEARCH_SECONDS
        if matches:
            page_is_full = shown + len(found) >= PAGE_SIZE
            if page_is_full:
                break
            found.append(result)
        read += 1
        after = Bookmark(result.state, result.incident.id, result.entry)
        out_of_time = time.monotonic() > deadline
        if out_of_time:
            break
    has_more = page_is_full or out_of_time
    return render_template(
        "parts/letters.html",
        results=found,
        excerpts=_excerpts(found),
        selecting=forms.selecting(),
        searching=selectors.reads_payloads,
        shown=shown + len(found),
        read=read,
        full=page_is_full,
        after=forms.dump_bookmark(after) if has_more and after else None,
    )


@pages.get("/letters/<prefix>")
def show(prefix: str) -> str:
    with context.or_not_found():
        letter = search.letter(context.deployment().ledger, prefix)
    return render_template("letter.html", letter=letter, view=views.of_letter(letter))


def _excerpts(results: list[SearchResult]) -> dict[str, str]:
    with suppress(ClientError):  # The viewer's policy lists letters, but does not open them.
        letters = context.deployment().ledger.get([each.entry.id for each in results], payloads=False)
        return {letter.id: _excerpt(letter) for letter in letters}
    return {}


def _excerpt(letter: Letter) -> str:
    if not letter.content:
        return "(erased)" if letter.erased else ""
    parsed = letter.content.parse()
    # Envelopes all begin alike; it is the detail that tells events apart.
    detail = exact_json.dig(parsed.document, "detail") and exact_json.member(parsed.payload, "detail")
    return (detail or parsed.payload)[:_EXCERPT]
