"""A Step Functions state machine, standard or express."""

from collections.abc import Sequence
from typing import Any

from botocore.exceptions import ClientError

from redrive.aws.delivery.targets.base import KIB, RequestBody, RequestInput, Result, Target
from redrive.aws.errors import code_of
from redrive.core.delivery.request import Accepted


class StateMachine(Target):
    service = "stepfunctions"
    max_bytes = 256 * KIB

    def build_request(self, request_input: RequestInput) -> RequestBody:
        payload = request_input.parsed.payload
        return RequestBody({"name": request_input.token, "input": payload}, len(payload.encode()))

    def send(self, requests: Sequence[Any]) -> list[Result]:
        (request,) = requests
        try:
            self.client.start_execution(stateMachineArn=str(self.arn), **request)
        except ClientError as error:
            # Only an earlier try of this letter can have taken its name.
            if code_of(error) == "ExecutionAlreadyExists":
                return [Accepted(f"earlier, as execution {request['name']}")]
            raise
        return [Accepted(f"as execution {request['name']}")]
