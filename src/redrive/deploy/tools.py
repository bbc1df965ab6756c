"""Finds Node and the CDK CLI, or says how to install them."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from redrive import extras
from redrive.core.errors import RedriveError

# Older releases cannot read what aws-cdk-lib synthesizes, and the oldest ignore AWS_ENDPOINT_URL.
OLDEST_CDK_CLI = (2, 1149, 0)

_PACKAGE = Path(__file__).resolve().parents[1]

# The folder that holds infra/ and lambdas/: the package in a wheel, the root in a checkout.
PROJECT = _PACKAGE if (_PACKAGE / "infra").is_dir() else _PACKAGE.parents[1]


@dataclass(frozen=True)
class Tools:
    """The real paths of Node and the CDK CLI. A version manager's shim would need the user's HOME."""

    node: Path
    cdk: Path


def find() -> Tools:
    if not (node := _ask("node", "--print", "process.execPath")):
        raise RedriveError(extras.NO_NODE)
    return Tools(Path(node), _cdk())


def _cdk() -> Path:
    problem = "is not installed"
    for package in _cdk_packages():
        if version := _version(package):
            if version >= OLDEST_CDK_CLI:
                return package / "bin" / "cdk"
            problem = f"in {package} is older than {'.'.join(map(str, OLDEST_CDK_CLI))}"
    raise RedriveError(f"The CDK CLI {problem}. Install it with: npm install --global aws-cdk@latest")


def _cdk_packages() -> Iterator[Path]:
    yield PROJECT / "node_modules" / "aws-cdk"
    yield Path.cwd() / "node_modules" / "aws-cdk"
    if command := shutil.which("cdk"):
        yield Path(command).resolve().parent.parent
    if root := _ask("npm", "root", "--global", "--no-update-notifier"):
        yield Path(root) / "aws-cdk"


def _version(package: Path) -> tuple[int, ...]:
    try:
        manifest = json.loads((package / "package.json").read_bytes())
    except (OSError, ValueError):
        return ()
    if manifest.get("name") != "aws-cdk":
        return ()
    return tuple(map(int, re.findall(r"\d+", manifest["version"])))


def _ask(program: str, *arguments: str) -> str:
    command = [shutil.which(program) or program, *arguments]  # On Windows, npm is npm.cmd.
    try:
        return subprocess.check_output(
            command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, text=True, timeout=60
        ).strip()
    except (OSError, subprocess.SubprocessError):
        return ""
