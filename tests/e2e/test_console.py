"""The console in headless Chromium, served by the real executable."""

import json
import socket
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from http.cookiejar import CookieJar
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.parse import urljoin, urlsplit

import pytest
from playwright.sync_api import Browser, Page, expect

from redrive.local import isolation
from redrive.local.queues import LocalQueue
from redrive.local.shop import DENIED, order
from redrive.local.waiting import until
from tests.console import chromium
from tests.e2e.decoy import Decoy, decoy
from tests.e2e.terminal import Terminal

expect.set_options(timeout=90_000)  # It outlasts a sweep, which mends a lost nudge.


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with chromium.launched() as launched:
        yield launched


@pytest.fixture(scope="module")
def local(browser: Browser, tmp_path_factory: pytest.TempPathFactory) -> Iterator[dict[str, Any]]:
    """It asks for the browser so that nothing is deployed for tests that will be skipped."""
    home = tmp_path_factory.mktemp("home")
    with decoy(home) as user, Terminal(home, user.environment).serving("redrive local") as ready:
        yield ready


@pytest.fixture(scope="module")
def url(local: dict[str, Any], tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    with Terminal.at(local["endpoint"], tmp_path_factory.mktemp("me")).serving("redrive ui") as ready:
        yield ready["url"]


@pytest.fixture
def page(browser: Browser, url: str) -> Iterator[Page]:
    """Signed in. It fails the test if a script throws, or if a page goes against its own policy."""
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        page.goto(url)
        page.wait_for_selector("#overview")
        yield page
    assert faults == []


def dead_letter(
    local: dict[str, Any], target: str, failure: Mapping[str, str], bodies: Sequence[str]
) -> LocalQueue:
    """Returns the target."""
    sqs = isolation.client("sqs", local["endpoint"])
    route = next(each for each in local["routes"] if each["target_arn"].endswith(target))
    values = {"RULE_ARN": route["rule_arn"], "TARGET_ARN": route["target_arn"], **failure}
    attributes = {name: {"DataType": "String", "StringValue": value} for name, value in values.items()}
    for body in bodies:
        sqs.send_message(QueueUrl=route["dlq_url"], MessageBody=body, MessageAttributes=attributes)
    return LocalQueue.from_arn(sqs, route["target_arn"])


def within(page: Page, path: str) -> str:
    return urljoin(page.url, (page.get_attribute("body", "data-root") or "") + path)


def open_letter(page: Page, text: str) -> None:
    def found() -> int:
        page.goto(within(page, f"/letters?text={text}"))
        page.wait_for_selector(".loading", state="detached")
        return page.locator("a.row").count()

    until(found, "the letter to be stored")
    page.locator("a.row").click()


def press(page: Page, text: str) -> None:
    """Tab to what says this, and press Enter."""
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.locator(":focus-visible").filter(has_text=text).count():
            page.keyboard.press("Enter")
            return
    pytest.fail(f"The keyboard does not reach {text!r}.")


@contextmanager
def other_site(html: str) -> Iterator[int]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n{html}".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def test_from_overview_to_incident_to_retry_to_delivered_by_keyboard(
    local: dict[str, Any], page: Page
) -> None:
    assert "token" not in page.url
    warehouse = dead_letter(local, "warehouse", DENIED, bodies := [order(number) for number in range(6)])
    expect(page.locator("a.incident", has_text="shop-warehouse")).to_contain_text("6 held")

    press(page, "NO_PERMISSIONS")
    expect(page.locator(".diagnosis")).to_contain_text('"Service": "events.amazonaws.com"')
    expect(page.locator("a.row")).to_have_count(6)
    incident = page.url
    press(page, "Retry…")
    expect(page.locator("h1")).to_have_text("Retry 6 letters?")
    assert warehouse.drain() == []
    press(page, "Retry 6 letters")

    expect(page.locator("h1 .badge")).to_have_text("done")
    expect(page.locator(".outcomes")).to_have_text("6 delivered")
    assert sorted(warehouse.drain()) == sorted(bodies)
    page.goto(incident)
    expect(page.locator("h1 .badge")).to_have_text("delivered")


