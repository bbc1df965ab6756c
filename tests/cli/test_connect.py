import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from redrive.cli import main
from redrive.connect import formats
from redrive.connect.formats import FORMATS


@pytest.fixture
def connect(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda format, *more: CliRunner().invoke(
        main, ["connect", "--format", format, "--out", "a/b", *more]
    )


@pytest.mark.parametrize("format", FORMATS)
def test_it_writes_one_file_and_replaces_only_its_own_work(connect, format, monkeypatch):
    def result():
        return json.loads(connect(format, "--json").stdout)["result"]

    path = Path("a/b", FORMATS[format].file)
    with monkeypatch.context() as older_release:
        older_release.setattr(formats, "render", lambda *_: "older\n")
        assert result() == "created"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert [result(), result()] == ["updated", "unchanged"]
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text().endswith(formats.render(format))

    written = path.read_bytes()
    for edited in (written + b"# Mine\n", b"# Mine\n" + written, b"", b"\xff\xfe"):
        path.write_bytes(edited)
        refusal = connect(format)
        assert (refusal.exit_code, path.read_bytes()) == (2, edited)
        assert f"{path} was edited" in refusal.stderr


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["pulumi"], "is not one of"),
        (["terraform", "--max-rules", "20"], "Leave out --max-rules 20"),
        (["cloudformation", "--max-rules", "0"], "not in the range"),
        (["cloudformation", "--partner-bus", "shop"], "not the name of a partner bus"),
        (["cloudformation", "--partner-bus", "aws.partner/a/b\nResources:"], "not the name of a partner bus"),
    ],
)
def test_bad_input_writes_nothing(connect, arguments, says):
    result = connect(*arguments)
    assert (result.exit_code, Path("a").exists()) == (2, False)
    assert says in result.stderr


def test_a_folder_that_cannot_be_made_is_named(connect):
    Path("a").touch()
    result = connect("terraform")
    assert result.exit_code == 2
    assert "Cannot write a/b/main.tf" in result.stderr


def test_the_file_says_how_to_write_it_again(connect):
    connect("cloudformation", "--triage-concurrency", "10", "--max-rules", "12")
    text = Path("a/b/redrive.yaml").read_text()
    assert (
        "`redrive connect --format cloudformation --max-rules 12 --triage-concurrency 10 --out DIR`" in text
    )
    assert "Rule12Lost:" in text
    assert "MaximumConcurrency: 10" in text


def test_it_needs_neither_the_cdk_nor_node(tmp_path):
    code = "import sys; sys.modules.update(aws_cdk=None, jsii=None); from redrive.cli import main; main()"
    command = [sys.executable, "-c", code, "connect", "--format", "typescript", "--out", tmp_path]
    subprocess.run(command, env={"PATH": ""}, check=True, capture_output=True)
    assert (tmp_path / "redrive.ts").exists()
