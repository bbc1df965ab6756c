"""An execution of a CodePipeline pipeline."""

import json
from collections.abc import Sequence
from typing import Any

from redrive.aws.delivery.targets.base import MIB, RequestBody, RequestInput, Result, Target
from redrive.core.delivery.request import Accepted

_MAPPED = ("variables", "sourceRevisions")


class Pipeline(Target):
    service = "codepipeline"
    max_bytes = MIB

    def build_request(self, request_input: RequestInput) -> RequestBody:
        # The API takes only lists, and one object can mean nothing but a list of one.
        fields = {
            name: [value] if isinstance(value, dict) else value
            for name, value in request_input.fields(_MAPPED).items()
        }
        return RequestBody({**fields, "clientRequestToken": request_input.token}, len(json.dumps(fields)))

    def send(self, requests: Sequence[Any]) -> list[Result]:
        reply = self.client.start_pipeline_execution(name=self.arn.resource, **requests[0])
        return [Accepted(f"as execution {reply['pipelineExecutionId']}")]
