"""The scan's calls: paced, paged, and leaving a gap where they fail."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from redrive.audit.snapshot import Gap
from redrive.aws.clients import Clients, in_parallel
from redrive.aws.errors import AWS_ERRORS, failure_of
from redrive.aws.operator import probes
from redrive.core import arn as arns
from redrive.core.letters.enums import Cause

T = TypeVar("T")

# Calls a second. The quotas are the account's, so these leave room for whoever is deploying.
RATES = {"events": 20, "lambda": 10, "iam": 10, "sns": 20, "ecs": 10}


class Failed(Exception):
    """A call of the scan has failed. `action` is its IAM action."""

    def __init__(self, action: str, code: str, cause: Cause) -> None:
        self.action, self.code, self.cause = action, code, cause


@contextmanager
def as_call(action: str) -> Iterator[None]:
    """Puts any error of AWS's down to this IAM action."""
    try:
        yield
    except AWS_ERRORS as error:
        failure = failure_of(error)
        raise Failed(action, failure.code, failure.cause) from None


class Calls:
    """Makes the scan's AWS calls, and remembers which resources are missing or could not be read."""

    def __init__(self, clients: Clients, account: str, region: str) -> None:
        self.clients, self.account, self.region = clients, account, region
        self.gaps: set[Gap] = set()
        self.missing: set[str] = set()
        for service, rate in RATES.items():
            # On the client, so that retries and probes count too.
            clients(service, region).meta.events.register_first("request-created", _RateLimiter(rate).wait)

    def one(self, action: str, region: str = "", /, **request: Any) -> dict[str, Any]:
        """Make the call that an IAM action, such as sqs:GetQueueUrl, is named for."""
        service, _, operation = action.partition(":")
        client = self.clients("stepfunctions" if service == "states" else service, region or self.region)
        method = next(name for name, api in client.meta.method_to_api_mapping.items() if api == operation)
        with as_call(action):
            return dict(getattr(client, method)(**request))

    def optional(self, action: str, region: str = "", /, **request: Any) -> dict[str, Any]:
        """For a setting that AWS calls not found until it is made."""
        try:
            return self.one(action, region, **request)
        except Failed as failed:
            if failed.cause is not Cause.MISSING:
                raise
            return {}

    def pages(self, action: str, items: str, region: str = "", /, **request: Any) -> list[Any]:
        # botocore has no paginator for some of these, ListEventBuses among them.
        found: list[Any] = []
        while True:
            reply = self.one(action, region, **request)
            found += reply.get(items, ())
            if not (token := next((name for name in _TOKENS if reply.get(name)), None)):
                return found
            request[_TOKENS[token]] = reply[token]

    def each(
        self, read: Callable[["Calls", str], T | None], names: Iterable[str], *, probe: bool = False
    ) -> dict[str, T]:
        """Read several resources. One that is left out is in `missing` or `gaps`, unless it gave None."""

        def attempt(name: str) -> T | None:
            try:
                return read(self, name)
            except Failed as failed:
                if failed.cause is Cause.MISSING and self._gone(name, probe):
                    self.missing.add(name)
                else:
                    denied = failed.cause in (Cause.DENIED, Cause.MISSING)
                    self.gaps.add(Gap(failed.action, failed.code, name, denied))
                return None

        names = sorted(set(filter(None, names)))
        results = zip(names, in_parallel(attempt, names), strict=True)
        return {name: result for name, result in results if result is not None}

    def _gone(self, name: str, probe: bool) -> bool:
        if probe:
            return probes.exists(self.clients, self.account, name) is False
        return (arn := arns.parse(name)) is not None and arn.account == self.account


# The name of the next page's token in a reply, and in the request for it.
_TOKENS = {"NextToken": "NextToken", "nextToken": "nextToken", "NextMarker": "Marker", "Marker": "Marker"}


class _RateLimiter:
    """Spaces one service's calls evenly, across all threads."""

    def __init__(self, rate: float) -> None:
        self._interval = 1 / rate
        self._next = 0.0
        self._lock = threading.Lock()

    def wait(self, **_: object) -> None:
        with self._lock:
            time.sleep(max(0, self._next - time.monotonic()))
            self._next = time.monotonic() + self._interval