def test_a_script_in_a_payload_does_not_run_even_without_the_policy(
    local: dict[str, Any], browser: Browser, url: str
) -> None:
    script = "</textarea></pre><script>console.log('ran')</script><img src=x onerror=console.log('ran')>"
    failure = {"ERROR_CODE": "INVALID_PARAMETER", "ERROR_MESSAGE": script}
    analytics = dead_letter(local, "analytics", failure, [order(7, note=script)])
    with browser.new_context(bypass_csp=True) as context:
        page, said = context.new_page(), []
        page.on("console", lambda message: said.append(message.text))
        page.goto(url)
        page.wait_for_selector("#overview")

        open_letter(page, "onerror")
        expect(page.locator("#payload")).to_contain_text(script)
        assert page.locator("main script, main img").count() == 0
        page.get_by_role("link", name="Edit and retry").click()
        page.fill("[name=payload]", page.input_value("[name=payload]").replace("order-7", "order-8"))
        page.get_by_role("button", name="Preview").click()
        expect(page.locator("ins")).to_contain_text("order-8")
        page.get_by_role("button", name="Retry 1 letter").click()
        expect(page.locator("h1 .badge")).to_have_text("done")

    assert "ran" not in said
    (detail,) = (json.loads(body)["detail"] for body in analytics.drain())
    assert (detail["orderId"], detail["note"]) == ("order-8", script)


def test_without_the_token_it_is_refused_and_a_link_on_another_site_gives_it(
    browser: Browser, url: str
) -> None:
    with browser.new_context() as context, other_site(f'<a href="{url}">Open</a>') as port:
        page = context.new_page()
        assert page.goto(urljoin(url, "/")).status == 403
        page.goto(f"http://localhost:{port}")
        page.get_by_role("link").click()
        page.wait_for_selector("#overview")
        assert page.evaluate("document.cookie") == ""


def test_a_form_on_another_port_is_refused_though_it_has_the_cookie_and_the_forms_token(
    page: Page,
) -> None:
    page.goto(within(page, "/retry"))
    field = f'<input name="form_token" value="{page.input_value("[name=form_token]")}">'
    with other_site(f'<form method="post" action="{page.url}">{field}<button>Go</button></form>') as port:
        page.goto(f"http://127.0.0.1:{port}")
        with page.expect_response("**/retry") as answer:
            page.get_by_role("button").click()
        assert "redrive-" in answer.value.request.all_headers()["cookie"]
        assert answer.value.status == 403


def test_a_part_that_fails_to_load_can_be_tried_again(page: Page) -> None:
    page.route("**/parts/**", lambda route: route.abort(), times=1)
    page.goto(within(page, "/letters?text=nowhere"))
    expect(page.locator(".failed")).to_contain_text("not answering")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".empty")).to_contain_text("successes are not tracked")


def test_the_demo_leaves_a_console_running_until_it_is_stopped(account: Decoy, tmp_path: Path) -> None:
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(CookieJar())
    )
    with Terminal(tmp_path, account.environment).start("exec redrive demo --ui --json") as demo:
        try:
            urls = (step["url"] for step in map(json.loads, demo.stdout) if step["step"] == "ui")
            url = next(urls, None) or pytest.fail(demo.stderr.read())
            with opener.open(url) as welcome:
                root = welcome.headers["Set-Cookie"].partition("Path=")[2].partition(";")[0]
            with opener.open(urljoin(url, f"{root}/")) as overview:
                assert b"6 letters need someone" in b" ".join(overview.read().split())
        finally:
            demo.terminate()
        assert demo.wait(30) == 0

    assert urlsplit(url).hostname == "127.0.0.1"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(url).port))
    assert account.requests == []
    assert list(account.temp.iterdir()) == []
