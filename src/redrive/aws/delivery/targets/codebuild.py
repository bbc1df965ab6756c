"""A build of a CodeBuild project."""

import json
from collections.abc import Sequence
from typing import Any

from redrive.aws.delivery.targets.base import MIB, RequestBody, RequestInput, Result, Target
from redrive.core.delivery.request import Accepted

_OURS = {"projectName", "idempotencyToken"}


class Project(Target):
    service = "codebuild"
    max_bytes = MIB

    def build_request(self, request_input: RequestInput) -> RequestBody:
        known = self.client.meta.service_model.operation_model("StartBuild").input_shape.members
        fields = request_input.fields(known.keys() - _OURS)
        return RequestBody({**fields, "idempotencyToken": request_input.token}, len(json.dumps(fields)))

    def send(self, requests: Sequence[Any]) -> list[Result]:
        reply = self.client.start_build(projectName=self.arn.name, **requests[0])
        return [Accepted(f"as build {reply['build']['id']}")]
