"""botocore clients, with their retries and timeouts set on purpose."""

import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, overload

from botocore.client import BaseClient
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.exceptions import BotoCoreError, InvalidConfigError

from redrive.aws.transport import forms, tracing
from redrive.aws.transport.call_budget import CallBudget
from redrive.aws.transport.connections import Connections
from redrive.aws.transport.direct import DIRECT_CALLS, USER_AGENT, DirectClient
from redrive.aws.transport.session import Session

if TYPE_CHECKING:
    from types_boto3_cloudwatch import CloudWatchClient
    from types_boto3_dynamodb import DynamoDBClient
    from types_boto3_events import EventBridgeClient
    from types_boto3_lambda import LambdaClient
    from types_boto3_s3 import S3Client
    from types_boto3_scheduler import EventBridgeSchedulerClient
    from types_boto3_sns import SNSClient
    from types_boto3_sqs import SQSClient
    from types_boto3_ssm import SSMClient
    from types_boto3_sts import STSClient

T = TypeVar("T")
U = TypeVar("U")

CONNECTIONS = 64
EXECUTE_API = "apigatewaymanagementapi"  # The one client that signs for API Gateway's APIs.
_LONGEST_CONNECT = 5.0
_WAITING_TICK = 5.0

_pool = ThreadPoolExecutor(CONNECTIONS, thread_name_prefix="redrive")
_slow_pool = ThreadPoolExecutor(CONNECTIONS, thread_name_prefix="redrive-slow")
_creating = threading.Lock()  # A session is not safe to share between threads; its clients are.


def in_parallel(
    call: Callable[[T], U],
    inputs: Iterable[T],
    while_waiting: Callable[[], None] | None = None,
    *,
    slow: bool = False,
) -> list[U]:
    """Every call ends before the first error is raised, so that none is left running.

    `while_waiting` is called every few seconds until then, and must not raise. `slow` calls have threads
    of their own, so that other calls never queue behind them.
    """
    inputs = list(inputs)
    if len(inputs) <= 1 and not while_waiting:
        return [call(each) for each in inputs]
    pool = _slow_pool if slow else _pool
    futures: list[Future[U]] = []
    try:
        futures.extend(pool.submit(call, each) for each in inputs)
        while wait(futures, timeout=_WAITING_TICK).not_done:
            if while_waiting:
                while_waiting()
    finally:
        # After Ctrl-C, Python would make every call that is still queued before it exits.
        for future in futures:
            future.cancel()
    return [future.result() for future in futures]


class Transport(NamedTuple):
    """What sends the clients' requests, and what makes their busiest calls."""

    connections: type[Connections]
    direct_client: type[DirectClient]
    calls_together: bool = False  # Its direct client has `call_together`.


PURE_PYTHON = Transport(Connections, DirectClient)


class Clients:
    """A cache of botocore clients that share one identity, one retry setting and one timeout."""

    def __init__(
        self,
        session: Session | None = None,
        *,
        attempts: int = 4,
        timeout: float = 10,
        credentials: Mapping[str, str] | None = None,
        calls_targets: bool = False,
        transport: Transport = PURE_PYTHON,
    ) -> None:
        self.session = session or Session()
        self.timeout = timeout
        self.call_budget = CallBudget() if transport.calls_together else None
        self.relay = ""  # The state machine through which this identity reaches API destinations.
        self._attempts, self._credentials = attempts, credentials or {}
        self._calls_targets, self._transport = calls_targets, transport
        connect_timeout = min(timeout, _LONGEST_CONNECT)
        self._connections = transport.connections(self.session.ca_bundle, connect_timeout, timeout)
        self._by_timeout: dict[float, Clients] = {}
        self._clients: dict[tuple[str, str], BaseClient | DirectClient] = {}
        self._config = Config(
            retries={"mode": "standard", "total_max_attempts": attempts},
            connect_timeout=connect_timeout,
            read_timeout=timeout,
            user_agent=USER_AGENT,  # botocore rebuilds its own, twice for every call.
        )

    @overload
    def __call__(self, service: Literal["cloudwatch"], region: str = "") -> "CloudWatchClient": ...
    @overload
    def __call__(self, service: Literal["dynamodb"], region: str = "") -> "DynamoDBClient": ...
    @overload
    def __call__(self, service: Literal["events"], region: str = "") -> "EventBridgeClient": ...
    @overload
    def __call__(self, service: Literal["lambda"], region: str = "") -> "LambdaClient": ...
    @overload
    def __call__(self, service: Literal["s3"], region: str = "") -> "S3Client": ...
    @overload
    def __call__(self, service: Literal["scheduler"], region: str = "") -> "EventBridgeSchedulerClient": ...
    @overload
    def __call__(self, service: Literal["sns"], region: str = "") -> "SNSClient": ...
    @overload
    def __call__(self, service: Literal["sqs"], region: str = "") -> "SQSClient": ...
    @overload
    def __call__(self, service: Literal["ssm"], region: str = "") -> "SSMClient": ...
    @overload
    def __call__(self, service: Literal["sts"], region: str = "") -> "STSClient": ...
    @overload
    def __call__(self, service: str, region: str = "") -> Any: ...
    def __call__(self, service: str, region: str = "") -> Any:
        """The client of a service, in the session's region unless another is given."""
        if (service, region) not in self._clients:
            with _creating:
                if (service, region) not in self._clients:
                    self._clients[service, region] = self._create(service, region)
        return self._clients[service, region]

    def _create(self, service: str, region: str) -> BaseClient | DirectClient:
        create: Callable[..., BaseClient] = self.session.client
        try:
            client = create(service, region_name=region or None, config=self._config, **self._credentials)
        except BotoCoreError:
            raise
        except ValueError as error:  # Such as an endpoint with no scheme.
            raise InvalidConfigError(error_msg=str(error)) from None
        if self._calls_targets:
            client.meta.events.register_first("before-send", tracing.replace_trace)
        if service == "sns":
            client.meta.events.register("before-call.sns.PublishBatch", forms.encode_body)
        # botocore uses what a handler of this event returns, which its stubs do not allow for.
        client.meta.events.register_last("before-send", self._connections.send)  # type: ignore[arg-type]
        if service in DIRECT_CALLS or service == EXECUTE_API:
            return self._transport.direct_client(client, self._signing_credentials, self._attempts)
        return client

    def _signing_credentials(self) -> Credentials | None:
        """The fixed credentials if any were given, and otherwise the session's, which may refresh."""
        if not self._credentials:
            return self.session.get_credentials()
        return Credentials(
            self._credentials["aws_access_key_id"],
            self._credentials["aws_secret_access_key"],
            self._credentials.get("aws_session_token"),
        )

    def with_timeout(self, timeout: float) -> "Clients":
        """The same identity, with at least this long for an answer."""
        if timeout <= self.timeout:
            return self
        if timeout not in self._by_timeout:
            clients = Clients(
                self.session,
                attempts=self._attempts,
                timeout=timeout,
                credentials=self._credentials,
                calls_targets=self._calls_targets,
                transport=self._transport,
            )
            clients.relay = self.relay
            self._by_timeout[timeout] = clients
        return self._by_timeout[timeout]

    def for_targets(self, timeout: float, credentials: Mapping[str, str] | None = None) -> "Clients":
        """Clients that make one attempt, since botocore's retries would multiply the pacer's."""
        return Clients(
            self.session,
            attempts=1,
            timeout=timeout,
            credentials=credentials,
            calls_targets=True,
            transport=self._transport,
        )
