"""`deploy` and `destroy` in states that no emulator reaches. tests/e2e has the real CDK CLI."""

import json
import subprocess
import sys
from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace

import boto3
import pytest
from click.testing import CliRunner

from redrive import extras
from redrive.cli import main
from redrive.core.deployment.names import Names
from redrive.deploy import cdk_cli, deployed_settings, stacks, synthesis, tools
from redrive.deploy import template as templates
from tests.cdk.updates.test_updates import problems, released

BOOTSTRAP = "/cdk-bootstrap/hnb659fds/version"
RELEASED = released("sample")["Redrive"]


class World:
    """An account whose stacks are in any state, and a CDK CLI that only records how it was run."""

    def __init__(self, monkeypatch):
        self.stacks, self.runs, self.outcome, self.settings = {}, [], lambda: 0, b""
        monkeypatch.setattr(stacks, "find", self._find)
        monkeypatch.setattr(deployed_settings, "read", lambda deployment: self.settings)
        monkeypatch.setattr(tools, "find", lambda: tools.Tools(Path("node"), Path("cdk")))
        monkeypatch.setattr(cdk_cli, "subprocess", SimpleNamespace(run=self._run, DEVNULL=None))
        self.bootstrap("us-east-1")

    def bootstrap(self, region):
        boto3.client("ssm", region).put_parameter(Name=BOOTSTRAP, Value="30", Type="String")

    def has(self, status="UPDATE_COMPLETE", template=RELEASED, name="Redrive", **more):
        self.stacks["us-east-1", name] = {"StackName": name, "StackStatus": status, **more}, template

    def redrive(self, *arguments, status=0, answer=None):
        result = CliRunner().invoke(main, arguments, input=answer)
        assert result.exit_code == status, result.output
        return result

    def refusal(self, *arguments, status=1):
        result = self.redrive(*arguments, "--yes", status=status)
        assert self.runs == []
        return result.stderr.splitlines()[-1]

    def _find(self, clients, region, name):
        if (region, name) not in self.stacks:
            return None
        described, template = self.stacks[region, name]
        found = stacks.LiveStack(clients, region, described)
        vars(found).update(template=template, resources=[])
        return found

    def _run(self, command, *, cwd, env, **_):
        made = {
            path.name.split(".")[0]: json.loads(path.read_bytes())
            for path in cwd.glob("cdk.out/*.template.json")
        }
        verb, *names = [word for word in command[2:] if not word.startswith("--")]
        self.runs.append(SimpleNamespace(verb=verb, stacks=names, env=env, templates=made))
        return subprocess.CompletedProcess(command, self.outcome() if verb == "deploy" else 0)


