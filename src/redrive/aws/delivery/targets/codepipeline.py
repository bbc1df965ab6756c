"""An execution of a CodePipeline pipeline."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from redrive.aws.delivery.targets.base import MIB, RequestBody, RequestInput, Result, Target
from redrive.core.delivery.request import Accepted
from redrive.core.origins.scheduler_request import NO_OVERRIDES, SchedulerRequest, Unwrapped
from redrive.core.target_types import TargetType

if TYPE_CHECKING:
    from types_boto3_codepipeline import CodePipelineClient

_PAYLOAD_FIELDS = ("variables", "sourceRevisions")


class CodePipelineTarget(Target):
    """Calls StartPipelineExecution for each letter."""

    target_type = TargetType.CODEPIPELINE
    service = "codepipeline"
    client: "CodePipelineClient"
    max_bytes = MIB

    def build_request(self, request_input: RequestInput) -> RequestBody:
        # The API takes only lists, and one object can mean nothing but a list of one.
        fields = {
            name: [value] if isinstance(value, dict) else value
            for name, value in request_input.fields(_PAYLOAD_FIELDS).items()
        }
        return RequestBody({**fields, "clientRequestToken": request_input.token}, len(json.dumps(fields)))

    def send(self, bodies: Sequence[Any]) -> list[Result]:
        reply = self.client.start_pipeline_execution(name=self.arn.resource, **bodies[0])
        return [Accepted(f"as execution {reply['pipelineExecutionId']}")]

    def exists(self, caller_account: str) -> bool | None:
        return self.probe(caller_account, lambda: self.client.get_pipeline(name=self.arn.resource))

    @staticmethod
    def unwrap(request: SchedulerRequest) -> Unwrapped:
        request.allow_only("Name", "ClientRequestToken")
        return NO_OVERRIDES
