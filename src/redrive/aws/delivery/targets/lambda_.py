"""A Lambda function. It is invoked asynchronously, as EventBridge does, unless the route says to wait."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from redrive.aws.delivery.targets.base import MIB, RequestBody, RequestInput, Result, Target
from redrive.aws.transport import tracing
from redrive.aws.transport.connections import text_if_whole
from redrive.core.delivery.request import Accepted
from redrive.core.letters.failure import Failure
from redrive.core.origins.lambda_ import crash
from redrive.core.origins.scheduler_request import SchedulerRequest, Unwrapped
from redrive.core.target_types import TargetType
from redrive.core.util import exact_json

if TYPE_CHECKING:
    from types_boto3_lambda import LambdaClient

    from redrive.aws.transport.compiled.direct import CompiledClient

_HANDLED = Accepted("and handled")


class _Invocation(NamedTuple):
    """One call of Invoke."""

    type: str
    payload: bytes
    trace: str
    qualifier: str  # For a function that needs one, where its ARN has none.


class LambdaTarget(Target):
    """Invokes a function with one letter's payload."""

    target_type = TargetType.LAMBDA
    service = "lambda"
    client: "LambdaClient"
    max_bytes = MIB
    can_send_together = True

    def build_request(self, request_input: RequestInput) -> RequestBody:
        payload = request_input.parsed.payload.encode()
        invocation_type = request_input.parameters.get("InvocationType", "Event")
        qualifier = request_input.parameters.get("Qualifier", "")
        invocation = _Invocation(invocation_type, payload, request_input.parsed.trace, qualifier)
        return RequestBody(invocation, len(payload))

    def send(self, bodies: Sequence[Any]) -> list[Result]:
        (invocation,) = bodies
        with tracing.passing_on(invocation.trace):
            return [_result(invocation, self.client.invoke(**self._parameters(invocation)))]

    def send_together(self, batches: Sequence[Sequence[Any]]) -> list[list[Result] | Failure]:
        invocations = [invocation for (invocation,) in batches]
        replies = cast("CompiledClient", self.client).call_together(
            "Invoke", [self._parameters(each) for each in invocations], [each.trace for each in invocations]
        )
        return [
            reply if isinstance(reply, Failure) else [_result(invocation, reply)]
            for invocation, reply in zip(invocations, replies, strict=True)
        ]

    def exists(self, caller_account: str) -> bool | None:
        return self.probe(
            caller_account, lambda: self.client.get_function_configuration(FunctionName=str(self.arn))
        )

    @staticmethod
    def unwrap(request: SchedulerRequest) -> Unwrapped:
        request.allow_only("FunctionName", "InvocationType", "Payload")
        return Unwrapped(request.blob("Payload"), "/Payload")

    def _parameters(self, invocation: _Invocation) -> dict[str, Any]:
        function = f"{self.arn}:{invocation.qualifier}" if invocation.qualifier else str(self.arn)
        return {"FunctionName": function, "InvocationType": invocation.type, "Payload": invocation.payload}


def _result(invocation: _Invocation, reply: Mapping[str, Any]) -> Result:
    if invocation.type == "Event":
        return Accepted(request_id=reply["ResponseMetadata"].get("RequestId", ""))
    answer = text_if_whole(reply["Payload"].read)
    return crash(exact_json.parse_or_none(answer)) if reply.get("FunctionError") else _HANDLED
