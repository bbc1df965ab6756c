"""Puts the event's own X-Ray trace on a call to a target, in place of the one that Lambda gave dispatch."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from botocore.awsrequest import AWSPreparedRequest

_HEADER = "X-Amzn-Trace-Id"

_events_trace: ContextVar[str] = ContextVar("trace", default="")


@contextmanager
def passing_on(trace: str) -> Iterator[None]:
    """For the APIs that take a trace only as an HTTP header."""
    token = _events_trace.set(trace)
    try:
        yield
    finally:
        _events_trace.reset(token)


def replace_trace(request: AWSPreparedRequest, **_: Any) -> None:
    """A handler of `before-send`. Signatures leave this header out, so it may change after signing."""
    if trace := _events_trace.get():
        request.headers[_HEADER] = trace
    elif _HEADER in request.headers:
        del request.headers[_HEADER]
