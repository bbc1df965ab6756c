import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from redrive.cdk.deployment import bundle

# What Lambda's Python runtime brings.
RUNTIME = ("boto3", "botocore", "s3transfer", "dateutil", "urllib3", "six")


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    bundle.stage(folder, b"")
    return folder


def test_the_bundle_holds_no_cdk_or_command_line_code(staged):
    def children(folder):
        return {path.stem for path in folder.iterdir()} - {"__pycache__"}

    assert children(staged) == {
        "lambdas",
        "redrive",
        "aws_lambda_powertools",
        "jmespath",
        "typing_extensions",
    }
    assert children(staged / "redrive") == {"__init__", "core", "aws", "flows", "presentation"}


def test_the_handlers_import_from_the_bundle_and_the_runtime_alone(staged, tmp_path):
    for name in RUNTIME:
        origin = Path(find_spec(name).origin)
        source = origin.parent if origin.name == "__init__.py" else origin
        (tmp_path / source.name).symlink_to(source)
    environment = {
        "PYTHONPATH": f"{staged}{os.pathsep}{tmp_path}",
        "REDRIVE_DEPLOYMENT": "default",
        "REDRIVE_BUCKET": "payloads",
        "REDRIVE_TOPIC_ARN": "arn:aws:sns:us-east-1:111111111111:alerts",
        "LAMBDA_TASK_ROOT": str(staged),
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    script = "from lambdas import dispatch, sweep, triage; dispatch.handler, sweep.handler, triage.handler"

    # -S hides the installed packages.
    result = subprocess.run(
        [sys.executable, "-S", "-B", "-c", script],
        cwd=staged,
        env=environment,
        capture_output=True,
        text=True,
    )

    assert result.returncode == 0, result.stderr


def test_stray_files_stay_behind_and_bytecode_is_the_same_wherever_it_is_built(tmp_path, monkeypatch):
    source = tmp_path / "lambdas"
    (source / ".venv").mkdir(parents=True)
    for name in ("triage.py", ".env", "notes.txt", ".venv/site.py"):
        (source / name).write_text("SECRET = 1\n")
    monkeypatch.setattr(bundle, "_parts", lambda: [("lambdas", source)])
    monkeypatch.setattr(bundle, "PYTHON", sys.version_info[:2])

    for name in ("one", "two"):
        bundle.stage(tmp_path / name, b"")

    files, bytecode = (
        contents(tmp_path / "one"),
        f"lambdas/__pycache__/triage.{sys.implementation.cache_tag}.pyc",
    )
    assert set(files) == {"redrive.toml", "lambdas/triage.py", bytecode}
    assert files[bytecode][4] == 0b01, "hash-based, and not checked against the source"
    assert contents(tmp_path / "two") == files


def test_another_version_of_python_adds_no_bytecode(tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "PYTHON", (3, 0))

    bundle.stage(tmp_path, b"")

    assert {Path(name).suffix for name in contents(tmp_path)} == {".py", ".toml"}
