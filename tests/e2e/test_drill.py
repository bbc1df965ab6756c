"""`redrive drill`, run with the operator policy and nothing else."""

import json
from collections.abc import Iterator
from pathlib import Path

import pytest

from redrive.local.deployment import LocalDeployment
from redrive.local.shop import Shop
from redrive.local.stand_in import standing_in
from tests.e2e import people
from tests.e2e.terminal import Terminal


@pytest.fixture(scope="module")
def operator(deployment: LocalDeployment, tmp_path_factory: pytest.TempPathFactory) -> Terminal:
    keys = people.keys_of(deployment, "operator", role_name="driller")
    return people.terminal_with(keys, deployment, tmp_path_factory.mktemp("driller"))


@pytest.fixture
def stand_in(shop: Shop) -> Iterator[None]:
    with standing_in(shop.deployment.emulator, shop.deployment.names):
        yield


@pytest.mark.usefixtures("stand_in")
def test_each_drill_alerts_once_pages_nobody_and_leaves_nothing_open(shop: Shop, operator: Terminal) -> None:
    steps = operator.records("redrive drill")
    again = operator.run("redrive drill").stdout
    shop.deployment.sweep()

    assert [each["step"] for each in steps] == ["event", "dlq", "triage", "alert", "retry", "arrival"]
    assert all(each["ok"] and 0 <= each["seconds"] < 30 for each in steps)
    assert {each["step"]: each["stood_in"] for each in steps if each["stood_in"]} == {"dlq": "redrive local"}
    assert "redrive local stood in for EventBridge at dlq" in " ".join(again.split())

    alerts = [json.loads(each) for each in shop.deployment.alerts.drain()]
    assert [each["MessageAttributes"]["severity"]["Value"] for each in alerts] == ["info", "info"]
    assert all("this is a drill" in each["Subject"] for each in alerts)
    status = operator.record("redrive status")
    assert (status["received"], status["delivered"], status["incidents"]) == (2, 2, [])


def test_it_fails_at_the_dlq_when_nobody_writes_a_dead_letter(shop: Shop, operator: Terminal) -> None:
    result = operator.run("redrive drill --timeout 1s --json", status=1)

    steps = map(json.loads, result.stdout.splitlines())
    assert [(each["step"], each["ok"]) for each in steps] == [("event", True), ("dlq", False)]
    assert "failed at the step dlq" in result.stderr


@pytest.mark.usefixtures("stand_in")
def test_a_drill_that_fails_names_its_step_and_closes_its_incident(shop: Shop, operator: Terminal) -> None:
    operator.run("redrive pause --yes")

    assert "failed at the step retry" in operator.run("redrive drill --timeout 8s", status=1).stderr
    assert shop.status_when(discarded=1)["incidents"] == []

    operator.run("redrive resume --yes")
    operator.run("redrive drill")


def test_a_deployment_that_is_not_there_is_told_apart_from_a_failed_drill(shop: Shop, tmp_path: Path) -> None:
    admin = Terminal.at(shop.deployment.emulator.endpoint, tmp_path)

    assert "Check --region, --profile and --deployment" in admin.refusal("redrive drill --deployment other")
