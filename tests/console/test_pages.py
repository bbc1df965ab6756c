import html
import json
import math
import re
import time

import pytest
from botocore.exceptions import ClientError

from redrive.console.views import letters
from redrive.core.delivery.lane import Lane
from redrive.core.delivery.pacing import PacerState
from redrive.core.incidents.channels import ChannelFailure
from redrive.core.letters.ids import lane_id
from tests.console.visitor import denied, links, words
from tests.support.messages import DLQ, SIBLING, dead_letter, event


def refuse(account, code, only=None):
    def intercept(operation, request, call):
        if only in (None, operation):
            raise ClientError({"Error": {"Code": code, "Message": "No."}}, operation)
        return call()

    account.intercept = intercept


def pages_of(me, url):
    """The ids on each page of a search, following parts and links as a browser does."""
    pages, more = [], [url]
    while more:
        pages.append([])
        response = me.get(more[0])
        while parts := links(response, r'data-(?:part|more)="([^"]+)"'):
            response = me.get(parts[0])
            pages[-1] += links(response, r'class="row" href="/\w+/letters/(\w+)"')
        more = links(response, r'href="([^"]+)">Next page')
    return pages


def test_an_empty_ledger_says_so(me):
    assert "No letters yet" in me.read("/")
    assert "No jobs yet" in me.read("/jobs")
    assert "successes are not tracked" in me.read("/parts/letters?text=8812")


def test_the_overview_adds_up_ranks_incidents_and_shows_a_sick_lane_without_reading_letters(account, me):
    account.triage(denied(), *(dead_letter(target=SIBLING) for _ in range(3)))
    pace = PacerState(rate=5, backoff_step=3, next_at=time.time() + 600)
    account.ledger.write(Lane(lane_id(DLQ, SIBLING), pace=pace))
    before = len(account.calls)

    page = me.read("/")

    assert "4 received = 1 held + 0 parked + 3 waiting + 0 delivered + 0 discarded" in page
    assert page.index("held sqs:fulfilment") < page.index("waiting sqs:analytics")
    assert re.search(r"probing .* 3 open up to 5/s in (10m|9m)", page)
    assert not [request for _, request in account.calls[before:] if "-letters" in str(request)]


def test_the_chart_counts_each_letter_in_its_own_time(account, me):
    account.triage(dead_letter(), dead_letter())
    account.wait(2)
    account.clock.shift(3 * 3600)
    account.triage(denied())
    assert "1 arrived 0 delivered" in me.read("/")
    assert "3 arrived 2 delivered" in me.read("/?window=24h")


def test_a_letter_that_moves_to_another_incident_has_arrived_only_once(account, me):
    account.triage(denied(), denied())
    account.wait(3)
    account.sqs.delete_queue(QueueUrl="fulfilment")
    me.order("/retry")
    account.wait(2)
    assert "2 arrived 0 delivered" in me.read("/")


def test_an_incident_has_the_diagnosis_of_the_cli(account, me):
    account.triage(denied())
    account.sweep()
    (shown,) = account.records("show", account.letters()[0].incident)
    page = me.get(f"/incidents/{shown['id'][:6]}")
    assert "Alert to the topic of [alerts]: open, 1 letter unfinished" in words(page)

    diagnosis = html.unescape(me.get(links(page, r'data-part="([^"]+)"')[0]).text)
    for text in (shown["diagnosis"]["reason"], shown["diagnosis"]["exhibits"]["Statement"], shown["next"]):
        assert text in diagnosis


@pytest.mark.parametrize("seconds", [60, -1], ids=["at once", "a letter at a time"])
def test_pages_of_a_search_hold_each_match_once(account, me, monkeypatch, seconds):
    monkeypatch.setattr(letters, "PAGE_SIZE", 2)
    monkeypatch.setattr(letters, "SEARCH_SECONDS", seconds)
    bodies = [event({"n": n}, at=time.time() - 60) for n in range(4)]
    account.triage(*(denied(body=body) for body in bodies), *(dead_letter(body=body) for body in bodies))
    wanted = sorted(letter.id for letter in account.letters(where="detail.n != `2`"))

    pages = pages_of(me, "/letters?where=detail.n != `2`")

    assert [len(page) for page in pages] == [2, 2, 2]
    assert sorted(each for page in pages for each in page) == wanted
    assert [len(page) for page in pages_of(me, "/letters?state=held&cause=&text=")] == [2, 2]


