"""`deploy`, `deploy --out` and `destroy`, from a wheel, in a folder that has never seen a checkout."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from redrive.local.emulator import running
from redrive.local.isolation import ACCOUNT, REGION
from redrive.local.shop import THROTTLED
from tests.e2e.adaptations import adapt, adapt_bootstrap
from tests.e2e.terminal import Terminal
from tests.e2e.test_adopting import NEW_RULE, REJECTED, RULES_DLQ, SQS, Account

ROOT = Path(__file__).parents[2]
# Redrive's own DLQ demands TLS, so on a template that is not adapted, letters go into this one.
SETTINGS = f'{NEW_RULE}[[queue]]\narn = "{SQS}:orders-dlq"\ntargets = ["{SQS}:refunds"]\n'


@pytest.fixture
def fresh(installed: Path, tmp_path: Path) -> Iterator[Account]:
    with running(enforce_iam=True) as emulator:
        emulator.client("events").create_event_bus(Name="legacy")
        for name in ("refunds", "orders-dlq"):
            emulator.client("sqs").create_queue(QueueName=name)
        terminal = Terminal.with_wheel(installed, emulator, tmp_path)
        assert terminal.run("python -c 'import redrive; print(redrive.__file__)'").stdout.startswith(
            str(installed)
        )
        account = Account(emulator, terminal)
        account.settings.write_text(SETTINGS)
        yield account


def test_it_is_deployed_updated_and_destroyed(fresh: Account) -> None:
    # One story, since each part needs the stack that the last has left.
    account, terminal, client = fresh, fresh.terminal, fresh.emulator.client
    cloudformation, iam = client("cloudformation"), client("iam")
    account.emulator.cdk("bootstrap", f"aws://{ACCOUNT}/{REGION}").finish("cdk bootstrap")
    adapt_bootstrap(account.emulator)
    # The CDK's own settings, which would lead it to another account than the one that was previewed.
    for name in (".cdk.json", "cdk.json"):
        (terminal.folder / name).write_text('{"profile": "other", "app": "false"}')

    created = terminal.run("echo y | redrive deploy")
    assert "IAM Statement Changes" in created.stderr
    assert '+ [[rule]] 1: name = "refunds"' in created.stderr
    assert created.stdout.endswith(f"Next: redrive drill --region {REGION}\n")

    # A checkout makes the very same template, down to the hash of the zip.
    checkout = account.emulator.sandbox.folder / "checkout.out"
    app = f"--app={sys.executable} {ROOT / 'app.py'}"
    account.emulator.cdk(
        "synth", "Redrive", app, f"--context=config={account.settings}", f"--output={checkout}", "--quiet"
    ).finish("cdk synth")
    deployed = json.loads(json.dumps(cloudformation.get_template(StackName="Redrive")["TemplateBody"]))
    assert deployed == json.loads((checkout / "Redrive.template.json").read_bytes())

    # From a folder with no settings, the deployed ones stay. They are read even if dispatch cannot run.
    client("lambda").put_function_concurrency(
        FunctionName="redrive-default-dispatch", ReservedConcurrentExecutions=0
    )
    assert terminal.record("mkdir empty && cd empty && redrive deploy")["result"] == "unchanged"
    client("lambda").delete_function_concurrency(FunctionName="redrive-default-dispatch")

    account.settings.write_text(f'retain = "40d"\n{SETTINGS}')
    updated = terminal.record("redrive deploy --yes")
    assert updated["settings"] == [{"key": "retain", "before": None, "after": '"40d"'}]
    assert (updated["result"], updated["added"], len(updated["changed"])) == ("updated", [], 3)

    # A team's DLQ and a person's policy are in the way.
    account.dead_letter("orders-dlq", "refunds", REJECTED, "{}")
    account.wait_for(parked=1)
    client("sqs").create_queue(QueueName="redrive-default--team", Attributes={"VisibilityTimeout": "181"})
    mapping = client("lambda").create_event_source_mapping(
        EventSourceArn=f"{SQS}:redrive-default--team", FunctionName="redrive-default-triage"
    )
    attachment = {"UserName": "ada", "PolicyArn": updated["outputs"]["OperatorPolicyArn"]}
    iam.create_user(UserName="ada")
    iam.attach_user_policy(**attachment)
    team, policy = terminal.record("redrive destroy --yes", status=1)["obstacles"]
    assert ("redrive-default--team" in team, "the user ada" in policy) == (True, True)
    client("lambda").delete_event_source_mapping(UUID=mapping["UUID"])
    iam.detach_user_policy(**attachment)

    unanswered = terminal.run("redrive destroy", status=2).stderr
    assert all(
        each in unanswered for each in ("1 parked", "refunds. Their targets", "redrive-default-letters")
    )
    said = terminal.run("redrive destroy --yes").stdout
    assert client("lambda").list_functions()["Functions"] == []

    assert said.endswith(f'[reattach]\nledger = true\nqueues = ["{RULES_DLQ}"]\n')
    account.wait_for(parked=1)


def test_the_plain_template_deploys_with_no_bootstrap_and_redrives_a_letter(fresh: Account) -> None:
    account, terminal, client = fresh, fresh.terminal, fresh.emulator.client
    written = terminal.record("redrive deploy --out out")
    adapt(terminal.folder / "out")
    client("s3").create_bucket(Bucket=f"code-{REGION}")
    for path in (terminal.folder / written["template"], terminal.folder / written["zip"]):
        client("s3").put_object(Bucket=f"code-{REGION}", Key=f"redrive/{path.name}", Body=path.read_bytes())

    # With the parameters that a StackSet would give to every region.
    parameters = {"CodeBucket": "code", "CodePrefix": "redrive/", "AppendRegion": "true"}
    client("cloudformation").create_stack(
        StackName="Redrive",
        TemplateURL=f"{account.emulator.endpoint}/code-{REGION}/redrive/Redrive.template.json",
        Parameters=[{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()],
        Capabilities=["CAPABILITY_NAMED_IAM"],
    )
    client("cloudformation").get_waiter("stack_create_complete").wait(
        StackName="Redrive", WaiterConfig={"Delay": 1}
    )

    account.dead_letter(RULES_DLQ, "refunds", THROTTLED, '{"refund":8}')
    assert account.queue("refunds").take(1) == ['{"refund":8}']
    account.wait_for(delivered=1)
    assert "the tool that deployed its plain template" in terminal.run("redrive deploy --yes", 1).stderr
