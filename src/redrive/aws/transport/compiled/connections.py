"""Makes drain's direct calls on connections that are already open, at under half of urllib3's CPU.

urllib3 still opens, tunnels, verifies and pools each connection, and llhttp parses each reply.
"""

import socket
import ssl
from typing import Any, cast

import httptools
from botocore import exceptions
from botocore.awsrequest import AWSPreparedRequest, AWSResponse

from redrive.aws.transport.connections import Connections, HttpsPool
from redrive.aws.transport.signing import PlainRequest

_READ_SIZE = 16_384  # The most that one TLS record holds, and so the most that one read gives.


class CompiledConnections(Connections):
    """Leaves to `Connections` a request that is botocore's, is streamed, or needs a new connection."""

    def send(self, request: AWSPreparedRequest, **_: Any) -> AWSResponse:
        if not (isinstance(request, PlainRequest) and _can_be_written_as_it_is(request)):
            return super().send(request)
        pool, path = self._pool_and_path(request)
        if not (isinstance(pool, HttpsPool) and (connection := pool.take_open_connection())):
            return super().send(request)
        may_be_reused = False
        try:
            reply = self._exchange(connection.sock, request, path)
            may_be_reused = reply.keeps_alive
            return reply
        except TimeoutError as error:
            raise exceptions.ReadTimeoutError(endpoint_url=request.url, error=error) from error
        except ssl.SSLError as error:
            raise exceptions.SSLError(endpoint_url=request.url, error=error) from error
        except (OSError, httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            raise exceptions.ConnectionClosedError(endpoint_url=request.url, error=error) from error
        finally:
            if not may_be_reused:
                connection.close()  # Or the next call would read what is left of this reply.
            pool.give_back(connection)

    def _exchange(self, secured: socket.socket, request: PlainRequest, path: str) -> "_Reply":
        if secured.gettimeout() != self._read_timeout:  # To set it takes a system call.
            secured.settimeout(self._read_timeout)
        body = cast(bytes, request.body)
        headers = "".join([f"{name}: {value}\r\n" for name, value in request.headers.items()])
        head = (
            f"{request.method} {path} HTTP/1.1\r\n{headers}"
            f"Accept-Encoding: identity\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        secured.sendall(head.encode() + body)
        return _Reply(request.url, secured)


def _can_be_written_as_it_is(request: PlainRequest) -> bool:
    # Plain HTTP is not tunnelled, so urllib3 must add a proxy's headers to each request.
    if request.stream_output or not request.url.startswith("https:"):
        return False
    # Other text is for urllib3 to encode or refuse. A line break would begin a header of its own.
    values = "".join(request.headers.values())
    return values.isascii() and values.isprintable()


class _Reply(AWSResponse):
    """A reply that has been read to its end, with the names of its headers in lower case.

    The parser calls the methods whose names begin with `on_`.
    """

    headers: Any  # A dict, since botocore's own type takes longer to fill than the reply takes to parse.

    def __init__(self, url: str, secured: socket.socket) -> None:
        self.url, self.raw, self.status_code = url, None, 0
        self.keeps_alive = self._is_complete = False
        self._llhttp = httptools.HttpResponseParser(self)
        try:
            while not self._is_complete and (data := secured.recv(_READ_SIZE)):
                self._llhttp.feed_data(data)
        except httptools.HttpParserError:
            if not self._is_complete:
                raise
            self.keeps_alive = False  # Stray bytes followed it. To fail for those would repeat a letter.
        finally:
            del self._llhttp  # It refers to this reply, which would then wait for the garbage collector.
        if not (self._is_complete or self._ends_with_its_connection):
            raise ConnectionResetError("the connection ended before the reply did")

    @property
    def content(self) -> bytes:
        return b"".join(self._pieces)

    @property
    def _ends_with_its_connection(self) -> bool:
        return self.status_code >= 200 and self.headers.keys().isdisjoint(
            ("content-length", "transfer-encoding")
        )

    def on_message_begin(self) -> None:
        if self._is_complete:
            raise httptools.HttpParserError("a second reply began")
        self.headers = {}
        self._pieces: list[bytes] = []

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode("latin-1").lower()] = value.decode("latin-1")

    def on_headers_complete(self) -> None:
        self.status_code = self._llhttp.get_status_code()

    def on_body(self, piece: bytes) -> None:
        self._pieces.append(piece)

    def on_message_complete(self) -> None:
        self._is_complete = self.status_code >= 200  # The real reply follows a 100 Continue.
        self.keeps_alive = self._is_complete and self._llhttp.should_keep_alive()
