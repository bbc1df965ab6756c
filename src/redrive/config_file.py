"""Reads and rewrites redrive.toml, for the CLI, the CDK app and the emulator alike."""

import difflib
import shutil
import tempfile
from pathlib import Path

from redrive.core.config import load
from redrive.core.config.schema import Config
from redrive.core.errors import InputError

DEFAULT_PATH = Path("redrive.toml")


def read(path: str | Path, remedy: str = "Check the path.") -> bytes:
    """The file's bytes or, of one that is too long, just enough for `load.parse` to refuse it."""
    try:
        with Path(path).open("rb") as file:
            return file.read(load.MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. {remedy}") from None


def settings(path: Path | None) -> Config:
    if path is None and not DEFAULT_PATH.exists():
        return Config()
    path = path or DEFAULT_PATH
    return parse(read(path), str(path))


def parse(data: bytes, name: str) -> Config:
    config = load.parse(data, name)
    if config.regions or config.region_lists:
        from redrive.aws.operator.residency import check_names  # Late, since it imports boto3.

        check_names(config, name)
    return config


def rewrite(path: Path, text: str) -> None:
    """The file is changed whole or not at all, and keeps its mode. A link to it stays a link."""
    real = path.resolve()
    try:
        real.open("r+b").close()  # Replacing it would get round its being read-only.
        with tempfile.TemporaryDirectory(dir=real.parent, prefix=".redrive-") as folder:
            whole = Path(folder, real.name)
            whole.write_bytes(text.encode())
            shutil.copymode(real, whole)
            whole.replace(real)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. It is as it was.") from None


def diff(before: str, after: str) -> list[str]:
    return list(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm=""))[2:]
