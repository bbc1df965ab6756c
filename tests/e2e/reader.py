"""Types the manual's commands into a shell, as its reader would."""

import json
import re
import shlex
import sys
from dataclasses import dataclass, field
from pathlib import Path

from redrive.local.isolation import ACCOUNT, REGION
from tests.docs.generate import commands
from tests.docs.pages import DOCS, ROOT, blocks
from tests.e2e.terminal import Terminal

_SERVERS = ("redrive ui", "redrive local", "redrive demo --ui")
_IN_MANY_LINES = {"region", "profile", "deployment", "dry_run"}


def lines_of(page: Path) -> list[str]:
    lines = (line for code in blocks(page, "sh") for line in code.replace("\\\n", "").splitlines())
    return [re.sub(r"\s+# .*", "", line) for line in lines]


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
    wheel: Path
    # What stands for the manual's own ids and names.
    real: dict[str, str] = field(default_factory=dict)

    def typed(self, line: str) -> str:
        real = {"eu-west-1,us-east-1": REGION, "eu-west-1": REGION, "111122223333": ACCOUNT} | self.real
        for example, value in real.items():
            line = line.replace(example, value)
        return line

    def run(self, line: str, status: int = 0) -> str:
        """Returns its standard output. It answers yes to every question."""
        if line.startswith("npm install --global"):
            return self.terminal.run("cdk --version").stdout  # `make install` has fetched the same package.
        if line.startswith("pip install"):
            return self._resolve(line)
        if line.startswith("make "):  # It would run these tests again.
            return self.terminal.run(f"{line} --dry-run --directory {shlex.quote(str(ROOT))}").stdout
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

    def _resolve(self, line: str) -> str:
        """With no network, pip can only find that the wheel has the extra, and that its needs are met."""
        offline = (
            line.replace("path/to/redrive", str(self.wheel))
            + " --dry-run --no-index --force-reinstall --no-deps"
        )
        result = self.terminal.run(f"{shlex.quote(sys.executable)} -m {offline}")
        assert "does not provide the extra" not in result.stderr
        return result.stdout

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
