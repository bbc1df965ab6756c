"""A temporary folder and a group of processes that end together."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from redrive.core.errors import RedriveError
from redrive.local import janitor


@dataclass(frozen=True)
class Child:
    """A process whose output goes to files, so that it never blocks on a pipe that nobody reads."""

    process: subprocess.Popen[bytes]
    stdout: Path
    stderr: Path

    def finish(self, doing: str, timeout: float = 300) -> str:
        """Wait for success, and return the standard output."""
        try:
            status = self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise self.failure(f"{doing} took more than {timeout:.0f} s") from None
        if status != 0:
            raise self.failure(f"{doing} failed")
        return self.stdout.read_text("utf-8")

    def failure(self, what: str) -> RedriveError:
        output = b"".join(path.read_bytes() for path in (self.stdout, self.stderr)).decode(errors="replace")
        lines = [line for line in output.splitlines() if line.strip()] or ["it printed nothing"]
        # The files go with the sandbox, so the error carries their end.
        error = RedriveError(f"{what}: {lines[-1].strip()}")
        if len(lines) > 1:
            error.add_note("\n".join(lines[-30:]))
        return error


@dataclass(frozen=True)
class Sandbox:
    """A temporary folder and a process group, both removed when their owner ends."""

    folder: Path
    group: int
    children: list[Child] = field(default_factory=list)

    def start(self, command: Sequence[str | Path], environment: Mapping[str, str]) -> Child:
        logs = Path(tempfile.mkdtemp(prefix="output-", dir=self.folder))
        stdout, stderr = logs / "stdout", logs / "stderr"
        with stdout.open("wb") as out, stderr.open("wb") as err:
            process = subprocess.Popen(
                command,
                env=environment,
                # Away from the user's directory, where a cdk.json could name a profile or a plug-in.
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                process_group=self.group,
            )
        self.children.append(child := Child(process, stdout, stderr))
        return child


@contextmanager
def sandbox() -> Iterator[Sandbox]:
    # In a group of its own, the janitor is spared by Ctrl-C and by a signal to this process's group.
    command = [sys.executable, "-I", janitor.__file__]
    children: list[Child] = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0) as process:
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            if not (line := process.stdout.readline()):
                raise RedriveError("Could not make a temporary folder. Point TMPDIR at a writable one.")
            made = json.loads(line)
            yield Sandbox(Path(made["folder"]), made["group"], children)
        finally:
            # Popen's own exit gives up waiting after a KeyboardInterrupt.
            process.stdin.close()
            process.wait()
            for child in children:
                child.process.kill()
                child.process.wait()
