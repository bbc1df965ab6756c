"""Runs the operator's command on one payload, which it gets on standard input and nowhere else."""

import os
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import IO, NamedTuple

from redrive.cli.payload_tools.timeouts import Timeouts
from redrive.core.errors import InputError
from redrive.core.util import units

_MOST_OUTPUT = 16 << 20
_KEPT_OF_ERRORS = 4000
_LOOK_EVERY = 0.2
_NOT_FOUND = (126, 127)  # What a shell exits with when it cannot start the command.


class Cutoff(Enum):
    """Why a command was killed."""

    TIMEOUT = auto()
    TOO_MUCH_OUTPUT = auto()
    INTERRUPTED = auto()


class Ran(NamedTuple):
    """How one run of the command went."""

    problem: str  # Empty if it succeeded. It quotes nothing that the command printed.
    output: bytes
    errors: str  # The end of its standard error.


@dataclass
class ShellCommand:
    """A command line, run by the shell once for each payload. Several threads may run it at once."""

    line: str
    timeout: float
    stop: threading.Event = field(default_factory=threading.Event)  # Set it to kill every run.
    _timeouts: Timeouts = field(
        default_factory=lambda: Timeouts("The command", "Check that it reads standard input and then ends")
    )
    _environment: dict[str, str] = field(default_factory=os.environ.copy)
    _has_started: bool = False

    def run(self, payload: str, letter_id: str) -> Ran:
        # Files and not pipes, so that a command need not read its input, and its children cannot block us.
        with (
            tempfile.TemporaryFile() as given,
            tempfile.TemporaryFile() as out,
            tempfile.TemporaryFile() as err,
        ):
            given.write(payload.encode(errors="surrogatepass"))
            given.seek(0)
            environment = self._environment | {"REDRIVE_LETTER": letter_id}
            with subprocess.Popen(
                self.line,
                shell=True,
                stdin=given,
                stdout=out,
                stderr=err,
                env=environment,
                start_new_session=True,
            ) as process:
                cutoff = self._wait(process, out, err)
            err.seek(max(0, _size(err) - _KEPT_OF_ERRORS))
            errors = err.read(_KEPT_OF_ERRORS).decode(errors="replace").strip()
            self._check_that_it_works(process.returncode, cutoff, errors)
            out.seek(0)
            return Ran(
                self._problem(process.returncode, cutoff), b"" if cutoff else out.read(_MOST_OUTPUT), errors
            )

    def _wait(self, process: "subprocess.Popen[bytes]", *outputs: IO[bytes]) -> Cutoff | None:
        deadline = time.monotonic() + self.timeout
        # Given a timeout, `wait` polls, and notices the end up to 50 ms late.
        waiter = threading.Thread(target=process.wait, daemon=True)
        try:
            waiter.start()
            while True:
                waiter.join(min(_LOOK_EVERY, self.timeout))
                if any(_size(each) > _MOST_OUTPUT for each in outputs):
                    return Cutoff.TOO_MUCH_OUTPUT
                if process.returncode is not None:
                    return None
                if self.stop.is_set() or time.monotonic() >= deadline:
                    return Cutoff.INTERRUPTED if self.stop.is_set() else Cutoff.TIMEOUT
        finally:
            if process.returncode is None:
                _kill_with_children(process)

    def _check_that_it_works(self, status: int, cutoff: Cutoff | None, errors: str) -> None:
        if status in _NOT_FOUND and not self._has_started:
            raise InputError(f"The shell could not start the command: {errors or status}. Check its name.")
        self._has_started = True
        self._timeouts.note(timed_out=cutoff is Cutoff.TIMEOUT)

    def _problem(self, status: int, cutoff: Cutoff | None) -> str:
        match cutoff:
            case Cutoff.TIMEOUT:
                return f"the command timed out after {units.span(self.timeout)}"
            case Cutoff.TOO_MUCH_OUTPUT:
                return f"the command printed more than {_MOST_OUTPUT >> 20} MiB"
        if status < 0:
            return f"the command was killed by signal {-status}"
        return f"the command exited with status {status}" if status else ""


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _kill_with_children(process: "subprocess.Popen[bytes]") -> None:
    if hasattr(os, "killpg"):  # Windows has no process groups.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
