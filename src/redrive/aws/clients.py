"""botocore clients, with their retries and timeouts set on purpose."""

import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import boto3
from botocore.config import Config

from redrive.aws import transport

Client = Any
T = TypeVar("T")
U = TypeVar("U")

CONNECTIONS = 64

_pool = ThreadPoolExecutor(CONNECTIONS, thread_name_prefix="redrive")
_creating = threading.Lock()  # A session is not safe to share between threads; its clients are.


def in_parallel(call: Callable[[T], U], inputs: Iterable[T]) -> list[U]:
    """Every call ends before the first error is raised, so that none is left running behind our back."""
    inputs = list(inputs)
    if len(inputs) <= 1:
        return [call(each) for each in inputs]
    futures = [_pool.submit(call, each) for each in inputs]
    for future in futures:
        future.exception()
    return [future.result() for future in futures]


class Clients:
    """Makes each client once, for one identity and one way of retrying."""

    def __init__(
        self,
        session: Any = None,
        *,
        attempts: int = 4,
        timeout: float = 10,
        credentials: Mapping[str, str] | None = None,
    ) -> None:
        self.session = session or boto3.Session()
        self.timeout = timeout
        self.relay = ""  # The state machine through which this identity reaches API destinations.
        self._credentials = credentials or {}
        self._clients: dict[tuple[str, str], Client] = {}
        self._config = Config(
            retries={"mode": "standard", "total_max_attempts": attempts},
            connect_timeout=min(timeout, 5),
            read_timeout=timeout,
            max_pool_connections=CONNECTIONS,
            user_agent="redrive",  # botocore builds its own anew, twice for every call.
        )

    def __call__(self, service: str, region: str = "") -> Client:
        if (service, region) not in self._clients:
            with _creating:
                if (service, region) not in self._clients:
                    checks = Config(parameter_validation=service not in transport.UNCHECKED)
                    config = self._config.merge(checks)
                    client = self.session.client(
                        service, region_name=region or None, config=config, **self._credentials
                    )
                    transport.install(client, service)
                    self._clients[service, region] = client
        return self._clients[service, region]

    def for_targets(self, timeout: float, credentials: Mapping[str, str] | None = None) -> "Clients":
        """Clients that make one attempt, since botocore's retries would multiply the pacer's."""
        return Clients(self.session, attempts=1, timeout=timeout, credentials=credentials)
