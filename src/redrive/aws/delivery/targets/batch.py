"""A job on an AWS Batch queue. SubmitJob takes no idempotency token."""

import json
from collections.abc import Sequence
from typing import Any

from redrive.aws.delivery.targets.base import KIB, RequestBody, RequestInput, Result, Target, camel_case
from redrive.core.delivery.request import Accepted, Unsendable

_MAPPED = ("Parameters", "ContainerOverrides", "DependsOn")


class JobQueue(Target):
    service = "batch"
    max_bytes = 30 * KIB

    def build_request(self, request_input: RequestInput) -> RequestBody:
        if "BatchParameters" not in request_input.parameters:
            raise Unsendable("nothing names a job definition; make the job queue a target of the rule")
        fields = request_input.fields(_MAPPED)
        request = camel_case(fields | request_input.parameters["BatchParameters"])
        if "Parameters" in fields:
            request["parameters"] = fields["Parameters"]  # These names are the user's own.
        return RequestBody(request, len(json.dumps(request)))

    def send(self, requests: Sequence[Any]) -> list[Result]:
        reply = self.client.submit_job(jobQueue=str(self.arn), **requests[0])
        return [Accepted(f"as job {reply['jobId']}")]
