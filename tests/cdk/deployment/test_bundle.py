import ast
import io
import json
import os
import re
import stat
import subprocess
import sys
import zipfile
from datetime import date
from importlib.util import find_spec
from pathlib import Path

import botocore.session
import pytest
from botocore.regions import EndpointResolver

from redrive.cdk.deployment import bundle

ROOT = Path(__file__).parents[3]
HERE = sys.version_info[:2]


def opened(zipped):
    return zipfile.ZipFile(io.BytesIO(zipped))


def sources(*folders):
    return [file for folder in folders for file in sorted((ROOT / folder).rglob("*.py"))]


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    """The bundle, unpacked as Lambda would."""
    folder = tmp_path_factory.mktemp("task")
    opened(bundle.build(b"")).extractall(folder)
    return folder


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    """A checkout of one module, among files that must stay behind."""
    (tmp_path / ".venv").mkdir()
    for name in ("triage.py", ".env", "notes.txt", ".venv/site.py"):
        (tmp_path / name).write_text("SECRET = 1\n")
    monkeypatch.setattr(bundle, "_parts", lambda: [("lambdas", tmp_path)])
    monkeypatch.setattr(bundle, "_botocore_data", list)
    monkeypatch.setattr(bundle, "_code", bundle._code.__wrapped__)


def test_the_bundle_holds_no_cdk_or_command_line_code_and_no_other_services_model(task):
    def children(folder):
        return {path.stem for path in folder.iterdir()} - {"__pycache__"}

    assert children(task / "redrive") == {"__init__", "core", "aws", "flows", "presentation"}
    assert {path.name for path in (task / "botocore/data").iterdir() if path.is_dir()} == bundle.SERVICES


def test_each_service_has_the_endpoints_that_botocore_would_give_it(task):
    session = botocore.session.Session()
    whole = EndpointResolver(session.get_data("endpoints"))
    bundled = EndpointResolver(json.loads((task / "botocore/data/endpoints.json").read_bytes()))

    for service in bundle.SERVICES:
        prefix = session.get_service_model(service).endpoint_prefix
        for region in ("us-east-1", "eu-west-1", "cn-north-1", "us-gov-west-1"):
            assert bundled.construct_endpoint(prefix, region) == whole.construct_endpoint(prefix, region)


def test_every_service_that_the_code_names_has_its_model():
    text = "".join(file.read_text() for file in sources("src/redrive/aws", "lambdas"))

    named = set(re.findall(r'clients(?:\(\))?\(\s*"([\w-]+)"', text))

    assert {"cloudwatch", "dynamodb", "events"} <= named <= bundle.SERVICES


