"""Searching for letters, and one letter in full."""

from contextlib import suppress

from botocore.exceptions import ClientError
from flask import Blueprint, render_template

from redrive.console import context, forms
from redrive.console.searches import Bookmark, OpenSearch
from redrive.core.errors import InputError
from redrive.core.letters.enums import Cause, State
from redrive.core.letters.letter import Letter
from redrive.core.util import exact_json
from redrive.flows.queries import search
from redrive.flows.queries.scan import SearchResult, result_of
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
    selectors, shown = forms.selectors(), forms.one("shown", forms.number) or 0
    if after := forms.one("after", forms.load_bookmark):
        scan, first = context.searches().find(after.search), after.position
    else:
        scan, first = OpenSearch(context.deployment().ledger, selectors), 0
    page_end = first + PAGE_SIZE - shown
    scan.read_on(page_end + 1, SEARCH_SECONDS)  # One more, to know whether there is a next page.
    found, page_is_full = scan.matches[first:page_end], len(scan.matches) > page_end
    if has_more := page_is_full or not scan.has_ended:
        context.searches().keep(scan)
    letters = _letters(found)
    return render_template(
        "parts/letters.html",
        # The scan may have read them long before this page was asked for.
        results=[
            result_of(letters[each.entry.id], {}) if each.entry.id in letters else each for each in found
        ],
        excerpts={letter.id: _excerpt(letter) for letter in letters.values()},
        selecting=forms.selecting(),
        searching=selectors.reads_payloads,
        shown=shown + len(found),
        read=scan.letters_read,
        full=page_is_full,
        after=forms.dump_bookmark(Bookmark(scan.key, first + len(found))) if has_more else None,
        doubt=views.LIST_IN_DOUBT if scan.is_in_doubt else "",
    )


@pages.get("/letters/<prefix>")
def show(prefix: str) -> str:
    with context.or_not_found():
        letter = search.letter(context.deployment().ledger, prefix)
    return render_template("letter.html", letter=letter, view=views.of_letter(letter))


def _letters(results: list[SearchResult]) -> dict[str, Letter]:
    with suppress(ClientError):  # The viewer's policy lists letters, but does not open them.
        letters = context.deployment().ledger.get([each.entry.id for each in results], payloads=False)
        return {letter.id: letter for letter in letters}
    return {}


def _excerpt(letter: Letter) -> str:
    if not letter.content:
        return "(erased)" if letter.erased else ""
    parsed = letter.content.parse()
    # Envelopes all begin alike; it is the detail that tells events apart.
    detail = exact_json.dig(parsed.document, "detail") and exact_json.member(parsed.payload, "detail")
    return (detail or parsed.payload)[:_EXCERPT]