@pytest.fixture
def world(moto, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return World(monkeypatch)


def test_the_released_stack_updates_safely_to_what_a_checkout_makes_too(world, tmp_path):
    import aws_cdk as cdk

    import infra

    world.has()
    checkout = cdk.App(outdir=str(tmp_path / "cdk.out"), context=synthesis._CLI_CONTEXT)
    infra.build(checkout, None)

    record = json.loads(world.redrive("deploy", "--yes", "--json").stdout)

    deployed = world.runs[-1].templates
    assert deployed == {"Redrive": checkout.synth().get_stack_by_name("Redrive").template}
    after = deployed["Redrive"] | {"Resources": templates.resources(deployed["Redrive"])}
    assert problems(released("sample"), released("sample") | {"Redrive": after}) == []
    assert (record["result"], record["removed"], record["settings"]) == ("updated", [], [])


@pytest.mark.parametrize(("answer", "status"), [("n\n", 1), ("", 2)], ids=["no", "no terminal"])
def test_it_shows_the_settings_and_deploys_nothing_without_a_yes(world, answer, status):
    world.has()
    world.settings = b'retain = "40d"\n[alerts]\nemail = ["a@example.com"]'
    Path("redrive.toml").write_text('retain = "50d"')

    said = world.redrive("deploy", status=status, answer=answer).stderr

    assert '- retain = "40d"\n+ retain = "50d"\n- [alerts]: email = ["a@example.com"]\n' in said
    assert [run.verb for run in world.runs] == ["diff"]


def test_the_first_queue_in_the_settings_changes_no_name_in_the_preview(world):
    world.redrive("deploy", "--yes")
    world.has(template=(before := world.runs[-1].templates["Redrive"]))
    Path("redrive.toml").write_text('[[queue]]\narn = "arn:aws:sqs:us-east-1:123456789012:orders"')

    record = json.loads(world.redrive("deploy", "--yes", "--json").stdout)

    assert templates.resources(before, templates.BUCKET) != templates.resources(
        world.runs[-1].templates["Redrive"], templates.BUCKET
    )
    assert record["changed"] == list(templates.resources(before, templates.FUNCTION))


def test_with_no_file_settings_that_cannot_be_read_are_not_replaced_by_the_defaults(world):
    world.has()
    world.settings = None

    assert "Name the file with --config" in world.refusal("deploy", status=2)


def test_every_region_is_deployed_as_the_profile_that_was_previewed(world, monkeypatch):
    Path("aws").write_text("[profile prod]\naws_access_key_id = prod\naws_secret_access_key = secret\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(Path("aws").resolve()))
    monkeypatch.setenv("AWS_SESSION_TOKEN", "of other keys")
    Path("redrive.toml").write_text(
        'regions = ["us-east-1", "eu-west-2"]\n[residency]\nallowed_regions = ["eu-west-1", "eu-west-2"]'
    )
    world.bootstrap("eu-west-2")
    said = world.refusal("deploy", "--profile", "prod")
    assert "npx aws-cdk bootstrap aws://123456789012/eu-west-1 --profile prod" in said

    world.redrive("deploy", "--yes", "--region", "eu-west-2")
    assert world.runs[-1].stacks == ["Redrive-eu-west-2"]

    world.bootstrap("eu-west-1")
    world.redrive("deploy", "--yes", "--profile", "prod")
    run = world.runs[-1]
    assert run.stacks == [
        "Redrive-us-east-1-default-payloads-eu-west-1",
        "Redrive-us-east-1",
        "Redrive-eu-west-2",
    ]
    assert (run.env["AWS_ACCESS_KEY_ID"], run.env.get("AWS_SESSION_TOKEN")) == ("prod", None)


@pytest.mark.parametrize(
    ("status", "says"),
    [
        ("UPDATE_IN_PROGRESS", "when CloudFormation has finished"),
        ("UPDATE_ROLLBACK_FAILED", "continue-update-rollback --stack-name Redrive --region us-east-1"),
        ("DELETE_FAILED", "redrive destroy --region us-east-1"),
    ],
)
def test_a_stack_that_cannot_be_updated_gets_its_remedy(world, status, says):
    world.has(status)

    assert says in world.refusal("deploy")


def test_a_failure_says_how_it_left_the_stack_and_the_next_run_starts_afresh(world):
    world.outcome = lambda: world.has("ROLLBACK_COMPLETE", world.runs[-1].templates["Redrive"]) or 1
    assert "Redrive in us-east-1 is ROLLBACK_COMPLETE" in world.redrive("deploy", "--yes", status=1).stderr

    world.outcome = lambda: 0
    assert json.loads(world.redrive("deploy", "--yes", "--json").stdout)["result"] == "created"


def test_ctrl_c_says_that_cloudformation_carries_on(world):
    def interrupt():
        raise KeyboardInterrupt

    world.outcome = interrupt

    assert "CloudFormation carries on" in world.redrive("deploy", "--yes", status=1).stderr


def test_what_an_earlier_deployment_left_must_be_reattached(world):
    boto3.client("dynamodb").create_table(
        TableName="redrive-default-letters",
        KeySchema=[{"AttributeName": "pk", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "pk", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )
    boto3.client("sqs").create_queue(QueueName="redrive-default--rules")
    target = "arn:aws:sqs:us-east-1:123456789012:orders"
    rule = f'[[rule]]\nname = "nightly"\nschedule = "rate(1 day)"\ntarget = [{{ arn = "{target}" }}]\n'
    lines = ["ledger = true", 'queues = ["redrive-default--rules"]']
    Path("redrive.toml").write_text(rule)

    assert world.refusal("deploy", status=2).endswith(" and ".join(lines))

    Path("redrive.toml").write_text("\n".join([rule, "[reattach]", *lines]))
    world.redrive("deploy", "--yes")
    assert not templates.resources(world.runs[-1].templates["Redrive"], templates.TABLE)


def with_a_key():
    template = deepcopy(RELEASED)
    for table in templates.resources(template, templates.TABLE).values():
        table["Properties"]["SSESpecification"] = {"KMSMasterKeyId": "key"}
    return template


@pytest.mark.parametrize(
    ("template", "settings", "status", "says"),
    [
        (
            RELEASED,
            'name = "prod"',
            2,
            "holds Redrive 'default', and a deployment named 'prod' would replace",
        ),
        (RELEASED, 'regions = ["us-east-1"]', 2, "would put it in Redrive-us-east-1"),
        (RELEASED, "[reattach]\nledger = true", 2, "has left no ledger"),
        (RELEASED | {"Description": "Mine"}, "", 1, "Redrive's app did not make it"),
        (with_a_key(), "", 1, "Update it with the app that deployed it"),
    ],
    ids=["renamed", "regions added", "nothing to reattach", "a user's stack", "an edited checkout"],
)
def test_no_stack_is_replaced_by_another_thing(world, template, settings, status, says):
    world.has(template=template)
    Path("redrive.toml").write_text(settings)

    assert says in world.refusal("deploy", status=status)


def test_a_deployment_in_a_users_own_app_is_neither_updated_nor_destroyed(world, monkeypatch):
    world.has(name="Platform", template=RELEASED | {"Description": "Mine"})
    tags = {"aws:cloudformation:stack-name": "Platform"}
    monkeypatch.setattr(stacks, "dispatch_function", lambda deployment: {"Tags": tags})

    assert "is in the stack Platform in us-east-1" in world.refusal("deploy")
    (obstacle,) = json.loads(world.redrive("destroy", "--yes", "--json", status=1).stdout)["obstacles"]
    assert "does not manage the stack Platform" in obstacle


def test_termination_protection_and_a_missing_stack_stop_destroy(world):
    assert "No stack in us-east-1 holds Redrive 'default'" in world.refusal("destroy")

    world.has(EnableTerminationProtection=True)
    assert "termination protection" in world.redrive("destroy", "--yes", status=1).stderr


def test_destroy_finds_the_payloads_of_an_earlier_residency_policy(world):
    world.has(EnableTerminationProtection=True)
    bucket = Names.bucket_elsewhere(Names().bucket("123456789012", "us-east-1"), "eu-west-1")
    location = {"LocationConstraint": "eu-west-1"}
    boto3.client("s3", "eu-west-1").create_bucket(Bucket=bucket, CreateBucketConfiguration=location)
    abroad = "Redrive-default-payloads-eu-west-1"
    world.stacks["eu-west-1", abroad] = {"StackName": abroad, "StackStatus": "CREATE_COMPLETE"}, {}

    record = json.loads(world.redrive("destroy", "--yes", "--json", status=1).stdout)

    assert (record["stacks"], record["reattach"]["payload_regions"]) == (["Redrive", abroad], ["eu-west-1"])


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ("alerts.page_at = 5", "send alerts to nobody"),
        ('[[team]]\nname = "a"\nemail = "a@example.com"', "the alerts that no team gets to nobody"),
    ],
)
def test_it_says_when_alerts_would_reach_nobody(world, settings, says):
    Path("redrive.toml").write_text(settings)

    assert says in world.redrive("deploy", "--yes").stdout


def test_no_alarm_is_given_a_teams_topic_in_another_region(world):
    topic = "arn:aws:sns:eu-west-1:123456789012:payments"
    Path("redrive.toml").write_text(f'[[team]]\nname = "payments"\ntopic_arn = "{topic}"')

    said = world.redrive("deploy", "--yes").stderr

    parameters = templates.resources(world.runs[-1].templates["Redrive"], "AWS::SSM::Parameter")
    assert topic not in json.dumps(parameters)
    assert f"cannot notify {topic}" in said


def test_a_deletion_that_fails_names_the_resource_and_why(world, monkeypatch):
    failed = {
        "LogicalResourceId": "Role",
        "ResourceStatus": "DELETE_FAILED",
        "ResourceStatusReason": "In use.",
    }
    after = SimpleNamespace(is_busy=False, status="DELETE_FAILED", resources=[failed])
    client = SimpleNamespace(
        delete_stack=lambda StackName: monkeypatch.setattr(stacks, "find", lambda *_: after)
    )
    monkeypatch.setattr(stacks.LiveStack, "cloudformation", client)
    world.has(StackId="id")

    assert "is DELETE_FAILED: Role: In use. Fix that" in world.refusal("destroy")


@pytest.mark.parametrize(
    ("missing", "says"),
    [
        ("node", extras.NO_NODE),
        ("aws_cdk", "[cdk]"),
        ("credentials", "aws sso login"),
        ("region", "Pass --region"),
    ],
)
def test_it_says_what_is_missing(no_aws, monkeypatch, tmp_path, missing, says):
    code = "from redrive.cli import main; main(['deploy', '--yes'])"
    (tmp_path / "redrive.toml").touch()
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    if missing == "node":
        monkeypatch.setenv("PATH", str(tmp_path))
    elif missing == "aws_cdk":
        code = f"import importlib.util as u; u.find_spec = lambda name: None; {code}"
    elif missing == "region":
        monkeypatch.delenv("AWS_DEFAULT_REGION")

    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)

    assert result.returncode != 0
    assert says in result.stderr.splitlines()[-1]


def test_a_dry_run_shows_what_deploy_and_destroy_would_do_even_with_yes(world, monkeypatch):
    world.has()
    Path("redrive.toml").write_text('retain = "50d"')
    monkeypatch.setattr(stacks.LiveStack, "delete", lambda self: pytest.fail("it deleted the stack"))

    def preview(*arguments):
        record = json.loads(world.redrive(*arguments, "--yes", "--dry-run", "--json").stdout)
        assert record["dry_run"]
        return record

    (stack,) = preview("deploy")["stacks"]
    assert (stack["result"], [each["key"] for each in stack["settings"]]) == ("updated", ["retain"])
    assert [run.verb for run in world.runs] == ["diff"]
    assert (len(preview("deploy", "--out", "plain")["files"]), Path("plain").exists()) == (2, False)
    assert preview("destroy").items() >= {"destroyed": False, "stacks": ["Redrive"]}.items()


NIGHTLY = """
[[rule]]
name = "nightly"
schedule = "rate(1 day)"
target = [{ arn = "arn:aws:sqs:us-east-1:123456789012:orders" }]
"""


def test_the_preview_names_each_dlq_that_will_no_longer_be_read(world):
    def notes(settings):
        Path("redrive.toml").write_text(settings)
        record = json.loads(world.redrive("deploy", "--yes", "--json").stdout)
        world.has(template=world.runs[-1].templates["Redrive"])
        return [note.split()[6].rstrip(".") for note in record["notes"] if "stop reading" in note]

    assert notes(NIGHTLY + '[[queue]]\narn = "arn:aws:sqs:us-east-1:123456789012:legacy"') == []
    assert notes(NIGHTLY + 'group = "batch"') == ["legacy", "redrive-default--rules"]


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        (f'{NIGHTLY}[reattach]\nqueues = ["redrive-default--rules"]', "no queue redrive-default--rules"),
        (
            '[residency]\nallowed_regions = ["eu-west-1"]\n[reattach]\npayload_regions = ["eu-west-1"]',
            "no bucket in eu-west-1",
        ),
    ],
    ids=["queue", "bucket"],
)
def test_what_is_not_there_cannot_be_reattached(world, settings, says):
    world.bootstrap("eu-west-1")
    Path("redrive.toml").write_text(settings)

    assert says in world.refusal("deploy", status=2)


def test_a_key_is_not_taken_from_a_deployment_whose_ledger_is_reattached(world, tmp_path):
    import aws_cdk as cdk
    from aws_cdk import aws_kms as kms

    from redrive.cdk import Triage

    Path("redrive.toml").write_text("[reattach]\nledger = true")
    app = cdk.App(outdir=str(tmp_path / "cdk.out"))
    stack = cdk.Stack(app, "Redrive", description=RELEASED["Description"])
    Triage(stack, "Triage", encryption_key=kms.Key(stack, "Key"))
    world.has(template=app.synth().get_stack_by_name("Redrive").template)

    assert "Update it with the app that deployed it" in world.refusal("deploy")
