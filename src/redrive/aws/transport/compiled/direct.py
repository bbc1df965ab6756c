"""Writes and reads the JSON of drain's direct calls with orjson, and makes many calls from one thread."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import repeat
from typing import Any, TypeVar

import orjson
from botocore.awsrequest import AWSResponse

from redrive.aws.errors import AWS_ERRORS, failure_of
from redrive.aws.transport import tracing
from redrive.aws.transport.compiled.connections import Exchange
from redrive.aws.transport.direct import DirectClient, blob_as_text, without_nulls
from redrive.aws.transport.signing import PlainRequest
from redrive.core.letters.failure import Failure

T = TypeVar("T")

_NO_TRACE = nullcontext()


class CompiledClient(DirectClient):
    """It leaves each received message as SQS wrote it, since `Message` reads that form too."""

    def call_together(
        self, operation: str, calls: Sequence[Mapping[str, Any]], traces: Iterable[str] = repeat("")
    ) -> Iterator[dict[str, Any] | Failure]:
        """One attempt at each call, with all of them under way at once. Every call has ended when it returns.

        Each step is done for all before the next begins, which takes half the CPU of a thread for each call.
        """
        model = self._model.operation_model(operation)
        requests = self._requests(model, calls)
        try:
            self._sign(requests)
        except AWS_ERRORS as error:
            return repeat(failure_of(error), len(calls))
        prepared = list(_step(partial(self._prepare, operation), requests, traces))
        written = list(_step(_write, prepared))
        responses = list(_step(_read, written))
        return _step(partial(self._reply, model), responses, requests)

    def encode(self, parameters: Mapping[str, Any]) -> bytes:
        try:
            return orjson.dumps(parameters, default=blob_as_text)
        except orjson.JSONEncodeError:
            # An event can put half of a surrogate pair in its group id. SQS must refuse that letter alone.
            return super().encode(parameters)

    def decode(self, content: bytes) -> dict[str, Any]:
        if self.service != "sqs":
            return super().decode(content)
        try:
            reply = without_nulls(orjson.loads(content))
        except orjson.JSONDecodeError:
            # A refusal may quote that half of a pair, and the rest of the reply says what was accepted.
            return super().decode(content)
        if failed := reply.get("Failed"):
            reply["Failed"] = [without_nulls(entry) for entry in failed]
        return reply

    def _prepare(self, operation: str, request: PlainRequest, trace: str) -> Exchange | AWSResponse:
        """Any handler of `before-send` may answer for itself, as it may for botocore."""
        request.is_sent_in_steps = True
        with tracing.passing_on(trace) if trace else _NO_TRACE:
            prepared: Exchange | AWSResponse = self._emit_before_send(request, operation)
        return prepared


def _write(call: Exchange | AWSResponse) -> Exchange | AWSResponse:
    if not isinstance(call, AWSResponse):
        call.write()
    return call


def _read(call: Exchange | AWSResponse) -> AWSResponse:
    return call if isinstance(call, AWSResponse) else call.read()


def _step(step: Callable[..., T], calls: Iterable[Any], *arguments: Iterable[Any]) -> Iterator[T | Failure]:
    """Like `map`, but a call that fails gives its Failure from then on, and stops no other."""
    for each in zip(calls, *arguments, strict=False):
        outcome: T | Failure
        try:
            outcome = each[0] if isinstance(each[0], Failure) else step(*each)
        except AWS_ERRORS as error:
            outcome = failure_of(error)
        yield outcome
