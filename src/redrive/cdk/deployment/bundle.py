"""The functions' code, staged from what is installed, so that synthesis needs no Docker or network."""

import compileall
import py_compile
import shutil
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

PYTHON = (3, 13)
CONFIG_FILE = "redrive.toml"

_PACKAGE = Path(__file__).parents[2]
_OWN = ("__init__.py", "core", "aws", "flows", "presentation")
# All pure Python, so the copy installed here runs on any architecture. The runtime brings boto3.
_LIBRARIES = (
    "aws_lambda_powertools",
    "jmespath",
    "typing_extensions",
)


def stage(folder: Path, config: bytes) -> None:
    """Fill an empty folder. The same sources and config always give the same bytes."""
    for name, source in _parts():
        _copy_modules(source, folder / name)
    (folder / CONFIG_FILE).write_bytes(config)
    if sys.version_info[:2] == PYTHON:
        # Lambda cannot cache bytecode, and the asset's zip drops the times that a checked .pyc needs.
        compileall.compile_dir(
            folder,
            ddir="/var/task",
            quiet=1,
            optimize=0,
            invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH,
        )


def _parts() -> Iterator[tuple[str, Path]]:
    in_wheel, in_checkout = _PACKAGE / "lambdas", _PACKAGE.parents[1] / "lambdas"
    yield "lambdas", in_wheel if in_wheel.is_dir() else in_checkout
    for name in _OWN:
        yield f"redrive/{name}", _PACKAGE / name
    for library in _LIBRARIES:
        spec = find_spec(library)
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError(f"The functions need {library}. Install redrive with its dependencies.")
        origin = Path(spec.origin)
        source = origin.parent if spec.submodule_search_locations else origin
        yield source.name, source


def _copy_modules(source: Path, destination: Path) -> None:
    """Copy Python modules alone: whatever else lies in a checkout, such as a .env, stays there."""
    for file in source.rglob("*.py") if source.is_dir() else [source]:
        relative = file.relative_to(source)
        if not any(part.startswith(".") for part in relative.parts):
            (destination / relative).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, destination / relative)
