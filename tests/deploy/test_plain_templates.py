"""`redrive deploy --out`."""

import json
import shutil
import zipfile
from pathlib import Path

import boto3
import cfnlint
import pytest
from click.testing import CliRunner

from redrive.cli import main
from redrive.deploy import template as templates

TEMPLATE = Path("out/Redrive.template.json")


def write(*options, status=0):
    result = CliRunner().invoke(main, ["deploy", "--out", "out", *options])
    assert result.exit_code == status, result.output
    return result


def records(*options):
    return [json.loads(line) for line in write(*options, "--json").stdout.splitlines()]


def files():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


def region_of(template):
    (assertion,) = template["Rules"]["Region"]["Assertions"]
    assert assertion["Assert"]["Fn::Equals"][0] == {"Ref": "AWS::Region"}
    return assertion["Assert"]["Fn::Equals"][1]


@pytest.fixture(autouse=True)
def nowhere(no_aws, monkeypatch, tmp_path):
    """No credentials and no region."""
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION"):
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def written(tmp_path_factory):
    """The files of the default settings, which are synthesized once."""
    if (first := tmp_path_factory.getbasetemp() / "plain-template").exists():
        shutil.copytree(first, "out")
    else:
        write()
        shutil.copytree("out", first)


def test_the_template_suits_any_account_and_region_and_needs_nothing_of_the_cdk(written):
    text = TEMPLATE.read_text()
    template = json.loads(text)

    assert set(files()) == {TEMPLATE.name, template["Metadata"]["Redrive"]["Zip"]}
    assert cfnlint.lint(text) == []
    assert "cdk" not in text.lower()
    assert "Rules" not in template
    assert [name for name, each in template["Parameters"].items() if "Default" not in each] == ["CodeBucket"]


def test_new_settings_give_the_zip_a_new_name_in_the_template_itself(written):
    before = json.loads(TEMPLATE.read_bytes())
    # As a formatter and a Windows checkout would leave it.
    TEMPLATE.write_text(json.dumps(before, indent=4, sort_keys=True), encoding="utf-8-sig", newline="\r\n")
    Path("redrive.toml").write_text('retain = "40d"')

    (record,) = records()

    after = json.loads(TEMPLATE.read_bytes())
    assert zipfile.ZipFile(record["zip"]).read("redrive.toml") == b'retain = "40d"'
    assert templates.changes(before, after) == ([], list(templates.resources(after, templates.FUNCTION)), [])
    assert after["Parameters"] == before["Parameters"]


def test_reattaching_a_deployed_ledger_keeps_the_id_of_the_buckets_policy(written):
    before = json.loads(TEMPLATE.read_bytes())
    Path("redrive.toml").write_text("[reattach]\nledger = true")

    said = write().stdout

    after = json.loads(TEMPLATE.read_bytes())
    assert not templates.resources(after, templates.BUCKET)
    assert [*templates.resources(after, templates.BUCKET_POLICY)] == [
        *templates.resources(before, templates.BUCKET_POLICY)
    ]
    assert "--s3-bucket" in said  # CloudFormation takes no template of this size inline.


@pytest.mark.parametrize(
    ("pattern", "edit"),
    [
        ("*.json", lambda content: content.replace(b'"arm64"', b'"x86_64"')),
        ("*.json", lambda content: b"Resources: {}"),
        ("*.json", lambda content: b"[]"),
        ("*.zip", lambda content: content + b"."),
    ],
    ids=["a value", "YAML", "other JSON", "the zip"],
)
def test_an_edited_file_is_refused_and_nothing_is_written(written, pattern, edit):
    (path,) = Path("out").glob(pattern)
    path.write_bytes(edit(path.read_bytes()))
    before = files()

    assert f"{path} is not as Redrive wrote it" in write(status=2).stderr
    assert files() == before


def test_each_region_and_each_bucket_abroad_gets_a_template_that_deploys_only_there():
    Path("redrive.toml").write_text(
        'regions = ["us-east-1", "eu-west-1"]\n[residency]\nallowed_regions = ["eu-west-1"]'
    )

    found = records()

    stacks = [(each["stack"], each["region"], bool(each["zip"])) for each in found]
    payloads = ("Redrive-us-east-1-default-payloads-eu-west-1", "eu-west-1", False)
    assert set(stacks) == {
        payloads,
        ("Redrive-us-east-1", "us-east-1", True),
        ("Redrive-eu-west-1", "eu-west-1", True),
    }
    assert stacks.index(payloads) < stacks.index(("Redrive-us-east-1", "us-east-1", True))
    for each in found:
        text = Path(each["template"]).read_text()
        assert region_of(json.loads(text)) == each["region"]
        assert cfnlint.lint(text, regions=[each["region"]]) == []


def test_a_queue_in_another_region_is_left_out_with_a_warning():
    queue = "arn:aws:sqs:{}:111122223333:orders".format
    Path("redrive.toml").write_text(
        "".join(f'[[queue]]\narn = "{queue(r)}"\n' for r in ("us-east-1", "eu-west-1"))
    )
    assert "Pass --region" in write(status=2).stderr

    result = write("--region", "eu-west-1")

    assert "leaves out the queues and rules in us-east-1" in result.stderr
    assert queue("eu-west-1") in TEMPLATE.read_text()
    assert queue("us-east-1") not in TEMPLATE.read_text()


def test_the_organisations_list_is_looked_up(moto, monkeypatch):
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    boto3.client("ssm").put_parameter(Name="/org/regions", Value="eu-west-1", Type="String")
    Path("redrive.toml").write_text('[residency]\norganisation_parameter = "/org/regions"')

    assert [each["stack"] for each in records()] == ["Redrive-default-payloads-eu-west-1", "Redrive"]


@pytest.mark.parametrize(
    ("settings", "options", "says"),
    [
        ('[[queue]]\narn = "arn:aws:sqs:orders"', [], "arn"),
        ('name = "prod"', ["--deployment", "test"], "Make them agree"),
        ('regions = ["eu-west-1"]', ["--region", "us-east-1"], "do not list us-east-1"),
        ("", ["--config", "missing.toml"], "Cannot read missing.toml"),
        ("", ["--out", "redrive.toml"], "is a file"),
        ("", ["--out", "redrive.toml/out"], "Cannot write to redrive.toml/out"),
        (
            '[residency]\nallowed_regions = ["eu-west-1"]\nenforce_in_transit = true',
            ["--region", "us-east-1"],
            "allows only eu-west-1",
        ),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(settings, options, says):
    Path("redrive.toml").write_text(settings)

    (line,) = write(*options, status=2).stderr.splitlines()

    assert says in line
    assert not Path("out").exists()
