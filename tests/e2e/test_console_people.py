"""The console in Chromium under each person's own policy, with IAM enforced."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page, expect

from redrive.local.isolation import ACCOUNT, REGION
from redrive.local.shop import DENIED, Shop, order
from tests.console import chromium
from tests.e2e import people
from tests.e2e.terminal import Terminal


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    expect.set_options(timeout=90_000)
    with chromium.launched() as launched:
        yield launched


def sign_in(folder: Path, keys: dict[str, str]) -> None:
    folder.mkdir(exist_ok=True)
    (folder / "keys").write_text(
        "[default]\n" + "".join(f"{name} = {value}\n" for name, value in keys.items())
    )


@contextmanager
def console(browser: Browser, shop: Shop, folder: Path) -> Iterator[Page]:
    terminal = Terminal.at(shop.deployment.emulator.endpoint, folder)
    terminal = terminal.having(AWS_ACCESS_KEY_ID="", AWS_SHARED_CREDENTIALS_FILE=str(folder / "keys"))
    with terminal.serving("redrive ui") as ready, browser.new_context() as context:
        page = context.new_page()
        page.goto(ready["url"])
        page.locator("a.incident").click()
        yield page


def retry_one(page: Page, **fields: str) -> None:
    page.get_by_role("link", name="Retry with options").click()
    for name, value in {"limit": "1", **fields}.items():
        page.fill(f"[name={name}]", value)
    page.get_by_role("button", name="Preview").click()


def test_each_person_can_do_what_their_policy_allows_under_their_own_name(
    browser: Browser, shop: Shop, tmp_path: Path
) -> None:
    deployment = shop.deployment
    shop.dead_letter(shop.queue, DENIED, [order(number) for number in range(3)])
    shop.status_when(held=3)
    for name, policy in {"watcher": "viewer", "early-shift": "operator", "late-shift": "operator"}.items():
        sign_in(tmp_path / name, people.keys_of(deployment, policy, f"console-{name}"))

    with console(browser, shop, tmp_path / "watcher") as page:
        expect(page.locator("a.row")).to_have_count(3)
        expect(page.locator(".letters")).not_to_contain_text("order-")
        page.get_by_role("link", name="Pause").click()
        page.fill("[name=reason]", "to look")
        page.get_by_role("button", name="Pause").click()
        expect(page.locator(".notice.bad")).to_contain_text("operator policy")
        expect(page.locator("[name=reason]")).to_have_value("to look")

    for name in ("early-shift", "late-shift"):
        with console(browser, shop, tmp_path / name) as page:
            retry_one(page)
            page.get_by_role("button", name="Retry 1 letter").click()
            expect(page.locator("h1 .badge")).to_have_text("done")
            page.get_by_role("link", name="Jobs").click()
            jobs = page.locator("a.job").all_text_contents()
    assert ["late-shift" in jobs[0], "early-shift" in jobs[1]] == [True, True]

    deployment.emulator.client("sqs").create_queue(QueueName="beyond-the-role")
    with console(browser, shop, tmp_path / "late-shift") as page:
        retry_one(page, to=f"arn:aws:sqs:{REGION}:{ACCOUNT}:beyond-the-role")
        if not page.locator(".notice.bad").count():  # The emulator's policy simulator could not tell.
            page.get_by_role("button", name="Retry 1 letter").click()
            expect(page.locator(".outcomes")).to_contain_text("AccessDenied")
            page.get_by_role("link", name="Back to the form").click()
        expect(page.locator("[name=to]")).to_have_value(f"arn:aws:sqs:{REGION}:{ACCOUNT}:beyond-the-role")
    shop.status_when(held=1, delivered=2)


def test_keys_that_expire_are_renewed_while_it_runs(browser: Browser, shop: Shop, tmp_path: Path) -> None:
    iam = shop.deployment.emulator.client("iam")
    shop.dead_letter(shop.queue, DENIED, [order(1)])
    shop.status_when(held=1)
    iam.create_user(UserName="on-call")
    policy = f"arn:aws:iam::{ACCOUNT}:policy/{shop.deployment.names.policy('operator', REGION)}"
    iam.attach_user_policy(UserName="on-call", PolicyArn=policy)

    def renew() -> str:
        key = iam.create_access_key(UserName="on-call")["AccessKey"]
        sign_in(
            tmp_path,
            {"aws_access_key_id": key["AccessKeyId"], "aws_secret_access_key": key["SecretAccessKey"]},
        )
        return key["AccessKeyId"]

    first = renew()
    with console(browser, shop, tmp_path) as page:
        retry_one(page)
        page.fill("[name=reason]", "mended")
        iam.update_access_key(UserName="on-call", AccessKeyId=first, Status="Inactive")
        page.get_by_role("button", name="Retry 1 letter").click()
        expect(page.locator(".notice.bad")).to_contain_text("may have expired")
        renew()
        page.get_by_role("button", name="Retry 1 letter").click()
        expect(page.locator("h1 .badge")).to_have_text("done")
        expect(page.locator("main")).to_contain_text("mended")
