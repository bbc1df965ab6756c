"""Keeps everything local away from AWS, whatever the user has set.

SDKs learn new settings all the time, so nothing here lists what to leave out. A child's environment,
a client in this process and the user's shell each start from nothing and are given what they need.
"""

import os
import shlex
import site
import sys
from pathlib import Path
from typing import Any

import botocore.session
from botocore.config import Config
from botocore.configprovider import BOTOCORE_DEFAUT_SESSION_VARIABLES

from redrive.deploy.tools import Tools
from redrive.loopback import HOST

ACCOUNT = "000000000000"
REGION = "us-east-1"

_KEY = "testing"
_INHERITED = ("LANG", "LC_ALL", "LC_CTYPE", "TZ", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME")


def aws_variables(endpoint: str) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_ACCESS_KEY_ID": _KEY,
        "AWS_SECRET_ACCESS_KEY": _KEY,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


def child_environment(endpoint: str, folder: Path, tools: Tools) -> dict[str, str]:
    """The whole environment of the emulator, its Lambda workers, the CDK and the CLI."""
    path = [str(Path(sys.executable).parent), str(tools.node.parent), os.defpath]
    python_path = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        **aws_variables(endpoint),
        "HOME": str(folder),
        "TMPDIR": str(folder),
        "PATH": os.pathsep.join(path),
        "PYTHONPATH": os.pathsep.join(str(Path(each).resolve()) for each in python_path),
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONUTF8": "1",
        "AWS_ENDPOINT_URL_S3": endpoint,
        "CDK_DEFAULT_ACCOUNT": ACCOUNT,
        "CDK_DEFAULT_REGION": REGION,
        "CDK_DISABLE_CLI_TELEMETRY": "true",
        "CDK_DISABLE_VERSION_CHECK": "true",
        "CDK_S3_FORCE_PATH_STYLE": "1",
        "JSII_NODE": str(tools.node),
        "JSII_RUNTIME_PACKAGE_CACHE_ROOT": jsii_cache(),
        "JSII_SILENCE_WARNING_DEPRECATED_NODE_VERSION": "1",
        "JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION": "20",
        "JSII_SILENCE_WARNING_UNTESTED_NODE_VERSION": "1",
    }


def jsii_cache() -> str:
    """Where jsii would keep aws-cdk-lib for this user. Unpacking it afresh takes seconds."""
    usual = (
        "Library/Caches/com.amazonaws.jsii" if sys.platform == "darwin" else ".cache/aws/jsii/package-cache"
    )
    return os.environ.get("JSII_RUNTIME_PACKAGE_CACHE_ROOT") or str(Path.home() / usual)


def client(service: str, endpoint: str, region: str = REGION, account: str = ACCOUNT) -> Any:
    """A client for the emulator that reads no AWS variable, file or proxy setting."""
    settings = {
        name: (None, None, os.devnull if name in ("config_file", "credentials_file") else default, convert)
        for name, (_, _, default, convert) in BOTOCORE_DEFAUT_SESSION_VARIABLES.items()
    }
    return botocore.session.Session(settings).create_client(
        service,
        region_name=region,
        endpoint_url=endpoint,
        aws_access_key_id=_KEY if account == ACCOUNT else account,  # How ministack is told the account.
        aws_secret_access_key=_KEY,
        config=Config(proxies={}, s3={"addressing_style": "path"}, retries={"max_attempts": 2}),
    )


def shell_lines(endpoint: str, deployment: str) -> list[str]:
    """What to paste into sh, bash or zsh so that every AWS tool there talks to the emulator only."""
    return [
        "unset AWS_PROFILE AWS_SESSION_TOKEN $(env | grep -o '^AWS_[A-Z0-9_]*')",
        *(f"export {name}={shlex.quote(value)}" for name, value in aws_variables(endpoint).items()),
        f'export no_proxy="{HOST},${{no_proxy:-${{NO_PROXY:-}}}}"',
        f"export REDRIVE_DEPLOYMENT={deployment}",
    ]
