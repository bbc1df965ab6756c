"""A Step Functions state machine, standard or express."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError

from redrive.aws.delivery.targets.base import KIB, RequestBody, RequestInput, Result, Target
from redrive.aws.errors import code_of
from redrive.core.delivery.request import Accepted
from redrive.core.origins.scheduler_request import SchedulerRequest, Unwrapped
from redrive.core.target_types import TargetType, split_state_machine

if TYPE_CHECKING:
    from types_boto3_stepfunctions import SFNClient


class StepFunctionsTarget(Target):
    """Starts one execution for each letter, named by the letter's token."""

    target_type = TargetType.STATES
    service = "stepfunctions"
    client: "SFNClient"
    max_bytes = 256 * KIB

    def build_request(self, request_input: RequestInput) -> RequestBody:
        payload = request_input.parsed.payload
        body = {"name": request_input.token, "input": payload}
        if trace := request_input.parsed.trace:
            body["traceHeader"] = trace
        return RequestBody(body, len(payload.encode()))

    def send(self, bodies: Sequence[Any]) -> list[Result]:
        (body,) = bodies
        try:
            self.client.start_execution(stateMachineArn=str(self.arn), **body)
        except ClientError as error:
            # Only an earlier try of this letter can have taken its name.
            if code_of(error) == "ExecutionAlreadyExists":
                return [Accepted(f"earlier, as execution {body['name']}")]
            raise
        return [Accepted(f"as execution {body['name']}")]

    def exists(self, caller_account: str) -> bool | None:
        arn = str(self.arn)
        qualifier = split_state_machine(arn).qualifier
        if qualifier and not qualifier.isdigit():
            return self.probe(
                caller_account, lambda: self.client.describe_state_machine_alias(stateMachineAliasArn=arn)
            )
        # Its definition may be encrypted, and would take the key.
        return self.probe(
            caller_account,
            lambda: self.client.describe_state_machine(stateMachineArn=arn, includedData="METADATA_ONLY"),
        )

    @staticmethod
    def unwrap(request: SchedulerRequest) -> Unwrapped:
        request.allow_only("StateMachineArn", "Name", "Input")
        return Unwrapped(request.text("Input", "{}"), "/Input")
