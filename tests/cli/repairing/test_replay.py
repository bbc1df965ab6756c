import json
import shlex
import signal
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.messages import QUEUE, arn, dead_letter, destination_record, message

HANDLER = shlex.join([sys.executable, "-S", "-c", "import json, sys; 1 / json.load(sys.stdin)['total']"])


def crashed(*payloads):
    return [destination_record(payload, errorType="KeyError") for payload in payloads]


def replay(account, *arguments):
    result = account.redrive("replay", *arguments, "--json")
    return result.exit_code, json.loads(result.stdout)


def test_it_groups_the_failures_and_changes_nothing(account):
    account.triage(*crashed('{"total": 1}', "{}", '{"a": 1}', '{"total": 0}'))
    account.calls.clear()
    status, report = replay(account, "--exec", HANDLER)
    assert (status, report["passed"], report["failed"]) == (1, 1, 3)
    assert [(each["count"], each["summary"]) for each in report["groups"]] == [
        (2, "KeyError: 'total'"),
        (1, "ZeroDivisionError: division by zero"),
    ]
    assert {name for name, _ in account.calls} <= {"Query", "BatchGetItem"}
    assert (
        "2 letters failed: the command exited with status 1"
        in account.redrive("replay", "--exec", HANDLER).stdout
    )
    assert replay(account, report["groups"][0]["letters"][0], "--exec", "true") == (
        0,
        {"passed": 1, "failed": 0, "not_replayed": 0, "groups": []},
    )


def test_the_command_gets_the_bytes_that_the_target_would(account):
    payload = '{"total":  19.90, "city": "Z\\u00fcrich é"}'
    schedule = {
        "SCHEDULE_ARN": arn("scheduler", "schedule/default/a"),
        "TARGET_ARN": QUEUE,
        "ERROR_CODE": "Invalid",
    }
    account.triage(*crashed(payload), message(json.dumps({"MessageBody": payload}), schedule))
    assert replay(account, "--exec", 'cat > "$REDRIVE_LETTER.seen"')[0] == 0
    assert [each.read_bytes() for each in Path().glob("*.seen")] == [payload.encode()] * 2


def test_a_handler_that_threw_under_sam_has_failed_though_sam_exits_0(account):
    account.triage(*crashed("{}"))
    reply = json.dumps({"errorMessage": "'total'", "errorType": "KeyError"})
    status, report = replay(account, "--exec", f"echo {shlex.quote(reply)}")
    assert (status, report["groups"][0]["problem"]) == (1, "the handler raised KeyError")


def test_it_does_not_pass_with_nothing_replayed(account):
    assert replay(account, "--exec", "true")[0] == 1
    account.triage(*crashed("{}"), dead_letter("INVALID_JSON"))
    status, report = replay(account, "--exec", "true")
    assert (status, report["passed"], report["not_replayed"]) == (1, 1, 1)


def test_a_command_that_always_hangs_is_given_up(account):
    account.triage(*crashed(*["{}"] * 40))
    result = account.redrive("replay", "--exec", "echo >> runs; sleep 30", "--timeout=1s", "--parallel=8")
    assert (result.exit_code, "8 letters in a row" in result.stderr) == (1, True)
    assert len(Path("runs").read_text()) < 40


def test_a_file_needs_no_deployment(account, monkeypatch):
    account.triage(*crashed('{"total": 1}', "{}"))
    account.records("export", "letters.jsonl")
    Path("messages.json").write_text(json.dumps({"Messages": [each.to_wire() for each in crashed("{}")]}))
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    account.calls.clear()
    assert replay(account, "--file=letters.jsonl", "--exec", HANDLER)[1]["passed"] == 1
    assert replay(account, "--file=letters.jsonl", "--contains=total", "--exec", HANDLER)[0] == 0
    assert replay(account, "--file=messages.json", "--exec", HANDLER)[1]["failed"] == 1
    assert account.calls == []


def test_a_local_server_gets_each_payload_and_no_redirect_is_followed(account):
    seen = []

    class Server(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(body := self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(307 if body == b"{}" else 204)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    account.triage(*crashed('{"total": 1.50}', "{}"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/orders"
        status, report = replay(account, "--url", url)
        server.shutdown()
    assert (status, report["groups"][0]["problem"]) == (1, "the server answered 307")
    assert sorted(seen) == [b'{"total": 1.50}', b"{}"]


@pytest.mark.parametrize(
    "url", ["http://server.invalid/", "http://localhost@server.invalid/", "localhost:3000"]
)
def test_an_address_off_this_machine_is_refused(account, url):
    result = account.redrive("replay", "--url", url)
    assert (result.exit_code, "payloads stay on this machine" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    "command",
    [
        "echo \"Function 'Charge' timed out after 3 seconds\" >&2",
        "echo Task timed out after 3.00 seconds",
        'printf \'{"errorMessage": "no",\\n "errorType": "Declined"}\'',
    ],
)
def test_a_timeout_or_a_laid_out_error_that_exits_0_has_failed(account, command):
    account.triage(*crashed("{}"))
    assert replay(account, "--exec", command)[1]["failed"] == 1


@pytest.fixture
def silent_server(no_aws, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("letters.json").write_text(json.dumps([each.to_wire() for each in crashed(*["{}"] * 100)]))
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        yield server, [sys.executable, "-m", "redrive", "replay", "--file=letters.json", "--url", url]


def test_a_server_that_never_answers_is_given_up(silent_server):
    _, command = silent_server
    ended = subprocess.run([*command, "--timeout=1s", "--parallel=8"], capture_output=True, text=True)
    assert (ended.returncode, "8 letters in a row" in ended.stderr) == (1, True)


def test_ctrl_c_does_not_wait_for_a_server(silent_server):
    server, command = silent_server
    with subprocess.Popen([*command, "--timeout=1h"]) as process, server.accept()[0]:
        try:
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 1
        finally:
            process.kill()
