import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from playwright.sync_api import expect

from redrive.core.util import units
from tests.console.visitor import denied
from tests.support.messages import dead_letter, event


def find(page, text):
    page.fill("[name=q]", text)
    page.press("[name=q]", "Enter")


def test_one_box_finds_a_letter_an_incident_a_job_or_text_as_the_page_shows_it(account, page):
    account.triage(denied('{"orderId":4711,"note":"late"}'))
    (letter,) = account.letters()
    account.triage(dead_letter("INVALID_JSON", body="not JSON"))
    (job,) = account.records("retry", letter.id, "--yes", "--no-wait")
    for text, path in {
        letter.id[:12]: "letters",
        f" {letter.incident.upper()} ": "incidents",
        job["id"]: "jobs",
    }.items():
        find(page, text)
        page.wait_for_url(f"**/{path}/*")
    for text in ('"orderId": 4711', "4711 ", '"orderId": 4711,   "note": "late"'):
        page.visit("/")
        find(page, text)
        expect(page.locator("a.row mark")).to_contain_text("4711")
    page.choose("Discard all")
    expect(page.locator("main")).to_contain_text('Payload contains "orderId": 4711')
    expect(page.locator("a.row")).to_contain_text(letter.id[:12])

    page.visit('/letters?where=detail.orderId == "4711"')
    expect(page.locator("p.notice")).to_contain_text("Write '4711' for text, and `4711` for a number")
    expect(page.locator(".letters")).to_contain_text("No letter matches")


def test_until_includes_the_second_that_is_shown(account, page):
    account.triage(dead_letter("INVALID_JSON", body="[,]", SentTimestamp=str(int(time.time()) * 1000 + 500)))
    page.visit(f"/letters?until={units.iso(account.letters()[0].since)}")
    expect(page.locator("a.row")).to_have_count(1)
    page.visit("/letters?since=1h&until=2h")
    expect(page.locator(".notice.bad")).to_contain_text("“Since” is later than “Until”")


def test_results_have_a_count_and_a_way_back_to_the_same_place(account, page):
    account.triage(*(denied(body=event(at=time.time() - n)) for n in range(55)))
    page.visit("/letters?state=held")
    page.choose("Next page")
    expect(page.locator(".count")).to_contain_text("Letters 26 to 50 of 55")
    last = page.locator("a.row").last.get_attribute("href")
    page.locator("a.row").last.click()
    page.choose("Back to the list")
    expect(page.locator(f'a[href="{last}"]')).to_be_in_viewport()
    page.choose("Previous page")
    expect(page.locator(".count")).to_contain_text("Letters 1 to 25 of 55")


def test_another_port_learns_nothing_that_opens_the_console(page):
    heard = []

    class Other(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(str(self.headers))
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\nHello")

    with ThreadingHTTPServer(("127.0.0.1", 0), Other) as other:
        Thread(target=other.serve_forever, args=(0.02,), daemon=True).start()
        with page.expect_navigation():
            page.evaluate("url => { location.href = url }", f"http://127.0.0.1:{other.server_port}/")
        assert page.evaluate("[document.cookie, document.referrer, localStorage.length]") == ["", "", 0]
        other.shutdown()
    origin, _, secret = page.root.rpartition("/")
    assert heard
    assert not [each for each in heard if "Cookie" in each or secret in each]
    page.goto(f"{origin}/jobs")  # An address that is typed still works, in this browser.
    page.wait_for_url(f"{page.root}/jobs")


def test_a_search_for_several_states_keeps_them_all_when_it_is_narrowed(account, page):
    account.triage(denied({"n": 4711}), dead_letter("INVALID_PARAMETER", body=event({"n": 4711})), denied())
    incidents = "&".join(f"incident={each.id}" for each in account.ledger.incidents())
    page.visit(f"/letters?state=held&state=parked&{incidents}")
    expect(page.locator("a.row")).to_have_count(3)
    page.fill("[name=text]", '"n": 4711')
    page.get_by_role("button", name="Search").click()
    expect(page.locator("a.row mark")).to_contain_text(["4711"] * 2)
    page.choose("Discard all")
    expect(page.locator("h1")).to_have_text("Discard 2 letters?")


def test_a_search_stays_out_of_the_history_and_survives_back_and_reload(account, page):
    account.triage(
        *(denied({"mail": "ada@example.com"}) for _ in range(26)), denied({"mail": "ADA@example.com"})
    )
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.visit("/")
    find(page, "ada@example.com")
    page.choose("Next page")
    expect(page.locator(".count")).to_contain_text("Letters 26 to 26 of 26")
    page.reload()
    expect(page.locator(".count")).to_contain_text("Letters 26 to 26 of 26")
    page.get_by_label("Ignore case").check()
    page.get_by_role("button", name="Search").click()
    page.choose("Next page")
    expect(page.locator(".count")).to_contain_text("Letters 26 to 27 of 27")
    for _ in range(3):
        page.go_back()
    expect(page.locator("a.row mark")).to_have_count(25)
    expect(page.locator("[name=text]")).to_have_value("ada@example.com")
    assert [url for url in asked if "example.com" in url] == []
