"""Every command of the manual, run in a shell with a wheel's `redrive`, or the one that its page installs."""

import json
import shutil
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from redrive.core.letters.enums import State
from redrive.core.letters.selectors import Selectors
from redrive.flows.queries import search
from redrive.local.emulator import running
from redrive.local.isolation import ACCOUNT, REGION
from redrive.local.queues import LocalQueue
from redrive.local.shop import DENIED, INVALID_JSON, THROTTLED, order
from redrive.local.stand_in import standing_in
from redrive.local.waiting import until
from tests.connect import terraform
from tests.docs.inline import inline, is_whole
from tests.docs.pages import DOCS, PAGES, ROOT, blocks, lines_of
from tests.e2e.adaptations import path_style
from tests.e2e.reader import Reader
from tests.e2e.terminal import Terminal
from tests.e2e.test_adopting import REJECTED

TUTORIAL, COMMANDS = DOCS / "tutorial.md", DOCS / "reference/cli.md"
DEPLOYING = DOCS / "how-to/deploy.md"
# In this order, they take an account from its first look to its last.
SETTING_UP = [DOCS / f"how-to/{name}.md" for name in ("adopt-existing-dlqs", "upgrade", "uninstall")]
OPERATING = [page for page in PAGES if lines_of(page) and page not in (TUTORIAL, DEPLOYING, *SETTING_UP)]
STARTS_AN_EMULATOR = ("redrive demo", "redrive local")
CHANGES_THE_STACK = ("redrive deploy", "redrive destroy")
SQS = f"arn:aws:sqs:{REGION}:{ACCOUNT}"
KEYS = "aws_access_key_id = testing\naws_secret_access_key = testing\n"
UNDER_AN_ORGANISATION = '[residency]\norganisation_parameter = "/org/residency"\n'
FILES = {
    "profiles": f"[profile prod]\n{KEYS}[profile staging]\n{KEYS}",
    "handler.py": "import json, sys\nassert json.load(sys.stdin)['detail']['currency']\n",
    "old-template.txt": '{"orderId":<id>,"status":"shipped"}',
    "new.toml": blocks(DOCS / "how-to/change-the-policy.md", "toml")[0],
}


@pytest.fixture
def reader_at(installed, tmp_path):
    yield lambda emulator: Reader(Terminal.with_wheel(installed, emulator, tmp_path))
    shutil.rmtree(tmp_path / "venv", ignore_errors=True)  # It is large, and pytest keeps its folders.


@contextmanager
def server_that_accepts_everything():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


class OnCall:
    """Gives each command what its page takes the reader to have, such as an incident with letters."""

    def __init__(self, reader, shop, ledger):
        self.reader, self.shop, self.ledger = reader, shop, ledger
        self.sqs = shop.deployment.emulator.client("sqs")
        reader.real |= {f"{SQS}:orders-v2": shop.sibling.target_arn, " sqs:orders": " sqs:shop-warehouse"}
        for name, text in FILES.items():
            (reader.terminal.folder / name).write_text(text)

    def prepare(self, line):
        if "i-80b2" in line:
            self._park(self.shop.transformed, INVALID_JSON, '{"orderId":"a"b","status":"shipped"}', "i-80b2")
        elif "restore" in line or "--again" in line:
            self._park_orders()
            verb = "discard" if "restore" in line else "retry"
            self.reader.run(f"redrive {verb} i-3f9a")
        else:
            self._park_orders()
        if "-dlq" in line or "billing_error" in line or "$DLQ" in line:
            self._fill_dlqs()
        if "messages.json" in line and line.startswith("redrive"):
            self._fill_dlqs()
            self.reader.run(lines_of(DOCS / "how-to/change-the-policy.md")[-2])
        if line == "redrive resume sqs:orders":
            self.reader.run("redrive resume")
            self.reader.run("redrive pause sqs:orders")
        if "j-52c8" in line:
            self.reader.run("redrive pause")
            self.reader.real["j-52c8"] = json.loads(self.reader.run("redrive retry i-3f9a --no-wait --json"))[
                "id"
            ]
        settings = self.reader.terminal.folder / "redrive.toml"
        settings.write_text(UNDER_AN_ORGANISATION if "residency sync" in line else "")
        if line == "redrive init":
            settings.unlink()

    def _parked(self, target):
        selectors = Selectors(states=(State.PARKED,), targets=(target.target_arn,))
        return [letter for _, letter in search.letters(self.ledger, selectors)]

    def _park(self, target, failure, body, example):
        if not self._parked(target):
            self.shop.dead_letter(target, failure, [body])
            until(lambda: self._parked(target), "the letter to be parked")
        letter = self._parked(target)[0]
        self.reader.real[example] = letter.incident
        return letter

    def _park_orders(self):
        body = order(8812, currency="EURO", email="ada@example.com")
        self.reader.real["7c1e90"] = self._park(self.shop.queue, REJECTED, body, "i-3f9a").id[:6]

    def _fill_dlqs(self):
        urls = {
            name: self.sqs.create_queue(QueueName=name)["QueueUrl"]
            for name in ("orders-dlq", "jobs-dlq", "billing_error", "billing")
        }
        for url in urls.values():
            LocalQueue(self.sqs, url).drain()
        target = type(self.shop.queue)(**vars(self.shop.queue) | {"dlq_url": urls["orders-dlq"]})
        for failure in (THROTTLED | {"ERROR_CODE": "TIMEOUT"}, DENIED):
            self.shop.dead_letter(target, failure, [order(1)])
        self.sqs.send_message(QueueUrl=urls["billing_error"], MessageBody="{}")
        policy = json.dumps({"deadLetterTargetArn": f"{SQS}:jobs-dlq", "maxReceiveCount": 1})
        jobs = self.sqs.create_queue(QueueName="jobs", Attributes={"RedrivePolicy": policy})["QueueUrl"]
        self.sqs.send_message(QueueUrl=jobs, MessageBody="{}")
        for _ in range(2):
            self.sqs.receive_message(QueueUrl=jobs, VisibilityTimeout=0)
        self.reader.real["$DLQ"] = urls["orders-dlq"]


