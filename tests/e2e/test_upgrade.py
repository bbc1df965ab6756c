"""Release 0.1.0 is deployed and used, and then today's code is deployed over it."""

import base64
import shutil
import subprocess
from pathlib import Path
from random import Random

import pytest

from redrive.core.deployment.names import Names
from redrive.local.deployment import deploy
from redrive.local.emulator import Emulator, running
from redrive.local.isolation import ACCOUNT, REGION
from redrive.local.shop import DENIED, INVALID_JSON, THROTTLED, Shop, order
from redrive.local.waiting import until
from tests.e2e.adaptations import adapt
from tests.e2e.ledger import is_dispatching, ledger_of
from tests.e2e.terminal import Terminal
from tests.e2e.test_adopting import REJECTED

ROOT = Path(__file__).parents[2]
RELEASE = "9095162"
JOB_SIZE = 60


@pytest.fixture
def release(tmp_path: Path) -> Path:
    """Its source folder, from the repository's history."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"This copy of the repository lacks the commit {RELEASE}.")
    (tmp_path / "release.tar").write_bytes(archive.stdout)
    shutil.unpack_archive(tmp_path / "release.tar", tmp_path / "release", filter="data")
    return tmp_path / "release" / "src"


def deployed_from(source: Path, emulator: Emulator) -> Shop:
    assembly, settings = (emulator.sandbox.folder / name for name in ("cdk.out", "settings.toml"))
    settings.touch()
    emulator.python("redrive.local.app", assembly, settings, PYTHONPATH=str(source)).finish("Synthesis")
    adapt(assembly)
    return Shop.of(deploy(emulator, assembly, Names()))


def wait_for(terminal: Terminal, **totals: int) -> None:
    until(lambda: totals.items() <= terminal.record("redrive status").items(), str(totals))


def states(terminal: Terminal) -> dict[str, tuple[str, str]]:
    return {each["id"]: (each["state"], each["incident"]) for each in terminal.records("redrive list")}


def test_every_letter_opens_and_a_half_done_job_finishes(release: Path, tmp_path: Path) -> None:
    with running(enforce_iam=True) as emulator:
        emulator.cdk("bootstrap", f"aws://{ACCOUNT}/{REGION}").finish("cdk bootstrap")
        shop = deployed_from(release, emulator)
        today = Terminal.at(emulator.endpoint, tmp_path)
        released = today.having(PYTHONPATH=str(release))
        assert "No such command" in released.run("redrive limit", status=2).stderr
        warehouse, analytics = (shop.deployment.queue(each.target_arn) for each in (shop.queue, shop.sibling))

        # One letter in each state, and one so large that it goes to S3.
        delivered, waiting, held, discarded = (order(number) for number in range(4))
        large, broken = order(4, noise=base64.b64encode(Random(0).randbytes(20_000)).decode()), '{"a":"b"c"}'
        shop.dead_letter(shop.sibling, THROTTLED, [delivered])
        shop.dead_letter(shop.sibling, REJECTED, [discarded, large])
        shop.dead_letter(shop.function, DENIED, [held])
        shop.dead_letter(shop.transformed, INVALID_JSON, [broken])
        wait_for(released, delivered=1, held=1, parked=3)
        released.run("redrive discard --contains order-3 --yes")
        released.run(f"redrive pause {shop.sibling.target_arn} --yes")
        shop.dead_letter(shop.sibling, THROTTLED, [waiting])

        of_the_job = [order(number) for number in range(100, 100 + JOB_SIZE)]
        shop.dead_letter(shop.queue, REJECTED, of_the_job)
        wait_for(released, waiting=1, parked=2 + JOB_SIZE)
        retry = f"redrive retry --target {shop.queue.target_arn} --rate 1 --reason half --yes --no-wait"
        job = released.record(retry)["id"]
        arrived = warehouse.take(JOB_SIZE // 3)
        released.run(f"redrive pause {shop.queue.target_arn} --yes")
        until(lambda: not is_dispatching(ledger_of(shop.deployment)), "dispatch to see the pause")
        before = states(released)
        released.run("redrive export before.jsonl")
        assert {state for state, _ in before.values()} == {
            "waiting",
            "held",
            "parked",
            "delivered",
            "discarded",
        }
        assert JOB_SIZE // 3 <= released.record(f"redrive show {job}")["delivered"] < JOB_SIZE

        shop = deployed_from(ROOT / "src", emulator)

        assert "settings" in today.record("redrive settings")  # The released dispatch cannot answer this.
        assert states(today) == before
        bodies = {each["Body"] for each in today.records("redrive export")}
        assert bodies == {delivered, waiting, held, discarded, large, broken, *of_the_job}
        for letter in {place: letter for letter, place in before.items()}.values():
            assert today.run(f"redrive show {letter} --payload").stdout in bodies
            assert today.record(f"redrive show {letter}")["history"]
        assert len(today.records("redrive explain before.jsonl")) == len(before)

        today.run("redrive resume --yes")
        report = today.records(f"redrive show {job} --wait")[-1]
        assert (report["status"], report["delivered"], report["reason"]) == ("done", JOB_SIZE, "half")
        assert sorted(arrived + warehouse.drain()) == sorted(of_the_job)

        today.run("redrive restore --state discarded --yes")
        today.run("redrive retry --cause denied --cause rejected --contains order- --yes")
        wait_for(today, received=len(before), delivered=len(before) - 1, parked=1)
        assert sorted(analytics.drain()) == sorted([delivered, waiting, discarded, large])
        assert len(shop.deployment.receipts.take(1)) == 1
