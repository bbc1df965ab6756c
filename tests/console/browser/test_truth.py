import threading
from pathlib import Path

import boto3
from botocore.exceptions import ClientError
from playwright.sync_api import expect

from redrive.aws.clients import Clients
from redrive.aws.operator.deployment import Deployment
from redrive.aws.transport.session import Session
from redrive.core.config.schema import Config
from tests.console.visitor import denied
from tests.support.account import NAMES, create_tables
from tests.support.messages import dead_letter, destination_record, event

SELECT = "node => getSelection().selectAllChildren(node)"


def retry_all(account):
    (job,) = account.records("retry", "--yes", "--no-wait")
    account.sweep()
    return job["id"]


def test_the_whole_page_follows_a_retry_from_the_cli_though_text_is_selected(account, page):
    account.triage(*(denied() for _ in range(3)))
    page.visit(f"/incidents/{account.letters()[0].incident}")
    expect(page.locator(".diagnosis")).to_contain_text("redrive retry")
    page.locator(".eyebrow code").evaluate(SELECT)

    retry_all(account)

    expect(page.locator(".eyebrow")).to_contain_text("resolved")
    expect(page.locator(".letters .badge")).to_have_text(["delivered"] * 3)
    expect(page.locator("main")).not_to_contain_text("redrive retry")
    assert page.evaluate("String(getSelection())") == account.letters()[0].incident
    expect(page.locator("#age")).to_contain_text("s ago")


def test_a_hang_is_warned_of_in_view_within_ten_seconds_by_the_pages_own_clock(account, page):
    account.triage(*(denied() for _ in range(25)))
    page.clock.install()
    page.visit(f"/incidents/{account.letters()[0].incident}")
    expect(page.locator("a.row")).to_have_count(25)
    page.locator("footer").scroll_into_view_if_needed()
    over = threading.Event()
    account.intercept = lambda name, request, call: over.wait(60) and call()
    try:
        page.clock.run_for(10_000)
        assert "slow to answer" in page.text_content("#stale")
        expect(page.locator("#stale")).to_be_in_viewport()
    finally:
        over.set()
    expect(page.locator("#stale")).to_be_empty()


def test_counts_jobs_and_held_up_letters_are_named_for_what_they_are(account, page):
    account.triage(denied(), *(dead_letter() for _ in range(4)), dead_letter(body=event(at=1e9)))
    page.reload()
    expect(page.locator(".incident .figure b")).to_have_text(["1 held", "1 parked, 4 waiting"])
    (held,), (waiting, *_) = account.letters(states=("held",)), account.letters(states=("waiting",))
    expect(page.locator(".lanes")).to_contain_text(f"Held up by {held.incident}")
    for path in (f"/incidents/{waiting.incident}", f"/letters/{waiting.id}"):
        page.visit(path)
        expect(page.locator(".notice")).to_contain_text(f"until {held.incident} is retried")

    account.triage(dead_letter("INVALID_JSON"))
    (job,) = account.records("retry", "--cause=rejected", "--yes", "--no-wait")
    page.visit(f"/jobs/{job['id']}")
    expect(page.locator("h1 .badge")).to_have_text("queued")
    account.sweep()
    expect(page.locator("h1 .badge")).to_have_text("failed")
    page.choose("1 not sent")
    expect(page.locator("a.row")).to_have_count(1)


def test_a_payload_is_shown_copied_and_downloaded_as_it_is(account, page):
    text = "a\u00a0b\u3000c \U0001f469\u200d\U0001f4bb \u202ed"
    payload = f'{{"n":0.00000001,"n":2,"text":"{text}","pad":"{"x " * 150_000}"}}'
    account.triage(destination_record(payload, errorType="KeyError", stackTrace=["line 7, in pay"]))
    page.visit(f"/letters/{account.letters()[0].id}")

    assert page.text_content("#payload").startswith(f'{{\n  "n": 0.00000001,\n  "n": 2,\n  "text": "{text}",')
    assert [each.get_attribute("data-code") for each in page.locator("#payload .mark").all()] == [
        "U+00A0",
        "U+202E",
    ]
    assert page.evaluate("document.body.scrollHeight") < 3000
    expect(page.locator("main")).to_contain_text(f"{len(payload.encode()):,} bytes")
    expect(page.locator("#trace")).to_have_text("line 7, in pay")
    page.choose("Copy")
    expect(page.locator("[data-copy]")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == payload
    with page.expect_download() as download:
        page.choose("Download")
    assert Path(download.value.path()).read_bytes() == payload.encode()


def test_every_deployment_is_in_one_overview_and_each_has_its_own_pages(account, serve):
    create_tables(boto3.client("dynamodb", "eu-west-1"))
    account.triage(denied())
    abroad = Deployment(Clients(Session(region_name="eu-west-1")), NAMES, Config())
    page = serve(abroad, unread={"lost": "No usable AWS credentials."})
    expect(page.locator("section")).to_contain_text(["1 held", "No open incidents"])
    expect(page.locator("p.notice")).to_contain_text("lost could not be read")
    page.choose("eu-west-1")
    expect(page.locator(".empty")).to_contain_text("redrive drill")
    page.choose("Jobs")
    expect(page.locator(".where")).to_contain_text("eu-west-1")


def test_a_deployment_that_hangs_hides_no_other_and_one_that_fails_is_not_called_slow(
    account, serve, monkeypatch
):
    create_tables(boto3.client("dynamodb", "eu-west-1"))
    abroad = Deployment(Clients(Session(region_name="eu-west-1")), NAMES, Config())
    page, over = serve(abroad), threading.Event()
    expect(page.locator("section")).to_contain_text(["No open incidents"] * 2)

    def hang_at_home(deployment):
        return deployment.region == "us-east-1" and not over.wait(60)

    def expired(operation, request, call):
        raise ClientError({"Error": {"Code": "ExpiredTokenException"}}, operation)

    monkeypatch.setattr(Deployment, "functions_are_gone", hang_at_home)
    account.clock.shift(10)
    page.clock.install()
    try:
        page.reload()
        expect(page.locator("section", has_text="No open incidents")).to_have_count(1)
    finally:
        over.set()
    account.intercept = expired
    expect(page.locator(".failed")).to_have_count(2)
    page.clock.run_for(10_000)
    expect(page.locator("#stale")).to_be_empty()


def test_rows_that_cannot_be_brought_up_to_date_are_warned_of(account, page):
    account.triage(denied())
    page.visit(f"/incidents/{account.letters()[0].incident}")
    expect(page.locator(".letters .badge")).to_have_text("held")
    page.route("**/parts/letters*", lambda route: None)  # Never answered.
    retry_all(account)
    expect(page.locator(".eyebrow")).to_contain_text("resolved")
    expect(page.locator("#stale")).to_contain_text("slow to answer")