@pytest.fixture
def on_call(shop, ledger, reader_at):
    emulator = shop.deployment.emulator
    emulator.client("ssm").put_parameter(Name="/org/residency", Value=REGION, Type="String", Overwrite=True)
    reader = reader_at(emulator)
    editor = "sed -i.before s/EURO/EUR/"
    reader.terminal = reader.terminal.having(
        AWS_CONFIG_FILE="profiles", EDITOR=editor, INTEGRATION_KEY="k" * 32
    )
    with standing_in(emulator, shop.deployment.names), server_that_accepts_everything() as address:
        reader.real["localhost:3000"] = address
        yield OnCall(reader, shop, ledger)


@pytest.mark.parametrize("page", OPERATING, ids=lambda page: page.stem)
def test_a_page_for_whoever_is_on_call(page, on_call):
    for line in lines_of(page):
        if not line.startswith(STARTS_AN_EMULATOR + CHANGES_THE_STACK):
            on_call.prepare(line)
            is_in_the_reference = page == COMMANDS and line.startswith("redrive")
            (on_call.reader.check_json if is_in_the_reference else on_call.reader.run)(line)


def test_the_whole_commands_in_sentences_and_tables(on_call):
    lines = list(filter(is_whole, inline("redrive")))
    assert lines
    for line in lines:
        on_call.prepare(line)
        on_call.reader.run(line)


def test_the_python_example(on_call):
    [program] = blocks(DOCS / "reference/python.md", "python")
    on_call.prepare(program)
    (on_call.reader.terminal.folder / "example.py").write_text(on_call.reader.typed(program))

    assert on_call.reader.run("python example.py").endswith("done {'delivered': 1}\n")
    [arrived] = on_call.shop.deployment.queue(on_call.shop.queue.target_arn).drain()
    assert json.loads(arrived)["detail"]["currency"] == "EUR"


def test_the_producers_log_imports(on_call):
    [line] = blocks(DOCS / "how-to/export-and-import.md", "json")
    on_call.prepare("")
    line = line.replace(json.loads(line)["target"], on_call.shop.queue.target_arn)
    (on_call.reader.terminal.folder / "failed.jsonl").write_text(line)

    on_call.reader.run("redrive import failed.jsonl")

    assert on_call.reader.terminal.record("redrive list --cause throttled")["state"] == "parked"


def elsewhere(beginnings):
    return sorted({line for page in OPERATING for line in lines_of(page) if line.startswith(beginnings)})


@pytest.mark.parametrize("line", elsewhere(STARTS_AN_EMULATOR))
def test_a_command_that_starts_an_emulator(line, deployment, reader_at):
    reader = reader_at(deployment.emulator)
    shutil.copy(ROOT / "redrive.toml", reader.terminal.folder)

    reader.check_json(line)


