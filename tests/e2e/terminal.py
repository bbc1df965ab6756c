"""The `redrive` executable, in a shell whose every AWS setting the test has chosen."""

import json
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pytest

from redrive.local import isolation
from redrive.local.emulator import Emulator

BIN = Path(sys.executable).parent


@dataclass(frozen=True)
class Terminal:
    folder: Path
    environment: Mapping[str, str]

    @classmethod
    def at(cls, endpoint: str, folder: Path) -> Self:
        basics = {"PATH": f"{BIN}:/usr/bin:/bin", "HOME": str(folder), "PYTHONUTF8": "1"}
        return cls(folder, basics | isolation.aws_variables(endpoint))

    @classmethod
    def with_wheel(cls, installed: Path, emulator: Emulator, folder: Path) -> Self:
        """As after `pip install` and `npm install --global aws-cdk`, far from any checkout."""
        (commands := folder / "bin").mkdir()
        (commands / "cdk").symlink_to(emulator.tools.cdk)
        path = f"{installed / 'bin'}:{commands}:{emulator.environment['PATH']}"
        variables = {"PATH": path, "PYTHONPATH": str(installed), "HOME": str(folder), "COLUMNS": "200"}
        return cls(folder, emulator.environment | variables)

    def having(self, **variables: str) -> Self:
        return replace(self, environment={**self.environment, **variables})

    def start(self, line: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            ["bash", "--norc", "-o", "pipefail", "-c", line],
            env=self.environment,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, line: str, status: int = 0, timeout: float = 120) -> subprocess.CompletedProcess[str]:
        with self.start(line) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            finally:
                process.kill()
        assert process.returncode == status, f"{line}\n{stdout}{stderr}"
        return subprocess.CompletedProcess(line, status, stdout, stderr)

    def records(self, line: str, status: int = 0) -> list[dict[str, Any]]:
        return [json.loads(each) for each in self.run(f"{line} --json", status).stdout.splitlines()]

    def record(self, line: str, status: int = 0) -> dict[str, Any]:
        (record,) = self.records(line, status)
        return record

    def refusal(self, line: str) -> str:
        """The one line with which a command fails."""
        result = self.run(line, status=1)
        assert result.stdout == ""
        (said,) = result.stderr.splitlines()
        return said

    @contextmanager
    def serving(self, command: str) -> Iterator[dict[str, Any]]:
        with self.start(f"exec {command} --json") as process:
            try:
                yield json.loads(process.stdout.readline() or pytest.fail(process.stderr.read()))
            finally:
                process.terminate()
            assert process.wait(30) == 0
            assert "token" not in process.stderr.read()
