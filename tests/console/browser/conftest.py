"""The real console in Chromium. It is served from this process, on moto, so that a test can make AWS fail."""

import threading

import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

from redrive.aws.clients import Clients
from redrive.aws.operator.deployment import Deployment
from redrive.console.app import create
from redrive.console.guard import Guard
from redrive.core.config.schema import Config
from tests.console import chromium
from tests.support.account import NAMES


@pytest.fixture(scope="module")
def browser():
    with chromium.launched() as launched:
        yield launched


@pytest.fixture
def serve(account, browser):
    """Gives a page that is signed in. It fails the test if a script throws, or breaks the page's policy."""
    server, faults = make_server("127.0.0.1", 0, None, threaded=True), []
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])

    def serve(*more, unread=None):
        guard = Guard(server.server_port, read_only=False)
        deployments = [Deployment(Clients(), NAMES, Config()), *more]
        server.app = create(deployments, unread or {}, guard)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        page.goto(guard.url)
        page.wait_for_selector("#overview, #everywhere")
        page.root = f"http://127.0.0.1:{guard.port}{guard.root}"
        page.visit = lambda path: page.goto(page.root + path)
        page.choose = lambda name: page.locator("a, button").filter(has_text=name).first.click()
        return page

    expect.set_options(timeout=30_000)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield serve
    context.close()
    server.shutdown()
    assert faults == []


@pytest.fixture
def page(serve):
    return serve()