def test_the_handlers_and_every_client_work_from_the_bundle_alone(task):
    environment = {
        "REDRIVE_DEPLOYMENT": "default",
        "REDRIVE_BUCKET": "payloads",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    script = f"""
import ssl, sys
compiled = []
sys.addaudithook(lambda event, args: event == "compile" and compiled.append(str(args[1])))
from lambdas import dispatch, runtime, sweep, triage
from botocore.httpsession import get_cert_path
runtime.services()
for service in {sorted(bundle.SERVICES)}:
    runtime.clients()(service)
ssl.create_default_context(cafile=get_cert_path(True))
print(sum(name.startswith({str(task)!r}) for name in compiled))
"""

    # -S hides the installed packages.
    result = subprocess.run(
        [sys.executable, "-S", "-B", "-c", script], cwd=task, env=environment, capture_output=True, text=True
    )

    assert result.returncode == 0, result.stderr
    assert (int(result.stdout) == 0) == bundle.has_bytecode(), "modules compiled at a cold start"


def test_what_is_uploaded_is_the_same_readable_zip_under_any_umask(tmp_path):
    script = """
import sys, aws_cdk as cdk
from redrive.cdk import Triage
app = cdk.App(outdir=sys.argv[1])
Triage(cdk.Stack(app, "Redrive"), "Triage", config=None)
app.synth()
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], umask=0o077, check=True)

    assets = json.loads((tmp_path / "Redrive.assets.json").read_text())["files"].values()
    (source,) = (each["source"] for each in assets if not each["source"]["path"].endswith(".json"))
    uploaded = (tmp_path / source["path"]).read_bytes()
    # A file is uploaded as it is, and named by a hash of its bytes, which hold the modes.
    assert source["packaging"] == "file"
    assert {entry.external_attr >> 16 for entry in opened(uploaded).infolist()} == {stat.S_IFREG | 0o644}
    is_the_same = uploaded == bundle.build(b"")
    assert is_the_same


def test_stray_files_stay_behind_and_the_runtime_is_the_one_that_the_bytecode_is_for(tiny, monkeypatch):
    monkeypatch.setattr(bundle, "RUNTIMES", {HERE: date.max, (4, 0): date.max})

    archive = opened(bundle.build(b""))

    bytecode = f"lambdas/__pycache__/triage.{sys.implementation.cache_tag}.pyc"
    assert set(archive.namelist()) == {"redrive.toml", "lambdas/triage.py", bytecode}
    assert archive.read(bytecode)[4] == 0b01, "hash-based, and not checked against the source"
    assert bundle.python() == HERE


@pytest.mark.parametrize("own", [{}, {HERE: date(2020, 1, 1)}], ids=["unknown", "deprecated"])
def test_a_python_with_no_current_runtime_gives_the_newest_and_no_bytecode(tiny, monkeypatch, own):
    monkeypatch.setattr(bundle, "RUNTIMES", own | {(4, 0): date.max})

    assert opened(bundle.build(b"")).namelist() == ["lambdas/triage.py", "redrive.toml"]
    assert bundle.python() == (4, 0)


def private_names(tree):
    """Each that is imported, or reached as an attribute or by getattr, with what it is reached through."""
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=owner, attr=name):
                found = [(ast.unparse(owner), name)]
            case ast.Call(ast.Name("getattr" | "setattr" | "hasattr"), [owner, ast.Constant(str(name)), *_]):
                found = [(ast.unparse(owner), name)]
            case ast.ImportFrom(module=str(module), names=names):
                found = [(module, name) for name in (*module.split("."), *(each.name for each in names))]
            case _:
                found = []
        yield from ((owner, name) for owner, name in found if re.match("_[^_]", name))


def private_uses_of_the_sdk(source, sdk_names):
    tree = ast.parse(source)
    for owner, name in private_names(tree):
        if name in sdk_names and owner not in ("self", "cls"):
            yield f"{owner}.{name}"
    # A subclass of the SDK's may neither use nor replace what its base keeps private.
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    from_sdk = {
        each.name for node in imports if (node.module or "").startswith("boto") for each in node.names
    }
    for cls in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)):
        if any(base.startswith("boto") or base in from_sdk for base in map(ast.unparse, cls.bases)):
            methods = {node.name for node in cls.body if isinstance(node, ast.FunctionDef)}
            used = {name for _, name in private_names(cls)}
            yield from (f"{cls.name}.{name}" for name in sorted((methods | used) & sdk_names))


def test_no_private_attribute_of_the_sdk_is_used():
    sdk = [Path(find_spec(name).origin).parent for name in ("boto3", "botocore")]
    text = "".join(file.read_text() for file in sources(*sdk))
    names = set(re.findall(r"(?m)(?:self\.|def |class |^)(_[A-Za-z]\w*)", text))
    # A named tuple's are public in spite of their look.
    names -= {"_replace", "_asdict", "_fields"}
    planted = """
from botocore.auth import SigV4Auth
client._make_api_call, getattr(client, "_endpoint")
class Signer(SigV4Auth):
    def _sign(self): ...
"""

    assert len(list(private_uses_of_the_sdk(planted, names))) == 3
    assert [
        f"{file.name}: {use}"
        for file in sources("src", "lambdas")
        for use in private_uses_of_the_sdk(file.read_bytes(), names)
    ] == []
