"""What operators do on a bad day, typed at the real executable against one `redrive local`."""

import json
import re
import signal
from collections.abc import Iterator, Mapping, Sequence
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from random import Random
from threading import Thread
from typing import Any

import pytest

from redrive.core import arn as arns
from redrive.core.deployment.names import Names
from redrive.local import isolation
from redrive.local.isolation import ACCOUNT, REGION
from redrive.local.queues import LocalQueue
from redrive.local.shop import THROTTLED, order
from redrive.local.waiting import until
from tests.e2e.decoy import decoy
from tests.e2e.terminal import Terminal
from tests.support.messages import denial

WAREHOUSE, ANALYTICS = (f"arn:aws:sqs:{REGION}:{ACCOUNT}:shop-{name}" for name in ("warehouse", "analytics"))
DENIED = {"ERROR_CODE": "NO_PERMISSIONS", "ERROR_MESSAGE": denial(resource=WAREHOUSE)}
REJECTED = {"ERROR_CODE": "INVALID_PARAMETER", "ERROR_MESSAGE": "Invalid input."}
GONE = {"ERROR_CODE": "NO_RESOURCE", "ERROR_MESSAGE": "The specified queue does not exist."}


class Local:
    """What `redrive local --json` says of itself, and the part of the world around it."""

    def __init__(self, ready: dict[str, Any]) -> None:
        self.endpoint = ready["endpoint"]
        self.route = next(each for each in ready["routes"] if each["target_arn"] == WAREHOUSE)
        self.sqs = self.client("sqs")
        self.alerts = LocalQueue(self.sqs, ready["alerts_queue_url"])
        self.receipts = LocalQueue(self.sqs, ready["receipts_queue_url"])
        self.warehouse, self.analytics = (
            LocalQueue.from_arn(self.sqs, arn) for arn in (WAREHOUSE, ANALYTICS)
        )

    def client(self, service: str) -> Any:
        return isolation.client(service, self.endpoint)

    def dead_letter(self, failure: Mapping[str, str], bodies: Sequence[str], target: str = WAREHOUSE) -> None:
        values = {"RULE_ARN": self.route["rule_arn"], "TARGET_ARN": target, **failure}
        attributes = {name: {"DataType": "String", "StringValue": value} for name, value in values.items()}
        for body in bodies:
            self.sqs.send_message(
                QueueUrl=self.route["dlq_url"], MessageBody=body, MessageAttributes=attributes
            )


@pytest.fixture(scope="module")
def local(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Local]:
    home = tmp_path_factory.mktemp("home")
    with decoy(home) as user, Terminal(home, user.environment).start("exec redrive local --json") as process:
        try:
            yield Local(json.loads(process.stdout.readline() or pytest.fail(process.stderr.read())))
        finally:
            process.terminate()


@pytest.fixture
def me(local: Local, tmp_path: Path) -> Iterator[Terminal]:
    """A terminal. Each story leaves no open incident, and no message for the next to find."""
    yield (terminal := Terminal.at(local.endpoint, tmp_path))
    terminal.run("redrive discard --all --yes")
    for queue in (local.warehouse, local.analytics, local.receipts):
        queue.drain()


def incident_of(me: Terminal, count: int) -> dict[str, Any]:
    """Wait for the one open incident to have this many letters, and show it."""

    def found() -> list[str]:
        return [each["id"] for each in me.record("redrive status")["incidents"] if each["count"] == count]

    (incident,) = until(found, f"an incident of {count} letters")
    return me.record(f"redrive show {incident}")


def orders(count: int, **detail: object) -> list[str]:
    return [order(number, **detail) for number in range(count)]


def test_a_permission_is_restored_and_the_alerts_own_command_leads_to_the_retry(
    local: Local, me: Terminal
) -> None:
    local.dead_letter(DENIED, bodies := orders(12), ANALYTICS)
    incident = incident_of(me, 12)
    pattern = rf"redrive show {incident['id']}[-\w ]*"
    command = until(lambda: re.search(pattern, "".join(local.alerts.drain())), "the alert")[0]

    shown = me.run(command).stdout
    statement = json.loads(shown[shown.index("{") : shown.rindex("}") + 1])
    assert (statement["Principal"], statement["Action"]) == (
        {"Service": "events.amazonaws.com"},
        "sqs:SendMessage",
    )
    assert statement["Condition"] == {"ArnEquals": {"aws:SourceArn": local.route["rule_arn"]}}
    assert local.analytics.drain() == []

    retry = shown.splitlines()[-1]
    answered = me.run(f"echo y | {retry} --reason 'policy restored'")

    assert "Retry 12 letters?" in answered.stderr
    assert "12 delivered" in answered.stdout
    assert sorted(local.analytics.drain()) == sorted(bodies)
    assert local.warehouse.drain() == []
    assert me.record("redrive status")["incidents"] == []
    assert me.record("redrive list --jobs --limit 1")["reason"] == "policy restored"