def test_a_strangers_text_is_shown_as_text_and_numbers_keep_their_digits(account, me):
    body = '{"<i>": "</pre><i>\u202e", "half": "\\ud800", "total": 19.90}'
    account.triage(dead_letter("INVALID_PARAMETER", "<i>\x1b[2J", body=body))
    (letter,) = account.letters()
    for url in (f"/letters/{letter.id}", "/parts/letters"):
        page = me.get(url).text
        assert not re.search('<i>|(?<!U\\+202E">)\u202e|(?<!U\\+001B">)\x1b', page)
        assert "&lt;i&gt;" in page
    assert '<span class="literal">19.90</span>' in me.get(f"/letters/{letter.id}").text
    for url in (f"/retry?letter={letter.id}&edit=yes", '/letters?text="><i>', '/retry?text="><i>'):
        assert "<i>" not in me.get(url).text


def test_an_erased_letter_shows_no_payload(account, me):
    account.triage(denied({"mail": "ada@example.com"}))
    account.redrive("erase", "--all", "--yes", "--no-wait")
    account.sweep()
    assert "Erased" in me.read(f"/letters/{account.letters()[0].id}")
    assert "(erased)" in me.read("/parts/letters")


def test_a_viewer_can_list_letters_and_is_told_what_opening_one_needs(account, me):
    account.triage(denied({"mail": "ada@example.com"}))
    (letter,) = account.letters()
    assert "ada@example.com" in me.read("/parts/letters")
    refuse(account, "AccessDeniedException", only="BatchGetItem")
    assert f"{letter.size} bytes" in me.read("/parts/letters")
    assert "payload reader" in me.read(f"/letters/{letter.id}", 502)


def test_expired_credentials_get_the_remedy(account, me):
    refuse(account, "ExpiredTokenException")
    assert "aws sso login" in me.read("/", 502)


def test_a_wrong_url_names_what_is_wrong(me):
    for url, status, says in [
        ("/letters?where=detail.[", 400, "Where: not JMESPath"),
        ("/letters?state=helt", 400, 'did you mean "held"?'),
        ("/letters?since=1h&until=2h", 400, "Swap them"),
        ("/parts/letters?after=x", 400, "search again"),
        ("/parts/letters?incident=i-0", 400, "No incident"),
        ("/jobs?page=0", 400, "1 or more"),
        ("/?window=year", 400, "Window:"),
        ("/incidents/i-0", 404, "No incident"),
        ("/letters/zz", 404, "not an id"),
        ("/jobs/j-0", 404, "No job"),
    ]:
        assert says in me.read(url, status)


def test_letters_that_move_between_two_pages_are_each_shown_once(account, me, monkeypatch):
    monkeypatch.setattr(letters, "PAGE_SIZE", 2)
    account.triage(*(denied() for _ in range(3)), *(dead_letter(target=SIBLING) for _ in range(2)))
    first = me.get("/parts/letters")
    account.redrive("discard", "--all", "--yes", "--no-wait")
    account.sweep()

    (next_page,) = links(first, r'href="([^"]+)">Next page')
    later = pages_of(me, next_page)

    shown = links(first, r'class="row" href="/\w+/letters/(\w+)"') + [each for page in later for each in page]
    assert sorted(shown) == sorted(letter.id for letter in account.letters())
    assert pages_of(me, next_page) == later
    assert "search again" in me.read("/parts/letters?after=forgotten_2", 400)


def test_text_that_only_looks_like_an_id_is_looked_for_in_payloads(me):
    assert 'name="text" value="i-0abc1234"' in me.get(me.post("/find", q="i-0abc1234").location).text


