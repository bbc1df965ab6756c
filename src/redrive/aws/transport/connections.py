"""The one TLS context and the one set of connections that all of a process's clients use.

Left to itself, botocore gives each client connections of its own, loads every trusted certificate again for
each connection at about 30 ms of CPU, and keeps those of a client that is no longer used.
"""

import os
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from functools import cache, lru_cache
from ssl import SSLContext, SSLError
from typing import Any, NamedTuple, NoReturn, cast

import urllib3
from botocore import exceptions
from botocore.awsrequest import AWSPreparedRequest, AWSResponse
from botocore.httpsession import ProxyConfiguration, create_urllib3_context, get_cert_path
from botocore.utils import get_environ_proxies
from urllib3.connection import HTTPSConnection
from urllib3.util.ssl_match_hostname import CertificateError

# A function has 1,024 descriptors, and at most about 65 calls under way to any one host. A drain has 250.
_MOST_HOSTS = 12
_MOST_IDLE_PER_HOST = 256
# Seconds. A connection that was dropped while Lambda had us frozen still looks open. Each would fail one
# call, and a delivery has only one attempt, so a healthy target would seem sick.
_LONGEST_IDLE = 15.0
# Seconds. To ask the system costs a call, and a server's close that is this new may not have reached us.
_SHORTEST_CHECKED_IDLE = 0.1
# A NAT gateway forgets a connection that is silent for 350 s, such as one that waits for a function. The
# system's own keep-alive would begin only after two hours.
_KEEP_ALIVE_AFTER = 60
_SOCKET_OPTIONS = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *(
        (socket.IPPROTO_TCP, getattr(socket, name), _KEEP_ALIVE_AFTER)
        for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE")  # The second is macOS's name for it.
        if hasattr(socket, name)
    ),
]
_NO_RETRIES = urllib3.Retry(False)
# The first that fits is used, since a refused connection is also a ConnectTimeoutError to urllib3.
_BOTOCORE_ERRORS: dict[type[Exception], Callable[..., exceptions.BotoCoreError]] = {
    urllib3.exceptions.SSLError: exceptions.SSLError,
    urllib3.exceptions.NewConnectionError: exceptions.EndpointConnectionError,
    urllib3.exceptions.ConnectTimeoutError: exceptions.ConnectTimeoutError,
    urllib3.exceptions.ReadTimeoutError: exceptions.ReadTimeoutError,
    urllib3.exceptions.ProtocolError: exceptions.ConnectionClosedError,
    # urllib3 wraps these only when it makes the request too.
    SSLError: exceptions.SSLError,
    CertificateError: exceptions.SSLError,
    TimeoutError: exceptions.ReadTimeoutError,
    OSError: exceptions.ConnectionClosedError,
}

_creating = threading.Lock()


class _Host(NamedTuple):
    """How one host is reached."""

    proxy: str | None
    is_https: bool
    address: urllib3.util.Url


class HttpsConnection(HTTPSConnection):
    """Writes a request's head and body together, which saves a TLS record, a system call and a packet.

    It is not used again after a long rest.
    """

    _unsent: list[bytes] | None = None
    used_at = 0.0  # By the wall clock, which alone is sure to go on while a function is frozen.

    @property
    def is_connected(self) -> bool:
        """The pool asks this before each reuse, and connects anew if it is false."""
        idle = time.time() - self.used_at
        if not 0 <= idle < _LONGEST_IDLE:  # If the clock was set back, it may have rested for any time.
            return False
        return not self.is_closed if idle < _SHORTEST_CHECKED_IDLE else super().is_connected

    def request(self, method: str, url: str, body: Any = None, *arguments: Any, **options: Any) -> None:
        self.used_at = time.time()
        self._unsent = [] if isinstance(body, bytes) and self.sock else None
        try:
            super().request(method, url, body, *arguments, **options)
        finally:
            unsent, self._unsent = self._unsent, None
        if unsent:
            self.send(b"".join(unsent))

    def send(self, data: Any) -> None:
        if self._unsent is None:
            super().send(data)
        else:
            self._unsent.append(data)


class HttpsPool(urllib3.HTTPSConnectionPool):
    """The connections to one host."""

    ConnectionCls = HttpsConnection

    def take_open_connection(self) -> HttpsConnection | None:
        """For a caller that writes and reads for itself, and then gives it back. None if none is idle."""
        connection = cast(HttpsConnection, self._get_conn())
        if connection.is_closed:
            self._put_conn(connection)
            return None
        return connection

    def take_new_connection(self, timeout: float) -> HttpsConnection:
        """As `take_open_connection`, but it connects if none is idle. Not for a pool behind a proxy."""
        connection = cast(HttpsConnection, self._get_conn())
        if connection.is_closed:
            connection.timeout = timeout
            try:
                connection.connect()
            except BaseException:
                connection.close()
                self._put_conn(connection)
                raise
        return connection

    def give_back(self, connection: HttpsConnection) -> None:
        self._put_conn(connection)


