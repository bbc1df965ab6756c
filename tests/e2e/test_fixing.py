"""From alert to fix, by people who have one managed policy each, with IAM enforced."""

import io
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from infra.shop_stack import SEND_RECEIPT
from redrive.local.deployment import LocalDeployment
from redrive.local.shop import INVALID_JSON, Shop, order
from tests.e2e import people
from tests.e2e.terminal import Terminal

TEAM = ("viewer", "payload-reader", "operator")
BAD = 'def handler(event, context):\n    return event["detail"]["coupon"].upper()\n'
FIXED = 'def handler(event, context):\n    return event["detail"].get("coupon", "").upper()\n'
RUN_LOCALLY = "python -S -c 'import index, json, sys; index.handler(json.load(sys.stdin), None)'"


@pytest.fixture(scope="module")
def team(deployment: LocalDeployment, tmp_path_factory: pytest.TempPathFactory) -> list[Terminal]:
    keys = (people.keys_of(deployment, policy, role_name=f"fixing-{policy}") for policy in TEAM)
    return [people.terminal_with(each, deployment, tmp_path_factory.mktemp("home")) for each in keys]


def zipped(code: str) -> bytes:
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("index.py", code)
    return data.getvalue()


@contextmanager
def deployed(shop: Shop, code: str) -> Iterator[None]:
    functions, name = shop.deployment.emulator.client("lambda"), shop.function.target_arn
    functions.update_function_code(FunctionName=name, ZipFile=zipped(code))
    try:
        yield
    finally:
        functions.update_function_code(FunctionName=name, ZipFile=zipped(SEND_RECEIPT))


def test_a_bad_deployment_goes_from_alert_to_resolved(shop: Shop, team: list[Terminal]) -> None:
    viewer, developer, operator = team
    functions, events = shop.deployment.emulator.client("lambda"), [order(number) for number in range(3)]
    with deployed(shop, BAD):
        for event in events:
            # As EventBridge invokes it. The emulator's own rules bypass a function's on-failure destination.
            functions.invoke(FunctionName=shop.function.target_arn, InvocationType="Event", Payload=event)
        shop.status_when(parked=3)
    (alert,) = shop.deployment.alerts.take(1)
    incident = re.search(r"redrive show (i-\w+)", alert)[1]

    seen_by_viewer = viewer.run(f"redrive show {incident}").stdout
    assert ("crashed" in seen_by_viewer, "coupon" in seen_by_viewer) == (True, False), seen_by_viewer
    assert "AccessDenied" in viewer.refusal(f"redrive replay {incident} --exec cat")

    letter = developer.record(f"redrive list --incident {incident} --limit 1")["id"]
    assert "'coupon'" in developer.run(f"redrive show {letter}").stdout
    assert developer.run(f"redrive show {letter} --payload").stdout in map(as_recorded, events)

    replay = f'redrive replay {incident} --exec "{RUN_LOCALLY}"'
    (developer.folder / "index.py").write_text(BAD)
    (group,) = developer.record(replay, status=1)["groups"]
    assert (group["count"], group["summary"]) == (3, "KeyError: 'coupon'")
    (developer.folder / "index.py").write_text(FIXED)
    assert developer.record(replay)["passed"] == 3
    assert shop.deployment.receipts.drain() == []

    job = operator.record(f"redrive retry {incident} --reason 'coupon is optional' --yes")
    assert job["outcomes"] == {"delivered": 3}
    assert sorted(map(as_recorded, shop.deployment.receipts.take(3))) == sorted(map(as_recorded, events))
    shop.deployment.sweep()
    assert "resolved" in shop.deployment.alerts.take(1)[-1].lower()
    assert "coupon is optional" in json.dumps(viewer.record(f"redrive show {incident}")["timeline"])


def as_recorded(event: str) -> str:
    """The emulator writes an event anew in its record of the failure."""
    return json.dumps(json.loads(event))


def test_a_thousand_broken_renderings_are_mended_in_one_command(shop: Shop, team: list[Terminal]) -> None:
    *_, operator = team
    spellings = ('a {}" nail', "C:\\orders\\{}", "line\n{}", "tab\t{} für Zoë")
    values = [spellings[number % 4].format(number) for number in range(1000)]
    broken = (f'{{"orderId":"{value}","status":"shipped"}}' for value in values)
    shop.dead_letter(shop.transformed, INVALID_JSON, broken)
    (incident,) = shop.status_when(parked=1000)["incidents"]
    command = operator.record(f"redrive show {incident['id']}")["next"]
    assert "--rerender" in command

    assert operator.record(f"{command} --yes")["outcomes"] == {"delivered": 1000}

    arrived = shop.deployment.queue(shop.transformed.target_arn).drain()
    assert sorted(json.loads(body)["orderId"] for body in arrived) == sorted(values)