def test_what_is_searched_for_is_in_no_url(account, me, monkeypatch):
    monkeypatch.setattr(letters, "PAGE_SIZE", 2)
    account.triage(*(denied({"mail": name}) for name in ("ada@x", "ada@x", "ada@x", "Ada@x", "bob@x")))
    typed = {"text": "ada@", "where": "detail.mail != 'ada@y'", "state": "held"}
    url = me.post("/letters", **typed).location
    assert [len(page) for page in pages_of(me, url)] == [2, 1]
    assert me.post("/letters", **typed).location == url  # So its forms' drafts are found again.
    in_any_case = me.post("/letters", **typed, **{"ignore-case": "on"}).location
    assert [len(page) for page in pages_of(me, in_any_case)] == [2, 2]

    page = me.get(url)
    (discard,) = links(page, r'action="([^"]+/discard[^"]+)"')
    preview = me.get(me.post(discard).location)
    assert "Discard 3 letters?" in words(preview)
    assert "Payload contains ada@" in words(preview)
    further = links(page, r'(?:data-part|href)="([^"]+/(?:parts/letters|retry)\?[^"]+)"')
    urls = [url, me.post("/find", q="ada@").location]
    for response in (page, preview, *map(me.get, further)):
        urls += links(response, r'(?:href|action|data-part|data-more|name="draft" value)="([^"]+)"')
    assert len(further) == 2
    assert [each for each in urls if re.search("ada(@|%40)", each)] == []


def test_a_search_that_is_forgotten_does_not_become_one_for_every_letter(account, me):
    account.triage(denied())
    for url in ("/letters", "/parts/letters", "/letters.jsonl", "/discard"):
        assert "search again" in me.read(f"{url}?search=forgotten", 400)
    assert "search again" in words(me.post("/discard?search=forgotten", 400))


def test_rows_that_cannot_be_read_again_are_not_shown_as_they_once_were(account, me):
    account.triage(denied())
    refuse(account, "ExpiredTokenException", only="BatchGetItem")
    assert "aws sso login" in me.read("/parts/letters", 502)


def test_a_payload_with_too_many_characters_to_mark_has_them_as_escapes_and_says_so(account, me):
    value = ["<i>\u00a0\u202e"] * 3000
    account.triage(denied(body=json.dumps(value, ensure_ascii=False)))
    (shown,) = re.findall(
        '(?s)id="payload"[^>]*>(.*?)</pre>', me.get(f"/letters/{account.letters()[0].id}").text
    )
    notice, text = shown.split("</span>")
    assert "6,000 characters that could deceive are written as escapes" in notice
    assert text.isascii()
    assert "<" not in text
    assert json.loads(html.unescape(text)) == value


def test_a_fix_names_fields_and_not_flags(account, me):
    account.triage(dead_letter("INVALID_PARAMETER"))
    page = me.read(f"/parts/incidents/{account.letters()[0].incident}/diagnosis")
    assert "repair the payloads with “JSON Patch”." in page


def test_a_letters_commands_name_its_region(account, me):
    account.triage(dead_letter("INVALID_JSON", body="[1,,2]"))
    (letter,) = account.letters()
    command = f"redrive retry {letter.id} --rerender --region us-east-1"
    assert command in me.read(f"/letters/{letter.id}")
    assert command in account.redrive("show", letter.id).stdout


@pytest.mark.parametrize("url", ["/", "/parts/summary"])
def test_only_a_channel_that_is_failing_now_is_said_to_be(account, me, url):
    account.ledger.write(ChannelFailure("slack", since=time.time(), problem="HTTP 404"))
    account.ledger.write(ChannelFailure("pagerduty", since=time.time(), told={"main": time.time()}))
    assert re.findall(r"Alerts to (\S+) have failed", me.read(url)) == ["slack"]


@pytest.mark.parametrize(("rate", "says"), [(0, "not known yet"), (math.inf, "no limit"), (0.001, "0.001/s")])
def test_a_lane_is_said_to_have_no_limit_only_if_that_is_known(account, me, rate, says):
    account.triage(denied())
    account.ledger.write(Lane(account.letters()[0].lane, rate_limit=rate))
    assert says in me.read("/")


def test_the_timeline_says_that_a_job_is_queued(account, me):
    account.triage(denied())
    me.order("/retry")
    assert "retry 1 letter; queued" in me.read(f"/incidents/{account.letters()[0].incident}")
