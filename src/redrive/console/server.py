"""Serves the console on loopback."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from waitress.server import create_server

from redrive import loopback
from redrive.aws.operator.deployment import Deployment
from redrive.console.app import create
from redrive.console.guard import Guard

_THREADS = 8  # A browser opens six connections, and one of them may be counting a large selection.
_MAX_BODY = 16 << 20  # A payload of 1 MiB, indented and then URL-encoded.


@dataclass(frozen=True)
class Server:
    """A console that is listening, and has yet to answer requests."""

    url: str  # It carries the token.
    serve: Callable[[], None]  # Returns on Ctrl-C.


@contextmanager
def listening(
    deployments: Sequence[Deployment], unread: Mapping[str, str], port: int, *, read_only: bool
) -> Iterator[Server]:
    """`unread` says why each other profile or region could not be reached."""
    listener = loopback.listen(port)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns whenever a request has to wait.
    with listener:
        guard = Guard(listener.getsockname()[1], read_only)
        server = create_server(
            create(deployments, unread, guard),
            sockets=[listener],
            threads=_THREADS,
            ident="redrive",
            max_request_body_size=_MAX_BODY,
            # Beyond these sizes waitress would spill payloads into temporary files.
            inbuf_overflow=2 * _MAX_BODY,
            outbuf_overflow=1 << 30,
        )
        yield Server(guard.url, server.run)
