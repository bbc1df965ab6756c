"""Starts ministack on loopback, and runs programs against it."""

import importlib.util
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from redrive import extras, loopback
from redrive.core.errors import RedriveError
from redrive.deploy import tools
from redrive.local import isolation
from redrive.local.isolation import REGION
from redrive.local.sandbox import Child, Sandbox, sandbox
from redrive.local.waiting import until
from redrive.loopback import HOST


@dataclass(frozen=True)
class Emulator:
    """A running ministack, with clients and child processes that reach nothing else."""

    endpoint: str
    environment: dict[str, str]
    sandbox: Sandbox
    tools: tools.Tools
    server: Child
    _clients: dict[str, Any] = field(default_factory=dict)

    def client(self, service: str) -> Any:
        if service not in self._clients:
            self._clients[service] = isolation.client(service, self.endpoint)
        return self._clients[service]

    def python(self, module: str, *arguments: str | Path, **variables: str) -> Child:
        command = [sys.executable, "-m", module, *arguments]
        return self.sandbox.start(command, self.environment | variables)

    def cdk(self, *arguments: str | Path) -> Child:
        command = [self.tools.node, self.tools.cdk, *arguments, "--no-notices", "--no-color"]
        return self.sandbox.start(command, self.environment)

    def serve(self) -> None:
        """Block until interrupted."""
        self.server.process.wait()
        raise self.server.failure("The emulator stopped")


@contextmanager
def running(port: int = 0, *, enforce_iam: bool = False) -> Iterator[Emulator]:
    if os.name != "posix":
        raise RedriveError("The emulator needs Linux or macOS. On Windows, run this command in WSL.")
    if not all(importlib.util.find_spec(module) for module in ("ministack", "aws_cdk")):
        raise RedriveError(extras.missing("The emulator", "local"))
    found = tools.find()
    with loopback.listen(port) as probe:
        port = probe.getsockname()[1]
    endpoint = f"http://{HOST}:{port}"
    with sandbox() as box:
        environment = isolation.child_environment(endpoint, box.folder, found)
        settings = {
            # Left alone, ministack listens on every interface and on two more ports, and uses Docker.
            "BIND_HOST": HOST,
            "MINISTACK_HOST": HOST,
            "GATEWAY_PORT": str(port),
            "SFTP_ENABLED": "0",
            "IOT_MTLS_ENABLED": "0",
            "LAMBDA_EXECUTOR": "local",
            "DOCKER_HOST": f"unix://{box.folder}/no-docker",
            "MINISTACK_REGION": REGION,
            "S3_DATA_DIR": str(box.folder / "s3"),
            "STATE_DIR": str(box.folder / "state"),
            "PYTHONDONTWRITEBYTECODE": "1",  # Each Lambda worker has a copy of the code, used once.
            "AUTH": str(enforce_iam).lower(),
        }
        server = box.start([sys.executable, "-m", "ministack"], environment | settings)
        until(lambda: _listening(server, port), "the emulator to start")
        yield Emulator(endpoint, environment, box, found, server)


def _listening(server: Child, port: int) -> bool:
    if server.process.poll() is not None:
        raise server.failure("The emulator did not start")
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
