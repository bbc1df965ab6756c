"""What a wheel holds, and what it says when an optional part is missing."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

from redrive import extras

ROOT = Path(__file__).parents[1]
PLACES = {"src/redrive": "redrive", "lambdas": "redrive/lambdas", "infra": "redrive/infra"}
SHIPPED = {".py", ".typed", ".html", ".css", ".js", ".svg", ".jinja"}


def test_a_wheel_built_from_the_sdist_holds_the_package_and_nothing_else(tmp_path):
    checkout = tmp_path / "checkout"
    for folder in PLACES:
        shutil.copytree(ROOT / folder, checkout / folder)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, checkout)
    for stray in ("messages.json", "lambdas/.env.prod", "src/redrive/extras.py~"):
        (checkout / stray).touch()

    with tarfile.open(next(SdistBuilder(str(checkout)).build(directory=str(tmp_path)))) as sdist:
        assert not [name for name in sdist.getnames() if name.endswith(("messages.json", ".prod", "~"))]
        sdist.extractall(tmp_path / "sdist", filter="data")
    (source,) = (tmp_path / "sdist").iterdir()
    built = next(WheelBuilder(str(source)).build(directory=str(tmp_path), versions=["standard"]))

    with zipfile.ZipFile(built) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
        about = wheel.read(next(name for name in wheel.namelist() if name.endswith("/METADATA"))).decode()
    assert held == {
        f"{place}/{file.relative_to(checkout / folder).as_posix()}"
        for folder, place in PLACES.items()
        for file in (checkout / folder).rglob("*")
        if file.suffix in SHIPPED
    }
    # An extra that named redrive itself could be resolved from an index, where the name is not ours.
    assert "Requires-Dist: redrive" not in about


@pytest.mark.parametrize(
    ("source", "requirement"),
    [
        ({}, "'path/to/redrive[ui]'"),
        ({"url": "file:///gone/redrive.whl"}, "'path/to/redrive[ui]'"),
        ({"url": ROOT.as_uri()}, f"'{ROOT}[ui]'"),
        ({"url": ROOT.as_uri(), "dir_info": {"editable": True}}, f"--editable '{ROOT}[ui]'"),
        (
            {"url": "https://example.com/r", "vcs_info": {"vcs": "git", "commit_id": "c0ffee"}},
            "'redrive[ui] @ git+https://example.com/r@c0ffee'",
        ),
    ],
    ids=["unknown", "wheel since deleted", "folder", "editable", "git"],
)
def test_an_install_command_names_where_this_copy_came_from(monkeypatch, source, requirement):
    installed = SimpleNamespace(read_text=lambda name: json.dumps(source))
    monkeypatch.setattr(metadata, "distribution", lambda name: installed)
    assert extras.missing("It", "ui") == f"It is not installed. Install it with: pip install {requirement}"


@pytest.mark.parametrize(
    ("before", "says"),
    [("import importlib.util as u; u.find_spec = lambda name: None", "[cdk]'"), ("", extras.NO_NODE)],
    ids=["CDK", "Node"],
)
def test_importing_the_construct_says_what_to_install(tmp_path, before, says):
    result = subprocess.run(
        [sys.executable, "-c", f"{before}\nfrom redrive.cdk import Triage"],
        env=os.environ | {"PATH": str(tmp_path), "JSII_NODE": ""},
        capture_output=True,
        text=True,
    )
    assert result.stderr.rstrip().endswith(says)