def test_the_tutorial(deployment, reader_at):
    reader, lines = reader_at(deployment.emulator), lines_of(TUTORIAL)
    (reader.terminal.folder / "fail.py").write_text(*blocks(TUTORIAL, "python"))
    start = lines.index("redrive local")
    for line in lines[:start]:
        reader.run(line)

    with reader.terminal.serving("redrive local") as ready:
        (reader.terminal.folder / "pasted").write_text(ready["shell"])
        reader.terminal = reader.terminal.having(BASH_ENV="pasted")
        totals = []
        for line in lines[start + 1 :]:
            reader.run(line)
            if line == "redrive status":
                status = reader.terminal.record(line)
                totals.append(
                    (status["received"], status["held"], status["delivered"], len(status["incidents"]))
                )

    assert totals == [(1, 0, 1, 0), (2, 1, 1, 1), (2, 0, 2, 0)]


def stacks_of(emulator):
    return {each["StackName"] for each in emulator.client("cloudformation").describe_stacks()["Stacks"]}


def test_each_way_of_deploying_makes_the_same_stack(reader_at):
    with running() as emulator:
        reader = reader_at(emulator)
        emulator.client("s3").create_bucket(Bucket="code")
        reader.terminal = reader.terminal.having(BUCKET="code")
        checkout = reader.terminal.folder / "checkout"
        shutil.copytree(ROOT / "infra", checkout / "infra")
        for name in ("app.py", "cdk.json", "redrive.toml"):
            shutil.copy(ROOT / name, checkout)
        shutil.copy(ROOT / "redrive.toml", checkout / "prod.toml")
        (checkout / ".venv").symlink_to(sys.prefix)
        (checkout / "node_modules").symlink_to(ROOT / "node_modules")

        for line in lines_of(DEPLOYING):
            reader.run(f"cd checkout && {line} --require-approval never" if line.startswith("npx") else line)

        assert stacks_of(emulator) == {"CDKToolkit", "Redrive", "RedriveShop"}


def test_terraforms_way_of_deploying_makes_the_stack(reader_at):
    """Terraform itself is not run. The test works out the example, and makes the provider's calls."""
    [example] = blocks(DEPLOYING, "hcl")
    [write_the_template] = (line for line in lines_of(DEPLOYING) if "--out " in line and "redrive" in line)
    with running() as emulator:
        reader, s3, stacks = reader_at(emulator), emulator.client("s3"), emulator.client("cloudformation")
        s3.create_bucket(Bucket="code")
        reader.run(write_the_template)
        module = terraform.Module(example + 'variable "bucket" {}\n', reader.terminal.folder, bucket="code")

        *objects, stack = (values for _, values in module.resources())
        for each in objects:
            s3.put_object(Bucket=each["bucket"], Key=each["key"], Body=Path(each["source"]).read_bytes())
        stacks.create_stack(
            StackName=stack["name"],
            TemplateURL=path_style(stack["template_url"]),
            Capabilities=stack["capabilities"],
            Parameters=[{"ParameterKey": k, "ParameterValue": v} for k, v in stack["parameters"].items()],
        )
        stacks.get_waiter("stack_create_complete").wait(StackName="Redrive", WaiterConfig={"Delay": 1})

        assert "settings" in reader.terminal.record("redrive settings")  # Dispatch answers this.


def test_an_account_is_adopted_upgraded_and_left(reader_at):
    with running() as emulator:
        reader, sqs, events = reader_at(emulator), emulator.client("sqs"), emulator.client("events")
        emulator.cdk("bootstrap", f"aws://{ACCOUNT}/{REGION}").finish("cdk bootstrap")
        dlq = sqs.create_queue(QueueName="orders-dlq")["QueueUrl"]
        sqs.create_queue(QueueName="orders")
        events.put_rule(Name="orders", EventPattern='{"source": ["shop"]}')
        target = {"Id": "a", "Arn": f"{SQS}:orders", "DeadLetterConfig": {"Arn": f"{SQS}:orders-dlq"}}
        events.put_targets(Rule="orders", Targets=[target])
        sqs.send_message(QueueUrl=dlq, MessageBody="{}")
        *lines, last = [line for page in SETTING_UP for line in lines_of(page)]
        deploy, destroy = elsewhere(CHANGES_THE_STACK)

        for line in lines:
            reader.run(line, status=1 if line == "redrive doctor" else 0)  # The queues have no policies.
        until(lambda: reader.terminal.record("redrive status")["parked"], "the adopted DLQ to be read")
        reader.check_json(deploy)
        reader.check_json(f"{destroy} --dry-run")
        reader.run(last)

        assert stacks_of(emulator) == {"CDKToolkit"}
