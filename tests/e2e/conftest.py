"""One emulator for the whole run, with IAM enforced and the real stacks deployed by `cdk deploy`."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from redrive.aws.ledger import schema
from redrive.aws.ledger.dynamodb import DynamoLedger
from redrive.core.deployment.names import Names
from redrive.local.deployment import LocalDeployment, deploy, prepare
from redrive.local.emulator import running
from redrive.local.queues import LocalQueue
from redrive.local.shop import Shop
from redrive.local.waiting import until
from tests.e2e.adaptations import adapt
from tests.e2e.decoy import Decoy, decoy
from tests.e2e.ledger import is_alerting, is_dispatching, ledger_of

HERE = Path(__file__).parent


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if item.path.is_relative_to(HERE):
            item.add_marker(pytest.mark.xdist_group("e2e"))


@pytest.fixture(scope="session")
def deployment() -> Iterator[LocalDeployment]:
    with running(enforce_iam=True) as emulator:
        assembly = prepare(emulator)
        adapt(assembly)
        yield deploy(emulator, assembly, Names())


@pytest.fixture(scope="session")
def ledger(deployment: LocalDeployment) -> DynamoLedger:
    return ledger_of(deployment)


@pytest.fixture
def shop(deployment: LocalDeployment, ledger: DynamoLedger) -> Iterator[Shop]:
    """The deployment with an empty ledger and empty queues, so that tests run in any order."""
    # What the last test set going must finish first, or its alert would arrive in this one.
    deployment.sweep()
    until(lambda: not (is_dispatching(ledger) or is_alerting(ledger)), "the last test's functions to finish")
    _empty(deployment)
    log = deployment.emulator.server.stderr
    start = log.stat().st_size
    yield Shop.of(deployment)
    # pytest shows this only for a test that failed.
    print(log.read_bytes()[start:][-6000:].decode(errors="replace"))


def _empty(deployment: LocalDeployment) -> None:
    dynamodb = deployment.emulator.client("dynamodb")
    keys = f"{schema.PARTITION_KEY}, {schema.SORT_KEY}"
    for table in map(deployment.names.table, schema.TABLES):
        for page in dynamodb.get_paginator("scan").paginate(TableName=table, ProjectionExpression=keys):
            for key in page["Items"]:
                dynamodb.delete_item(TableName=table, Key=key)
    sqs = deployment.emulator.client("sqs")
    for url in sqs.list_queues()["QueueUrls"]:
        LocalQueue(sqs, url).drain()


@pytest.fixture
def account(tmp_path: Path) -> Iterator[Decoy]:
    """A user whose every setting leads to their own account, which a decoy plays."""
    with decoy(tmp_path) as played:
        yield played


@pytest.fixture(scope="session")
def installed(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Redrive alone, from a wheel. Its dependencies are those of the tests."""
    folder = tmp_path_factory.mktemp("wheel")
    [wheel] = WheelBuilder(str(HERE.parents[1])).build(directory=str(folder), versions=["standard"])
    options = ["--quiet", "--no-index", "--no-deps", f"--target={folder / 'site'}"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, wheel], check=True)
    return folder / "site"
