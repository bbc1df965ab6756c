"""A task on an ECS cluster."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from botocore.exceptions import ClientError
from botocore.model import ListShape, Shape, StructureShape

from redrive.aws.delivery.targets.base import (
    RequestBody,
    RequestInput,
    Result,
    Target,
    camel_case,
    field_names,
)
from redrive.aws.errors import code_of, failure_of
from redrive.core.delivery.request import Accepted, Unsendable
from redrive.core.letters.enums import Cause
from redrive.core.letters.failure import Failure
from redrive.core.target_types import TargetType

if TYPE_CHECKING:
    from types_boto3_ecs import ECSClient

_RENAMED = {"taskDefinitionArn": "taskDefinition", "taskCount": "count"}
# Why a task was not placed, by what the reason contains; the first match wins.
_REASONS = {
    "RESOURCE:": Failure(Cause.THROTTLED, "no instance has room for the task"),
    "Capacity is unavailable": Failure(Cause.THROTTLED, "no capacity for the task"),
    "reached the limit": Failure(Cause.THROTTLED, "the account runs as many tasks as it may"),
    "AGENT": Failure(Cause.TRANSIENT, "the container agent is disconnected"),
    "MISSING": Failure(Cause.MISSING, "the cluster or an instance is missing"),
    "INACTIVE": Failure(Cause.MISSING, "the cluster or an instance is inactive"),
}
_NOT_PLACED = Failure(Cause.UNKNOWN, "the task could not be placed")


class EcsTarget(Target):
    """Calls RunTask for each letter, with the parameters of the rule's target."""

    target_type = TargetType.ECS
    service = "ecs"
    client: "ECSClient"
    max_bytes = 8192  # Of overrides.

    def build_request(self, request_input: RequestInput) -> RequestBody:
        if "EcsParameters" not in request_input.parameters:
            raise Unsendable("nothing names a task definition; make the cluster a target of the rule")
        given = camel_case(request_input.resolve(request_input.parameters["EcsParameters"]))
        body = {_RENAMED.get(name, name): value for name, value in given.items()}
        body |= {"clientToken": request_input.token, "startedBy": "redrive"}
        # EventBridge ignores the fields that an override does not have.
        fields = request_input.fields(field_names(self.client, "TaskOverride"), ignore_others=True)
        overrides = _known_fields(fields, self.client.meta.service_model.shape_for("TaskOverride"))
        if overrides:
            body["overrides"] = overrides
        return RequestBody(body, len(json.dumps(overrides, ensure_ascii=False, separators=(",", ":"))))

    def send(self, bodies: Sequence[Any]) -> list[Result]:
        try:
            reply = self.client.run_task(cluster=str(self.arn), **bodies[0])
        except ClientError as error:
            # An earlier try of this letter started these, with parameters that have changed since.
            tasks = cast(list[str], error.response.get("resourceIds", []))
            if code_of(error) != "ConflictException":
                raise
            if tasks:
                return [Accepted(f"earlier, as {_task_names(tasks)}")]
            return [replace(failure_of(error), token_is_spent=True)]
        return [_result(reply, bodies[0].get("count", 1))]


def _known_fields(value: Any, shape: Shape) -> Any:
    if isinstance(shape, StructureShape) and isinstance(value, dict):
        members = shape.members
        return {key: _known_fields(each, members[key]) for key, each in value.items() if key in members}
    if isinstance(shape, ListShape) and isinstance(value, list):
        return [_known_fields(each, shape.member) for each in value]
    return value


def _result(reply: Mapping[str, Any], wanted: int) -> Result:
    started = [task["taskArn"] for task in reply.get("tasks", ())]
    reasons = "; ".join(each.get("reason", "") for each in reply.get("failures", ()))
    if started and not reply.get("failures"):
        return Accepted(f"as {_task_names(started)}")
    if started:
        # A retry could start these again, so the cause is one that waits for a person.
        signature = f"only some of {wanted} tasks started; start the rest yourself, and discard it"
        return Failure(Cause.REJECTED, signature, text=f"Started {_task_names(started)}. The rest: {reasons}")
    found = next((failure for words, failure in _REASONS.items() if words in reasons), _NOT_PLACED)
    return Failure(found.cause, found.signature, text=reasons, token_is_spent=True)


def _task_names(tasks: Sequence[str]) -> str:
    return ", ".join(f"task {arn.rpartition('/')[2]}" for arn in tasks)
