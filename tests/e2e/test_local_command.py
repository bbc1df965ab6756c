"""The `redrive local` and `redrive demo` executables, run by a user who is signed in to production."""

import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from redrive.core.errors import RedriveError
from redrive.deploy import tools
from redrive.local import isolation
from redrive.local.emulator import running
from redrive.local.queues import LocalQueue
from redrive.local.shop import THROTTLED, order
from redrive.local.waiting import until
from tests.e2e.decoy import Decoy

REDRIVE = str(Path(sys.executable).with_name("redrive"))


@contextmanager
def started(account: Decoy, *arguments: str) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(
        [REDRIVE, *arguments],
        env=account.environment,
        cwd=account.environment["HOME"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def run(account: Decoy, *command: str, **variables: str) -> subprocess.CompletedProcess[str]:
    environment = account.environment | variables
    return subprocess.run(
        command, env=environment, cwd=environment["HOME"], capture_output=True, text=True, timeout=300
    )


def processes() -> dict[int, tuple[int, str]]:
    """The parent and command of every live process."""
    table = subprocess.check_output(
        ["ps", "-Aww", "-o", "pid=,ppid=,stat=,args="], text=True, errors="replace"
    )
    rows = (line.split(maxsplit=3) for line in table.splitlines())
    return {int(row[0]): (int(row[1]), row[-1]) for row in rows if not row[2].startswith("Z")}


def descendants(pid: int) -> dict[int, str]:
    table, family = processes(), [pid]
    for member in family:
        family += [child for child, (parent, _) in table.items() if parent == member]
    return {member: table[member][1] for member in family[1:]}


def test_local_redrives_a_letter_away_from_the_users_account_and_cleans_up_on_sigterm(account: Decoy) -> None:
    config = account.temp.parent / "settings.toml"
    config.write_text(
        'name = "trial"\n'
        'residency.allowed_regions = ["eu-west-1"]\n'
        'alerts.topic_arn = "arn:aws:sns:eu-west-1:111122223333:oncall"\n'
        'alerts.chat_topic_arn = "arn:aws:sns:us-east-2:111122223333:chat"\n'
        '[[queue]]\narn = "arn:aws:sqs:us-east-1:111122223333:orders-dlq"\n'
    )
    with started(account, "local", "--json", "--config", config.name) as local:
        ready = json.loads(local.stdout.readline() or pytest.fail(local.stderr.read()))
        assert ready["endpoint"].startswith("http://127.0.0.1:")
        assert ready["region"] == "us-east-1"
        sqs = isolation.client("sqs", ready["endpoint"])

        route = next(each for each in ready["routes"] if ":sqs:" in each["target_arn"])
        values = {"RULE_ARN": route["rule_arn"], "TARGET_ARN": route["target_arn"], **THROTTLED}
        attributes = {name: {"DataType": "String", "StringValue": value} for name, value in values.items()}
        sqs.send_message(
            QueueUrl=route["dlq_url"], MessageBody=(body := order(1)), MessageAttributes=attributes
        )
        assert LocalQueue.from_arn(sqs, route["target_arn"]).take(1) == [body]
        sqs.send_message(QueueUrl=route["dlq_url"], MessageBody="not a letter")
        assert "parked" in LocalQueue(sqs, ready["alerts_queue_url"]).take(1)[0]

        status = run(account, "sh", "-c", f"{ready['shell']}\nredrive status --json")
        assert json.loads(status.stdout or pytest.fail(status.stderr))["received"] == 2
        # It passes only if both topics take its alert.
        drill = run(
            account, "sh", "-c", f"{ready['shell']}\nredrive drill --config {config.name} --timeout 30s"
        )
        assert drill.returncode == 0, drill.stderr

        family = descendants(local.pid)
        assert any("_worker" in command for command in family.values())
        local.terminate()
        assert local.wait(30) == 0
        assert local.stdout.read() == ""

    assert list(account.temp.iterdir()) == []
    until(lambda: not family.keys() & processes().keys(), "its processes to end", timeout=10)
    assert account.requests == []


def test_on_local_each_team_hears_of_its_own_incident_and_its_end(account: Decoy) -> None:
    (account.temp.parent / "teams.toml").write_text(
        '[[team]]\nname = "orders"\nrules = "order-placed"\nemail = "orders@example.com"\n'
        'pagerduty_secret = "orders/pagerduty"\n'
        '[[team]]\nname = "shipping"\nrules = "*-shipped"\nslack_secret = "shipping/slack"\n'
        'topic_arn = "arn:aws:sns:us-east-1:000000000000:shipping"\n'
    )
    with started(account, "local", "--json", "--config", "teams.toml") as local:
        ready = json.loads(local.stdout.readline() or pytest.fail(local.stderr.read()))
        sqs = isolation.client("sqs", ready["endpoint"])
        teams = {team: LocalQueue(sqs, url) for team, url in ready["team_alerts_queue_urls"].items()}

        def heard(team: str) -> list[tuple[str, str]]:
            alerts = [json.loads(body)["MessageAttributes"] for body in teams[team].take(1)]
            return [(each["news"]["Value"], each["rule"]["Value"].rpartition("/")[2]) for each in alerts]

        def redrive(words: str) -> None:
            done = run(account, "sh", "-c", f"{ready['shell']}\nredrive {words}")
            assert done.returncode == 0, done.stderr

        for team, rule in {"orders": "order-placed", "shipping": "order-shipped"}.items():
            route = next(each for each in ready["routes"] if each["rule_arn"].endswith(rule))
            values = {"RULE_ARN": route["rule_arn"], "TARGET_ARN": route["target_arn"]}
            values["ERROR_CODE"] = "NO_PERMISSIONS"
            attributes = {name: {"DataType": "String", "StringValue": each} for name, each in values.items()}
            sqs.send_message(QueueUrl=route["dlq_url"], MessageBody=order(1), MessageAttributes=attributes)
            assert heard(team) == [("open", rule)]
            redrive(f"retry --team {team} --yes")
            isolation.client("lambda", ready["endpoint"]).invoke(FunctionName="redrive-default-sweep")
            assert heard(team) == [("resolved", rule)]

        posted = [json.loads(body) for body in LocalQueue(sqs, ready["vendors_queue_url"]).take(4)]
        assert sorted((each["team"], each["message"].get("event_action", "slack")) for each in posted) == [
            ("orders", "resolve"),
            ("orders", "trigger"),
            *[("shipping", "slack")] * 2,
        ]
        others = [*teams.values(), LocalQueue(sqs, ready["alerts_queue_url"])]
        assert [body for queue in others for body in queue.drain()] == []
        redrive("drill --yes --timeout 30s")  # It passes only if all five channels take its alert.
        local.terminate()
        assert local.wait(30) == 0
    assert account.requests == []


@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name
)
def test_nothing_is_left_when_start_up_is_cut_short(account: Decoy, number: signal.Signals) -> None:
    with started(account, "local") as local:
        until(lambda: "redrive.local.app" in str(descendants(local.pid)), "synthesis to start")
        family = descendants(local.pid)
        assert list(account.temp.iterdir()) != []
        os.kill(local.pid, number)
        assert "Traceback" not in local.communicate(timeout=30)[1]

    until(lambda: not family.keys() & processes().keys(), "its processes to end", timeout=10)
    assert list(account.temp.iterdir()) == []


def test_the_demo_tells_its_story_away_from_the_users_account(account: Decoy) -> None:
    demo = run(account, REDRIVE, "demo", "--json")

    assert demo.returncode == 0, demo.stderr
    assert "writes the dead letters itself" in demo.stderr
    steps = [json.loads(line) for line in demo.stdout.splitlines()]
    assert [step["step"] for step in steps] == ["throttled", "denied", "broken", "status"]
    assert [steps[-1][key] for key in ("received", "delivered", "held", "parked")] == [31, 25, 5, 1]
    assert account.requests == []
    assert list(account.temp.iterdir()) == []


def test_the_decoy_hears_a_command_that_is_not_isolated(account: Decoy) -> None:
    run(account, REDRIVE, "status", AWS_MAX_ATTEMPTS="1")

    assert account.requests != []


def test_a_port_in_use_is_refused_in_one_line(account: Decoy) -> None:
    with socket.create_server(("127.0.0.1", 0)) as taken:
        local = run(account, REDRIVE, "local", "--port", str(taken.getsockname()[1]))

    assert local.returncode == 1
    assert "already in use. Give another --port" in local.stderr.splitlines()[-1]


def test_a_mistake_in_the_configuration_is_reported_before_anything_starts(account: Decoy) -> None:
    (account.temp.parent / "settings.toml").write_text('[[policy]]\naction = "prak"\n')

    local = run(account, REDRIVE, "local", "--config", "settings.toml")

    assert local.returncode == 2
    (line,) = local.stderr.splitlines()
    assert 'did you mean "park"?' in line


def test_without_node_it_says_how_to_install_it(account: Decoy) -> None:
    local = run(account, REDRIVE, "local", PATH=str(account.temp))

    assert local.returncode == 1
    (line,) = local.stderr.splitlines()
    assert "nodejs.org" in line


def test_without_the_extra_it_says_how_to_install_it(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setitem(sys.modules, "ministack", None)

    with pytest.raises(RedriveError, match=r"pip install .*\[local\]"), running():
        pass


@pytest.mark.parametrize(("version", "problem"), [(None, "is not installed"), ("2.100.0", "is older than")])
def test_without_a_recent_cdk_cli_it_says_how_to_install_one(
    monkeypatch: pytest.MonkeyPatch, tmp_path: Path, version: str | None, problem: str
) -> None:
    (tmp_path / "node").symlink_to(tools.find().node)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(tools, "PROJECT", tmp_path)
    monkeypatch.chdir(tmp_path)
    if version:
        (package := tmp_path / "node_modules/aws-cdk").mkdir(parents=True)
        (package / "package.json").write_text(json.dumps({"name": "aws-cdk", "version": version}))

    with pytest.raises(RedriveError, match=f"{problem}.*npm install --global aws-cdk"):
        tools.find()
