"""The functions' code, zipped from what is installed, so that synthesis needs no Docker or network.

It is zipped here and not by the CDK CLI, which would take each file's mode from the disk, and would
leave the modes out of the hash by which it reuses an upload.
"""

import json
import stat
import subprocess
import sys
from collections.abc import Iterator
from datetime import UTC, date, datetime
from functools import cache
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from botocore.loaders import Loader

from redrive.aws.delivery.targets import TARGET_CLASSES

CONFIG_FILE = "redrive.toml"
# Lambda's versions of Python, each with the day on which AWS means to deprecate it.
RUNTIMES = {
    (3, 11): date(2027, 6, 30),
    (3, 12): date(2028, 10, 31),
    (3, 13): date(2029, 6, 30),
    (3, 14): date(2029, 6, 30),
}
# The services whose models are bundled, by boto3's names: those of the targets, and these.
SERVICES = frozenset(
    {
        "cloudwatch",
        "dynamodb",
        "events",
        "iam",
        "lambda",
        "s3",
        "scheduler",
        "secretsmanager",
        "sns",
        "ssm",
        "sts",
    }
    | {target.service for target in TARGET_CLASSES.values()}
)

_PACKAGE = Path(__file__).parents[2]
_OWN = ("__init__.py", "core", "aws", "flows", "presentation")
# All pure Python, so the copy installed here runs on any architecture. The runtime has a boto3 too,
# but Lambda upgrades that one unasked.
_LIBRARIES = (
    "aws_lambda_powertools",
    "boto3",
    "botocore",
    "dateutil",
    "jmespath",
    "s3transfer",
    "six",
    "typing_extensions",
    "urllib3",
)
_UNIX = 3  # As a zip's entry names the system whose modes it holds.


def python() -> tuple[int, int]:
    """The functions' version of Python: this one, since it can compile for no other.

    Lambda cannot keep the bytecode that it compiles, so a bundle without any is slow at every cold start.
    """
    return sys.version_info[:2] if has_bytecode() else max(RUNTIMES)


def has_bytecode() -> bool:
    """Lambda soon refuses to deploy to a deprecated runtime, which is worse than a slow start."""
    deprecated = RUNTIMES.get(sys.version_info[:2], date.min)
    return sys.implementation.name == "cpython" and datetime.now(UTC).date() < deprecated


def build(config: bytes) -> bytes:
    """The zip. The same sources, Python and config always give the same bytes."""
    zipped = BytesIO(_code(has_bytecode()))
    with ZipFile(zipped, "a") as archive:
        _add(archive, PurePosixPath(CONFIG_FILE), config)
    return zipped.getvalue()


@cache
def _code(with_bytecode: bool) -> bytes:
    """All but the config, which an app with several deployments need build only once."""
    modules = list(_modules())
    compiled = _bytecode(modules) if with_bytecode else []
    zipped = BytesIO()
    with ZipFile(zipped, "w") as archive:
        for name, content in sorted([*modules, *compiled, *_botocore_data()]):
            _add(archive, name, content)
    return zipped.getvalue()


def _add(archive: ZipFile, name: PurePosixPath, content: bytes) -> None:
    entry = ZipInfo(str(name))
    # Lambda runs the code as a user who does not own it.
    entry.create_system, entry.external_attr = _UNIX, (stat.S_IFREG | 0o644) << 16
    archive.writestr(entry, content, ZIP_DEFLATED, compresslevel=1)


def _bytecode(modules: list[tuple[PurePosixPath, bytes]]) -> list[tuple[PurePosixPath, bytes]]:
    """Compiled by a new process, since the bytes depend on which strings the compiling one has interned."""
    with TemporaryDirectory() as folder:
        for name, source in modules:
            (file := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(source)
        # A zip's times are too coarse to check bytecode by.
        options = ["-q", "-d", "/var/task", "--invalidation-mode", "unchecked-hash"]
        subprocess.run([sys.executable, "-I", "-S", "-m", "compileall", *options, folder], check=True)
        compiled = Path(folder).rglob("*.pyc")
        return [(PurePosixPath(*file.relative_to(folder).parts), file.read_bytes()) for file in compiled]


def _modules() -> Iterator[tuple[PurePosixPath, bytes]]:
    """Python modules alone: whatever else lies in a checkout, such as a .env, stays there."""
    for name, source in _parts():
        for file in source.rglob("*.py") if source.is_dir() else [source]:
            inside = file.relative_to(source).parts
            if not any(part.startswith(".") for part in inside):
                yield PurePosixPath(name, *inside), file.read_bytes()


def _parts() -> Iterator[tuple[str, Path]]:
    in_wheel, in_checkout = _PACKAGE / "lambdas", _PACKAGE.parents[1] / "lambdas"
    yield "lambdas", in_wheel if in_wheel.is_dir() else in_checkout
    for name in _OWN:
        yield f"redrive/{name}", _PACKAGE / name
    for library in map(_installed, _LIBRARIES):
        yield library.name, library


def _botocore_data() -> Iterator[tuple[PurePosixPath, bytes]]:
    """Its certificates, its endpoints and the models of SERVICES, which are a few of some 400."""
    folder = _installed("botocore")
    yield PurePosixPath("botocore/data/endpoints.json"), _endpoints()
    patterns = ("cacert.pem", "data/*.json*", *(f"data/{service}/*/*.json*" for service in SERVICES))
    for pattern in patterns:
        for file in folder.glob(pattern):
            if not file.name.startswith(("examples-", "endpoints.")):
                yield PurePosixPath("botocore", *file.relative_to(folder).parts), file.read_bytes()


def _endpoints() -> bytes:
    """Those of SERVICES alone. Parsing every service's would be a tenth of a cold start."""
    # Not a session's loader, which would read the user's profile and any models of their own.
    loader = Loader([Loader.BUILTIN_DATA_PATH], include_default_search_paths=False)
    used = {loader.load_service_model(each, "service-2")["metadata"]["endpointPrefix"] for each in SERVICES}
    endpoints = loader.load_data("endpoints")
    for partition in endpoints["partitions"]:
        partition["services"] = {name: each for name, each in partition["services"].items() if name in used}
    return json.dumps(endpoints, separators=(",", ":")).encode()


def _installed(library: str) -> Path:
    """A package's folder, or a lone module's file."""
    spec = find_spec(library)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"The functions need {library}. Install redrive with its dependencies.")
    origin = Path(spec.origin)
    return origin.parent if spec.submodule_search_locations else origin