def test_a_bad_deploy_stops_a_retry_at_its_canary_until_it_is_fixed(local: Local, me: Terminal) -> None:
    functions, function = local.client("lambda"), {"FunctionName": "shop-send-receipt"}
    good = functions.get_function_configuration(**function)["Environment"]
    functions.update_function_configuration(
        **function, Environment={"Variables": {"RECEIPTS_URL": "renamed"}}
    )
    for number in range(4):
        # As EventBridge invokes it. The emulator's own rules bypass a function's on-failure destination.
        functions.invoke(**function, InvocationType="Event", Payload=order(number, n=number))
    incident = incident_of(me, 4)
    assert (incident["cause"], incident["state"]) == ("crashed", "parked")

    too_soon = me.record(f"{incident['next']} --yes", status=1)
    assert (too_soon["status"], too_soon["delivered"]) == ("stopped", 0)
    assert too_soon["handled"] < 4

    functions.update_function_configuration(**function, Environment=good)
    assert me.record(f"{incident['next']} --yes")["outcomes"] == {"delivered": 4}
    assert sorted(json.loads(body)["detail"]["n"] for body in local.receipts.take(4)) == [0, 1, 2, 3]


def test_letters_for_a_replaced_queue_are_redirected_to_its_successor(local: Local, me: Terminal) -> None:
    old, new = (f"arn:aws:sqs:{REGION}:{ACCOUNT}:shop-returns-{suffix}" for suffix in ("A1", "B2"))
    successor = LocalQueue(local.sqs, local.sqs.create_queue(QueueName=arns.of(new).name)["QueueUrl"])
    bus, rule = arns.bus_and_rule(local.route["rule_arn"])
    local.client("events").put_targets(EventBusName=bus, Rule=rule, Targets=[{"Id": "returns", "Arn": new}])
    grant = {"Effect": "Allow", "Action": ["sqs:SendMessage", "sqs:GetQueueAttributes"], "Resource": new}
    iam, policy = local.client("iam"), json.dumps({"Version": "2012-10-17", "Statement": [grant]})
    local.dead_letter(GONE, bodies := orders(5), old)

    incident = incident_of(me, 5)
    assert "shop-returns-A1 is gone" in incident["diagnosis"]["reason"]
    assert "may not send to" in me.run(f"{incident['next']} --yes", status=2).stderr
    assert "5 sent" in me.run(f"redrive retry {incident['id']} --to {ANALYTICS} --dry-run").stderr
    # The deployment that replaced the queue would have granted this.
    for role in iam.list_roles()["Roles"]:
        if ":role/redrive/" in role["Arn"]:
            iam.put_role_policy(RoleName=role["RoleName"], PolicyName="successor", PolicyDocument=policy)
    report = me.record(f"{incident['next']} --yes")

    assert (report["to"], report["delivered"]) == (new, 5)
    assert sorted(successor.drain()) == sorted(bodies)
    assert local.warehouse.drain() == local.analytics.drain() == []


def test_a_field_is_patched_in_bulk_and_the_originals_are_kept(local: Local, me: Terminal) -> None:
    local.dead_letter(REJECTED, bodies := orders(20, currency="EURO"))
    incident = incident_of(me, 20)["id"]
    (me.folder / "fix.json").write_text('[{"op": "replace", "path": "/detail/currency", "value": "EUR"}]')

    preview = me.run(f"redrive retry --incident {incident} --patch fix.json --yes").stderr

    assert re.search(r'^- +"currency": "EURO"\n\+ +"currency": "EUR"$', preview, re.MULTILINE)
    assert sorted(local.warehouse.drain()) == sorted(body.replace("EURO", "EUR") for body in bodies)
    listed = me.record(f"redrive list --incident {incident} --state delivered --contains order-13")
    letter = me.record(f"redrive show {listed['id'][:12]}")
    assert (letter["original_payload"], letter["payload"]) == (bodies[13], bodies[13].replace("EURO", "EUR"))


