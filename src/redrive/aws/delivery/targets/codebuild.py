"""A build of a CodeBuild project."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from redrive.aws.delivery.targets.base import MIB, RequestBody, RequestInput, Result, Target, field_names
from redrive.core.delivery.request import Accepted
from redrive.core.origins.scheduler_request import NO_OVERRIDES, SchedulerRequest, Unwrapped
from redrive.core.target_types import TargetType

if TYPE_CHECKING:
    from types_boto3_codebuild import CodeBuildClient

_SET_BY_REDRIVE = {"projectName", "idempotencyToken"}


class CodeBuildTarget(Target):
    """Calls StartBuild for each letter."""

    target_type = TargetType.CODEBUILD
    service = "codebuild"
    client: "CodeBuildClient"
    max_bytes = MIB

    def build_request(self, request_input: RequestInput) -> RequestBody:
        fields = request_input.fields(field_names(self.client, "StartBuildInput") - _SET_BY_REDRIVE)
        return RequestBody({**fields, "idempotencyToken": request_input.token}, len(json.dumps(fields)))

    def send(self, bodies: Sequence[Any]) -> list[Result]:
        reply = self.client.start_build(projectName=self.arn.name, **bodies[0])
        return [Accepted(f"as build {reply['build']['id']}")]

    @staticmethod
    def unwrap(request: SchedulerRequest) -> Unwrapped:
        request.allow_only("ProjectName", "IdempotencyToken")
        return NO_OVERRIDES
