"""Makes drain's direct calls at under half of urllib3's CPU.

urllib3 still opens, tunnels, verifies and pools each connection, and llhttp parses each reply.
"""

import socket
import time
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import Any, NoReturn, Protocol, cast

import httptools
from botocore.awsrequest import AWSPreparedRequest, AWSResponse
from urllib3.util import wait_for_read

from redrive.aws.transport.connections import Connections, HttpsConnection, HttpsPool, raise_as_botocore_error
from redrive.aws.transport.signing import PlainRequest

_READ_SIZE = 16_384  # The most that one TLS record holds, and so the most that one read gives.
_FITS_A_SEND_BUFFER = 32_768  # Bytes. The system takes this much without waiting for the other end.
_SHORTEST_COUNTED_WAIT = 0.5  # Seconds. To count one costs a system call.
_MOST_THREADS = 512  # Far more than the call budget, so that none waits behind one that hangs.


class Exchange(Protocol):
    """A request and its response in two steps, so that one thread can have many under way."""

    def write(self) -> None: ...

    def read(self) -> AWSResponse: ...


class CompiledConnections(Connections):
    """Leaves to `Connections` a request that is botocore's, is streamed, or needs a new tunnel."""

    def __init__(self, ca_bundle: str | None, connect_timeout: float, read_timeout: float) -> None:
        super().__init__(ca_bundle, connect_timeout, read_timeout)
        self._threads = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="redrive-exchange")

    def send(self, request: AWSPreparedRequest, **_: Any) -> Any:
        """The response or, for a request that `is_sent_in_steps`, an Exchange that has not begun."""
        if not (isinstance(request, PlainRequest) and request.is_sent_in_steps):
            return self._send_and_wait(request)
        is_small = len(cast(bytes, request.body)) <= _FITS_A_SEND_BUFFER
        if is_small and (exchange := self._exchange(request, may_connect=False)):
            return exchange
        # To connect, or to send so much, takes round trips for which the next request must not wait.
        return _InAThread(self._threads, partial(self._send_and_wait, request))

    def _send_and_wait(self, request: AWSPreparedRequest) -> AWSResponse:
        if not (exchange := self._exchange(request, may_connect=True)):
            return super().send(request)
        exchange.write()
        return exchange.read()

    def _exchange(self, request: AWSPreparedRequest, *, may_connect: bool) -> Exchange | None:
        if not (isinstance(request, PlainRequest) and _can_be_written_as_it_is(request)):
            return None
        pool, path = self._pool_and_path(request)
        if not isinstance(pool, HttpsPool):
            return None
        connection = pool.take_open_connection()
        if not connection and may_connect and not pool.proxy:
            try:
                connection = pool.take_new_connection(self._connect_timeout)
            except Exception as error:
                raise_as_botocore_error(error, request.url)
        if not connection:
            return None
        return _OnAnOpenConnection(
            pool, connection, request.url, _as_bytes(request, path), self._read_timeout
        )


class _InAThread:
    """An Exchange that leaves all of its waiting to another thread."""

    def __init__(self, threads: Executor, send: Callable[[], AWSResponse]) -> None:
        self._threads, self._send = threads, send

    def write(self) -> None:
        self._response = self._threads.submit(self._send)

    def read(self) -> AWSResponse:
        try:
            return self._response.result()
        finally:
            del self._response  # Its error refers to this frame, and that cycle would keep the payloads.


class _OnAnOpenConnection:
    """An Exchange that has a connection to itself, and gives it back to its pool when it ends."""

    def __init__(
        self, pool: HttpsPool, connection: HttpsConnection, url: str, request: bytes, timeout: float
    ) -> None:
        self._pool, self._connection = pool, connection
        self._url, self._request, self._timeout = url, request, timeout
        self._socket: socket.socket = connection.sock

    def write(self) -> None:
        self._connection.used_at = time.time()  # Not when it is read, which may be long after its reply came.
        try:
            if self._socket.gettimeout() != self._timeout:  # To set it takes a system call.
                self._socket.settimeout(self._timeout)
            self._socket.sendall(self._request)
        except OSError as error:
            self._end_with(error)
        self._written_at = time.monotonic()

    def read(self) -> AWSResponse:
        try:
            self._wait_for_the_reply()
            reply = _Reply(self._url, self._socket)
        except OSError as error:
            self._end_with(error)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._end_with(ConnectionError("the reply is not HTTP"))
        if not reply.keeps_alive:
            self._connection.close()
        self._pool.give_back(self._connection)
        return reply

    def _wait_for_the_reply(self) -> None:
        """The time spent on other replies counts, or fifty calls that hang would take fifty timeouts."""
        if (waited := time.monotonic() - self._written_at) < _SHORTEST_COUNTED_WAIT:
            return
        if not wait_for_read(self._socket, max(0, self._timeout - waited)):
            raise TimeoutError

    def _end_with(self, error: Exception) -> NoReturn:
        """Closes the connection, or the next call would read the rest of this reply."""
        self._connection.close()
        self._pool.give_back(self._connection)
        raise_as_botocore_error(error, self._url)


def _as_bytes(request: PlainRequest, path: str) -> bytes:
    body = cast(bytes, request.body)
    headers = "".join([f"{name}: {value}\r\n" for name, value in request.headers.items()])
    head = (
        f"{request.method} {path} HTTP/1.1\r\n{headers}"
        f"Accept-Encoding: identity\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body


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
