import json
from pathlib import Path

import pytest
from botocore.exceptions import ClientError
from playwright.sync_api import expect

from redrive.console import pending
from redrive.core.jobs.records import Job
from tests.console.visitor import denied
from tests.support.messages import QUEUE, SIBLING, dead_letter

PATCH = '[{"op": "add", "path": "/detail/late", "value": true}]'


@pytest.fixture
def patching(account, page):
    account.triage(denied())
    page.visit("/retry?state=held")
    page.fill("[name=patch]", PATCH)
    return page


def has_the_patch(page):
    expect(page.locator("[name=patch]")).to_have_value(PATCH)


def test_both_back_buttons_return_to_the_form_as_it_was_also_after_a_refusal(patching):
    page = patching
    page.fill("[name=rate]", "fast")
    page.choose("Preview")
    expect(page.locator(".notice.bad")).to_contain_text("Rate: write letters a second")
    has_the_patch(page)
    page.fill("[name=rate]", "5")
    page.choose("Preview")
    expect(page.locator("ins").first).to_be_visible()
    page.go_back()
    has_the_patch(page)
    page.choose("Preview")
    page.fill("[name=reason]", "it was late")
    page.get_by_role("button", name="Back").click()
    expect(page.locator("[name=rate]")).to_have_value("5")
    page.choose("Preview")
    expect(page.locator("[name=reason]")).to_have_value("it was late")
    page.get_by_role("button", name="Back").click()
    page.choose("Start afresh")
    expect(page.locator("[name=patch]")).to_be_empty()


def test_an_expired_preview_keeps_the_patch_and_the_reason(account, patching):
    page = patching
    page.choose("Preview")
    page.fill("[name=reason]", "it was late")
    account.clock.shift(pending.LIFE + 1)
    page.choose("Retry 1 letter")
    expect(page.locator(".notice.bad")).to_contain_text("expired")
    has_the_patch(page)
    page.choose("Preview")
    expect(page.locator("[name=reason]")).to_have_value("it was late")
    assert account.ledger.read(Job) == []


def test_expired_credentials_keep_the_form_and_the_reason(account, patching):
    def expired(operation, request, call):
        raise ClientError({"Error": {"Code": "ExpiredTokenException"}}, operation)

    page, healthy = patching, account.intercept
    for button, field, typed in (("Preview", "patch", PATCH), ("Retry 1 letter", "reason", "late")):
        page.fill(f"[name={field}]", typed)
        account.intercept = expired
        page.choose(button)
        expect(page.locator(".notice.bad")).to_contain_text("aws sso login")
        expect(page.locator(f"[name={field}]")).to_have_value(typed)
        account.intercept = healthy
        page.choose(button)
    expect(page.locator("h1 .badge")).to_have_text("queued")


def test_an_edit_whose_send_fails_is_there_to_try_again_and_then_shows_who_made_it(account, page):
    account.triage(denied(body='{"currency": "EURO"}'))
    letter = account.letters()[0].id
    account.sqs.delete_queue(QueueUrl="fulfilment")
    page.visit(f"/letters/{letter}")
    page.choose("Edit and retry")
    page.fill("[name=payload]", '{"currency": "EUR"}')
    page.choose("Preview")
    page.fill("[name=reason]", "a typo")
    page.choose("Retry 1 letter")
    page.wait_for_url("**/jobs/*")
    account.sweep()
    page.choose("Back to the form")
    expect(page.locator("[name=payload]")).to_have_value('{"currency": "EUR"}')
    account.clock.shift(61)
    account.create_queue("fulfilment")
    page.choose("Preview")
    page.choose("Retry 1 letter")
    page.wait_for_url("**/jobs/*")
    account.sweep()
    page.visit(f"/letters/{letter}")
    expect(page.locator("ins")).to_contain_text('"EUR"')
    expect(page.locator(".timeline")).to_contain_text(": a typo")


def test_a_mistyped_mute_keeps_its_reason_and_a_target_is_paused_limited_and_let_go(account, page):
    account.triage(denied())
    page.visit(f"/incidents/{account.letters()[0].incident}")
    page.choose("Mute…")
    page.fill("[name=for]", "2 hourz")
    page.fill("[name=reason]", "migration")
    page.get_by_role("button", name="Mute").click()
    expect(page.locator("[name=reason]")).to_have_value("migration")
    page.fill("[name=for]", "2h")
    page.get_by_role("button", name="Mute").click()
    page.choose("Limit…")
    page.fill("[name=rate]", "5")
    page.get_by_role("button", name="Limit").click()
    page.choose("Pause…")
    page.get_by_role("button", name="Pause").click()
    expect(page.locator(".notices .notice")).to_contain_text(
        ["was paused", "limited to 5 a second", "(migration)"]
    )
    for control in ("Resume", "Lift the limit", "Unmute"):
        page.choose(f"{control}…")
        page.get_by_role("button", name=control).click()
    expect(page.locator(".notices .notice")).to_have_count(0)
    assert len(account.records("list", "--jobs")) == 6


def confirm(account, page, button):
    page.get_by_role("button", name=button).click()
    page.wait_for_url("**/jobs/*")
    account.sweep()
    expect(page.locator("h1 .badge")).to_have_text("done")


def test_letters_are_copied_rendered_again_sent_again_and_exported(account, page):
    account.add_target(
        QUEUE, InputTransformer={"InputPathsMap": {"a": "$.a"}, "InputTemplate": '{"a": "<a>"}'}
    )
    account.triage(dead_letter("INVALID_JSON", body='{"a": "5" nail"}'))
    incident, mended = f"/incidents/{account.letters()[0].incident}", '{"a": "5\\" nail"}'
    page.visit(incident)
    page.choose("Retry with options")
    page.check("[name=rerender]")
    page.check("[name=copy]")
    page.choose("Preview")
    expect(page.locator(".notice.bad")).to_contain_text("“Send a copy” needs “Another target”")
    page.fill("[name=to]", SIBLING)
    page.choose("Preview")
    confirm(account, page, "Copy 1 letter")
    assert (account.bodies(SIBLING), account.totals()) == ([mended], {"parked": 1})
    page.visit(incident)
    page.choose("Render again and retry")
    confirm(account, page, "Retry 1 letter")
    page.visit(incident)
    page.choose("Send again")
    page.choose("Preview")
    confirm(account, page, "Resend 1 letter")
    assert account.bodies(QUEUE) == [mended] * 2
    page.visit("/letters?rule=placed&team=none")
    with page.expect_download() as download:
        page.choose("Export")
    assert json.loads(Path(download.value.path()).read_text())["Redrive"]["patched"] == mended


def test_one_discard_is_undone_and_no_other(account, page):
    account.triage(*(denied() for _ in range(3)))
    for reason in ("stale", "by mistake"):
        (job,) = account.records("discard", "--limit=1", f"--reason={reason}", "--yes", "--no-wait")
        account.sweep()
    page.visit(f"/jobs/{job['id']}")
    page.choose("1 discarded")
    page.locator("a.row").click()
    expect(page.locator(".timeline")).to_contain_text(": by mistake")
    page.visit(f"/jobs/{job['id']}")
    page.choose("Undo this discard")
    confirm(account, page, "Restore 1 letter")
    assert account.totals() == {"held": 1, "parked": 1, "discarded": 1}
