"""A job on an AWS Batch queue. SubmitJob takes no idempotency token."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from redrive.aws.delivery.targets.base import KIB, RequestBody, RequestInput, Result, Target, camel_case
from redrive.core.delivery.request import Accepted, Unsendable
from redrive.core.target_types import TargetType

if TYPE_CHECKING:
    from types_boto3_batch import BatchClient

_PAYLOAD_FIELDS = ("Parameters", "ContainerOverrides", "DependsOn")


class BatchTarget(Target):
    """Calls SubmitJob for each letter, with the parameters of the rule's target."""

    target_type = TargetType.BATCH
    service = "batch"
    client: "BatchClient"
    max_bytes = 30 * KIB

    def build_request(self, request_input: RequestInput) -> RequestBody:
        if "BatchParameters" not in request_input.parameters:
            raise Unsendable("nothing names a job definition; make the job queue a target of the rule")
        fields = request_input.fields(_PAYLOAD_FIELDS)
        body = camel_case(fields | request_input.parameters["BatchParameters"])
        if "Parameters" in fields:
            body["parameters"] = fields["Parameters"]  # These names are the user's own.
        return RequestBody(body, len(json.dumps(body)))

    def send(self, bodies: Sequence[Any]) -> list[Result]:
        reply = self.client.submit_job(jobQueue=str(self.arn), **bodies[0])
        return [Accepted(f"as job {reply['jobId']}")]