def test_one_customer_is_erased_everywhere_and_the_books_still_balance(local: Local, me: Terminal) -> None:
    ada, s3, bucket = "ada@example.com", local.client("s3"), Names().bucket(ACCOUNT, REGION)
    local.dead_letter(THROTTLED, [order(1, customer=ada)])
    local.warehouse.take(1)
    large, bobs = order(2, customer=ada, scan=Random(0).randbytes(20_000).hex()), order(4, customer="bob")
    local.dead_letter(REJECTED, [large, order(3, customer=ada), bobs])
    incident = incident_of(me, 3)["id"]
    hers = f"--where \"detail.customer == '{ada}'\""
    letters, before = me.records(f"redrive list {hers}"), me.record("redrive status")
    assert len(s3.list_object_versions(Bucket=bucket, Prefix="letters/")["Versions"]) == 1

    assert me.record(f"redrive erase {hers} --yes")["outcomes"] == {"erased": 3}

    exported = me.run("redrive export").stdout
    assert all(letter["id"] in exported for letter in letters)
    assert ada not in exported + me.run("redrive list --jobs --json").stdout
    assert not s3.list_object_versions(Bucket=bucket, Prefix="letters/").get("Versions")
    after = me.record("redrive status")
    assert after["received"] == before["received"]
    assert (after["parked"], after["discarded"]) == (1, before["discarded"] + 2)
    me.run(f"redrive retry --incident {incident} --yes")
    assert local.warehouse.drain() == [bobs]


def test_a_job_cancelled_half_way_leaves_the_rest_for_another(local: Local, me: Terminal) -> None:
    local.dead_letter(DENIED, bodies := orders(120))
    retry = f"redrive retry --incident {incident_of(me, 120)['id']} --yes"
    job = me.record(f"{retry} --rate 2 --no-wait")["id"]
    arrived = local.warehouse.take(2)

    report = me.record(f"redrive cancel {job} --yes")

    arrived += local.warehouse.drain()
    assert (report["status"], report["delivered"]) == ("cancelled", len(arrived))
    assert me.record("redrive status")["held"] == 120 - len(arrived) > 0
    me.run(retry)
    assert sorted(arrived + local.warehouse.drain()) == sorted(bodies)


def test_a_job_outlives_the_command_that_started_it(local: Local, me: Terminal) -> None:
    local.dead_letter(DENIED, bodies := orders(40))
    with me.start(f"exec redrive retry --incident {incident_of(me, 40)['id']} --rate 8 --yes") as command:
        arrived = local.warehouse.take(1)
        command.kill()
        assert command.wait() == -signal.SIGKILL

    job = me.record("redrive list --jobs --limit 1")["id"]

    assert "40 delivered" in me.run(f"redrive show {job}").stdout
    assert sorted(arrived + local.warehouse.drain()) == sorted(bodies)


def test_a_reader_may_close_the_pipe_early(local: Local, me: Terminal) -> None:
    # More than a pipe holds, so that the command is still writing when the reader leaves.
    sends = (json.dumps({"target": WAREHOUSE, "payload": body, "error": "lost"}) for body in orders(2000))
    (me.folder / "sends.jsonl").write_text("\n".join(sends))
    me.run("redrive import sends.jsonl --yes")

    for command in ("list", "list --json", "export"):
        piped = me.run(f"redrive {command} | head -n 2")
        assert (len(piped.stdout.splitlines()), piped.stderr) == (2, "")
    # Little enough to be written only as the command ends, by when the reader has gone.
    for command in ("list --limit 1", "status", "status --json"):
        assert me.run(f"redrive {command} | true").stderr == ""


def test_a_closed_pipe_does_not_hide_that_a_job_failed(local: Local, me: Terminal) -> None:
    local.dead_letter(GONE, orders(1), f"{WAREHOUSE}-never-made")
    retry = f"redrive retry --incident {incident_of(me, 1)['id']} --yes"

    for command in (retry, f"{retry} --json"):
        assert "BrokenPipe" not in me.run(f"{command} | true", status=1).stderr


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("re", "replay residency retry restore resume"),
        ("retry --pat", "--patch"),
        ("list --state d", "delivered discarded"),
    ],
)
def test_bash_completes_commands_options_and_values(tmp_path: Path, typed: str, offered: str) -> None:
    completed = Terminal.at("http://127.0.0.1:0", tmp_path).run(
        'eval "$(_REDRIVE_COMPLETE=bash_source redrive)";'
        f"COMP_WORDS=(redrive {typed}) COMP_CWORD={len(typed.split())};"
        '_redrive_completion redrive; echo "${COMPREPLY[*]}"'
    )

    assert completed.stdout.strip() == offered


def test_missing_credentials_get_one_line(me: Terminal) -> None:
    said = me.refusal("unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY; redrive status")

    assert re.match("redrive: No usable AWS credentials.*aws sso login", said)


def test_expired_credentials_get_one_line(tmp_path: Path) -> None:
    class Expired(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(400)
            self.end_headers()
            self.wfile.write(b'{"__type": "com.amazon.coral.service#ExpiredTokenException"}')

    with HTTPServer(("127.0.0.1", 0), Expired) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            said = Terminal.at(f"http://127.0.0.1:{server.server_port}", tmp_path).refusal("redrive status")
        finally:
            server.shutdown()

    assert re.match("redrive: AWS refused your credentials.*expired.*aws sso login", said)
