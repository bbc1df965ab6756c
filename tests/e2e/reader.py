"""Types the manual's commands into a shell, as its reader would."""

import json
import os
import re
import shlex
import venv
from dataclasses import dataclass, field
from subprocess import CompletedProcess

from redrive.local.isolation import ACCOUNT, REGION
from tests.docs.generate import commands
from tests.docs.pages import DOCS, ROOT
from tests.e2e.terminal import Terminal

_SERVERS = ("redrive ui", "redrive local", "redrive demo --ui")
_IN_MANY_LINES = {"region", "profile", "deployment", "dry_run"}


def documented_keys() -> dict[str, set[str]]:
    """From the table of JSON keys, by command."""
    rows = re.findall(r"^\| (`.*?) \|.*?\|(.*)\|$", (DOCS / "reference/json.md").read_text(), re.MULTILINE)
    return {
        command: set(re.findall(r"`(\w+)`", keys))
        for names, keys in rows
        for command in re.findall(r"`(.+?)`", names)
    }


@dataclass
class Reader:
    terminal: Terminal
    # What stands for the manual's own ids and names.
    real: dict[str, str] = field(default_factory=dict)

    def typed(self, line: str) -> str:
        real = {"eu-west-1,us-east-1": REGION, "eu-west-1": REGION, "111122223333": ACCOUNT} | self.real
        for example, value in real.items():
            line = line.replace(example, value)
        return line

    def run(self, line: str, status: int = 0) -> str:
        """Returns its standard output. It answers yes to every question."""
        if line.startswith("npm "):
            return self._npm(line)
        if line.startswith("pip "):
            return self._pip(line)
        if line.startswith("make "):
            return self._make(line)
        if line.startswith(_SERVERS):
            return self._serve(line)
        if line.startswith("aws "):  # For SQS, version 1 of the AWS CLI ignores the variable.
            line = line.replace("aws", 'aws --endpoint-url "$AWS_ENDPOINT_URL"', 1)
        return self.terminal.run(f"({self.typed(line)}) < <(yes)", status).stdout

    def check_json(self, line: str) -> None:
        """Runs it with --json, and holds what it prints to the documented keys."""
        command = max((path for path in commands() if f"{line} ".startswith(f"redrive {path} ")), key=len)
        printed = self.run(line if line.startswith(_SERVERS) else f"{line} --json")
        keys = {key for each in printed.splitlines() for key in json.loads(each)}
        if command in documented_keys():
            assert keys - _IN_MANY_LINES == documented_keys()[command], command

    def _pip(self, line: str) -> str:
        """Into an empty environment, which is all that the reader's later commands have."""
        # On a registry, that name would be a stranger's package.
        assert re.fullmatch(r'pip install (--\w+ )?"path/to/redrive(\[[\w,]+\])?"', line), line
        folder = self.terminal.folder
        venv.create(folder / "venv", with_pip=True, symlinks=True)
        path = f"{folder / 'venv/bin'}:{self.terminal.environment['PATH']}"
        self.terminal = self.terminal.having(PATH=path, PYTHONPATH="")
        # With the tested versions, no other project's release can fail the test.
        pins = re.findall(r"^[\w-]+==\S+", (ROOT / "requirements.txt").read_text(), re.MULTILINE)
        (folder / "pins.txt").write_text("\n".join(pins))
        line = line.replace("path/to/redrive", str(ROOT))
        result = self._install(f"venv/bin/{line} --constraint pins.txt --no-compile")
        assert "does not provide the extra" not in result.stderr
        return result.stdout

    def _npm(self, line: str) -> str:
        """What it installs takes the place of the tests' own CDK CLI."""
        (self.terminal.folder / "bin/cdk").unlink()
        return self._install(f"{line} --prefix . --no-audit --no-fund --no-update-notifier").stdout

    def _install(self, line: str) -> CompletedProcess[str]:
        """With this machine's settings, which say how to reach the registries."""
        return Terminal(self.terminal.folder, os.environ).having(PYTHONPATH="").run(line, timeout=900)

    def _make(self, line: str) -> str:
        """In this checkout. Only `demo` is run: `test` is these tests, and `bench` takes too long."""
        option = "--assume-old=install" if line == "make demo" else "--dry-run"
        return self.terminal.run(f"{line} {option} --directory {shlex.quote(str(ROOT))}", timeout=300).stdout

    def _serve(self, line: str) -> str:
        printed = []
        with self.terminal.start(f"exec {self.typed(line)} --json") as process:
            try:
                while not printed or not {"url", "endpoint"} & json.loads(printed[-1]).keys():
                    printed.append(process.stdout.readline())
                    assert printed[-1], process.stderr.read()
            finally:
                process.terminate()
            assert process.wait(30) == 0
        return "".join(printed)