class Connections:
    """Sends requests for clients that share a CA bundle and a timeout."""

    def __init__(self, ca_bundle: str | None, connect_timeout: float, read_timeout: float) -> None:
        self._ca_bundle = ca_bundle
        self._connect_timeout, self._read_timeout = connect_timeout, read_timeout
        self._timeout = urllib3.Timeout(connect=connect_timeout, read=read_timeout)
        self._hosts: dict[str, _Host] = {}  # By scheme and authority.

    def send(self, request: AWSPreparedRequest, **_: Any) -> AWSResponse:
        """A handler of botocore's `before-send` event. It fails with the errors that botocore's own would."""
        pool, path = self._pool_and_path(request)
        try:
            reply = pool.urlopen(
                request.method,
                path,
                body=cast(Any, request.body),
                headers=cast(Any, request.headers),
                retries=_NO_RETRIES,
                assert_same_host=False,
                timeout=self._timeout,
                chunked=request.headers.get("Transfer-Encoding") in ("chunked", b"chunked"),
                preload_content=False,
                decode_content=False,
            )
            response = AWSResponse(request.url, reply.status, cast(Any, reply.headers), reply)
            # Until a reply is read, even an empty one, its connection cannot be used again.
            if not request.stream_output or reply.length_remaining == 0 or reply.status >= 300:
                response.content  # noqa: B018
        except Exception as error:
            raise_as_botocore_error(error, request.url)
        return response

    def _pool_and_path(self, request: AWSPreparedRequest) -> tuple[urllib3.HTTPConnectionPool, str]:
        scheme, _separator, rest = request.url.partition("://")
        authority, _slash, path = rest.partition("/")
        try:
            host = self._host(f"{scheme}://{authority}")
            with _creating:
                pool = _pool(self._ca_bundle, host)
        except Exception as error:
            raise_as_botocore_error(error, request.url)
        return pool, request.url if host.proxy and not host.is_https else f"/{path}"

    def _host(self, url: str) -> _Host:
        if url not in self._hosts:
            proxy = ProxyConfiguration(get_environ_proxies(url)).proxy_url_for(url)
            self._hosts[url] = _Host(proxy, url.startswith("https:"), urllib3.util.parse_url(url))
        return self._hosts[url]


def text_if_whole(read: Callable[[], bytes]) -> str:
    """The body of a streamed reply, or no text if the connection fails before its end.

    For a delivery, whose status and headers have said what came of it. To fail now would repeat the letter.
    """
    try:
        return read().decode(errors="replace")
    except (exceptions.BotoCoreError, urllib3.exceptions.HTTPError):
        return ""


@lru_cache(maxsize=_MOST_HOSTS)
def _pool(ca_bundle: str | None, host: _Host) -> urllib3.HTTPConnectionPool:
    """A pool's connections close when it leaves this cache."""
    uses_tls = host.is_https or (host.proxy or "").startswith("https:")
    context = tls_context(ca_bundle) if uses_tls else None
    settings: dict[str, Any] = {
        "maxsize": _MOST_IDLE_PER_HOST,
        "socket_options": _SOCKET_OPTIONS,
        "cert_reqs": "CERT_REQUIRED",
        "ssl_context": context,
    }
    if host.proxy is None:
        manager = urllib3.PoolManager(**settings)
    else:
        headers = ProxyConfiguration().proxy_headers_for(host.proxy)
        manager = urllib3.ProxyManager(
            host.proxy, proxy_headers=headers, proxy_ssl_context=context, **settings
        )
    manager.pool_classes_by_scheme = {"http": urllib3.HTTPConnectionPool, "https": HttpsPool}
    return manager.connection_from_host(host.address.host, host.address.port, host.address.scheme)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_pool.cache_clear)  # Or a child would read its parent's replies.


@cache
def tls_context(ca_bundle: str | None) -> SSLContext:
    context: SSLContext = create_urllib3_context()
    try:
        context.load_verify_locations(ca_bundle or get_cert_path(True))
    except OSError as error:
        raise urllib3.exceptions.SSLError(f"the CA bundle {ca_bundle} cannot be read: {error}") from None
    return context


def raise_as_botocore_error(error: Exception, url: str) -> NoReturn:
    """botocore's retries, and our own callers, know a failure by these."""
    # urllib3's frames refer to the error, and that cycle would keep our callers' payloads in memory.
    traceback.clear_frames(error.__traceback__)
    if isinstance(error, urllib3.exceptions.ProxyError):
        proxy = "the one in your environment"  # Its address may hold a password.
        raise exceptions.ProxyConnectionError(proxy_url=proxy, error=error) from None
    for known_error, botocore_error in _BOTOCORE_ERRORS.items():
        if isinstance(error, known_error):
            raise botocore_error(endpoint_url=url, error=error) from error
    raise exceptions.HTTPClientError(error=error) from error
