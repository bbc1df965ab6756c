"""Searching for letters, exporting them, and one letter in full."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from botocore.exceptions import ClientError
from flask import Blueprint, Response, abort, render_template, request, url_for
from flask.typing import ResponseReturnValue

from redrive.console import context, forms
from redrive.console.rows import rows_of
from redrive.console.searches import Bookmark, OpenSearch
from redrive.core.config import operator_input
from redrive.core.delivery.holds import holds_back
from redrive.core.errors import InputError
from redrive.core.incidents.incident import Incident
from redrive.core.jobs import repairs
from redrive.core.jobs.records import Job
from redrive.core.letters.enums import Cause, State
from redrive.core.letters.letter import Letter
from redrive.core.letters.reasons import Reason
from redrive.flows import audit_trail
from redrive.flows.ports import Ledger
from redrive.flows.queries import search
from redrive.presentation import export_lines, views

pages = Blueprint("letters", __name__)

PAGE_SIZE = 25
SEARCH_SECONDS = 1.0  # Then the browser is given what there is, and asks for more.
_ID_AS_SHOWN = 12  # Anything shorter could as well be an order's number.


@pages.post("/find")
def find() -> ResponseReturnValue:
    """The one search box: an id leads to its page, and anything else is looked for in payloads."""
    text = request.form.get("q", "").strip()
    prefix = text.lower()
    if re.fullmatch("[ij]-[0-9a-f]{1,12}", prefix):  # An EC2 instance's id can look the same.
        ledger = context.deployment().ledger
        if any(each.id.startswith(prefix) for each in ledger.incidents()):
            return forms.see(url_for("incidents.show", prefix=prefix))
        if audit_trail.jobs(ledger, prefix):
            return forms.see(url_for("jobs.show", prefix=prefix))
    if len(prefix) >= _ID_AS_SHOWN and (letter_id := _letter_with_prefix(prefix)):
        return forms.see(url_for(".show", prefix=letter_id))
    return forms.see(url_for(".search", text=[text]) if text else url_for(".search"))


@pages.post("/letters")
def submit_search() -> ResponseReturnValue:
    """A form that used GET would put its text in the URL."""
    return forms.see(url_for(".search", **forms.selecting(request.form)))


@pages.get("/letters", endpoint="search")
def search_page() -> tuple[str, int]:
    try:
        forms.selectors()
        problem = ""
    except InputError as error:
        problem = context.error_text(error)
    typed, selecting = forms.url_fields(), forms.selecting()
    page = render_template(
        "letters.html",
        typed=typed,
        selecting=selecting,
        lists={name: ", ".join(selecting.get(name, ())) for name in forms.LISTS},
        problem=problem,
        hint=operator_input.where_hint(typed.get("where", "")),
        namesake=_letter_with_prefix(typed.get("text", "").strip().lower()),
        states=State,
        causes=Cause,
    )
    return page, 400 if problem else 200


@pages.get("/parts/letters")
def rows() -> str:
    ledger, searches = context.deployment().ledger, context.connection().searches
    selectors, shown = forms.selectors(), forms.one("shown", forms.number) or 0
    if after := forms.one("after", forms.load_bookmark):
        scan, first = searches.find(after.search), after.position
    else:
        scan, first = OpenSearch(ledger, selectors), 0
    page_start = first - shown
    page_end = page_start + PAGE_SIZE
    scan.read_on(page_end + 1, SEARCH_SECONDS)  # One more, to know whether there is a next page.
    found, page_is_full = scan.matches[first:page_end], len(scan.matches) > page_end
    if has_more := page_is_full or not scan.has_ended:
        searches.keep(scan)
    return render_template(
        "parts/letters.html",
        rows=rows_of(ledger, found, selectors),
        selecting=forms.selecting(),
        searching=selectors.reads_letters,
        start=page_start,
        shown=shown + len(found),
        total=len(scan.matches) if scan.has_ended else search.count_by_counters(ledger, selectors),
        read=scan.letters_read,
        full=page_is_full,
        before=forms.dump_bookmark(Bookmark(scan.key, max(0, page_start - PAGE_SIZE)))
        if page_start
        else None,
        after=forms.dump_bookmark(Bookmark(scan.key, first + len(found))) if has_more else None,
        doubt=views.LIST_IN_DOUBT if scan.is_in_doubt else scan.incomplete,
    )


@pages.get("/letters.<any(jsonl, csv):form>")
def export(form: str) -> Response:
    found = search.letters(context.deployment().ledger, forms.selectors())
    lines: Iterator[str] = (export_lines.line(letter, as_csv=form == "csv") for _, letter in found)
    # An error before the first letter gets a page. A later one breaks the download, as the browser shows.
    first = list(islice(lines, 1))
    # Excel takes a CSV with no byte-order mark for the local code page.
    heading = ["\ufeff" + export_lines.csv_heading()] if form == "csv" else []
    return _download(chain(heading, first, lines), f"letters.{form}")


@pages.get("/letters/<prefix>")
def show(prefix: str) -> str:
    ledger, letter = context.deployment().ledger, _find(prefix)
    view = views.of_letter(letter, context.deployment())
    return render_template(
        "letter.html",
        letter=letter,
        view=view,
        jobs=_jobs_by_note(ledger, letter),
        holder=_holder_of(ledger, letter),
        diff=[]
        if view["original_payload"] is None
        else repairs.diff(view["original_payload"], view["payload"]),
    )


@pages.get("/letters/<prefix>/payload")
def payload(prefix: str) -> Response:
    if (content := (letter := _find(prefix)).content) is None:
        abort(404, "This letter's payload is gone.")
    parsed = content.parse()
    name = f"{letter.id[:12]}.{'txt' if parsed.document is None else 'json'}"
    return _download(iter([parsed.payload]), name)


def _download(parts: Iterator[str], name: str) -> Response:
    return Response(
        (part.encode(errors="surrogatepass") for part in parts),
        mimetype="application/octet-stream",
        headers={"Content-Disposition": f'attachment; filename="{name}"'},
    )


def _find(prefix: str) -> Letter:
    with context.or_not_found():
        return search.letter(context.deployment().ledger, prefix)


def _letter_with_prefix(prefix: str) -> str | None:
    if re.fullmatch("[0-9a-f]{4,32}", prefix):
        with suppress(ClientError):  # A viewer may not look. The search that follows says so.
            found = context.deployment().ledger.find(prefix)
            return found[0] if len(found) == 1 else None
    return None


def _jobs_by_note(ledger: Ledger, letter: Letter) -> dict[str, Job]:
    """The job that each step of its history names."""
    named = {step.note: job_id for step in letter.history if (job_id := Reason.job_in(step.note))}
    jobs = {job_id: audit_trail.jobs(ledger, job_id).get(job_id) for job_id in set(named.values())}
    return {note: job for note, job_id in named.items() if (job := jobs[job_id])}


def _holder_of(ledger: Ledger, letter: Letter) -> Incident | None:
    """The incident whose refusal keeps a waiting letter from being sent."""
    if letter.state is not State.WAITING:
        return None
    holders = (each for each in ledger.incidents(letter.lane) if each.holds_others)
    return next((each for each in holders if holds_back(each, letter.entry.sender_key)), None)
