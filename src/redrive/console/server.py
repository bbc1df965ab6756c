"""Serves the console on loopback."""

import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from waitress.server import create_server

from redrive.aws.operator.deployment import Deployment
from redrive.console.app import create
from redrive.console.guard import HOST, Guard
from redrive.core.errors import RedriveError

_THREADS = 8  # A browser opens six connections, and one of them may be counting a large selection.
_MAX_BODY = 16 << 20  # A payload of 1 MiB, indented and then URL-encoded.


@dataclass(frozen=True)
class Server:
    url: str  # It carries the token.
    serve: Callable[[], None]  # Returns on Ctrl-C.


@contextmanager
def listening(deployment: Deployment, port: int, *, read_only: bool) -> Iterator[Server]:
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0].lower()
        raise RedriveError(
            f"Cannot listen on {HOST}:{port}: {reason}. Give another --port, or none to get a free one."
        ) from None
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns whenever a request has to wait.
    with listener:
        guard = Guard(listener.getsockname()[1], read_only)
        server = create_server(
            create(deployment, guard),
            sockets=[listener],
            threads=_THREADS,
            ident="redrive",
            max_request_body_size=_MAX_BODY,
            # Beyond these sizes waitress would spill payloads into temporary files.
            inbuf_overflow=2 * _MAX_BODY,
            outbuf_overflow=1 << 30,
        )
        yield Server(guard.url, server.run)
