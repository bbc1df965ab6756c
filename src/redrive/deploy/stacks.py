"""Redrive's stacks as CloudFormation has them now."""

import json
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from botocore.exceptions import ClientError

from redrive.aws.clients import Clients
from redrive.aws.errors import code_of
from redrive.aws.operator.deployment import Deployment
from redrive.core.deployment import stack_names
from redrive.core.errors import RedriveError
from redrive.deploy import template as templates
from redrive.deploy.template import Template

# Nothing of such a stack is in use, and the CDK CLI deletes it before it tries again.
_NEVER_CREATED = ("REVIEW_IN_PROGRESS", "ROLLBACK_COMPLETE", "ROLLBACK_FAILED")
_SETTLED = ("CREATE_COMPLETE", "UPDATE_COMPLETE", "UPDATE_ROLLBACK_COMPLETE", "IMPORT_COMPLETE")
_POLL_SECONDS = 2


@dataclass(frozen=True)
class LiveStack:
    """A stack that exists, in whatever state."""

    clients: Clients
    region: str
    described: dict[str, Any]

    @property
    def name(self) -> str:
        return str(self.described["StackName"])

    @property
    def label(self) -> str:
        return f"{self.name} in {self.region}"

    @property
    def status(self) -> str:
        return str(self.described["StackStatus"])

    @property
    def was_created(self) -> bool:
        return self.status not in _NEVER_CREATED

    @property
    def is_settled(self) -> bool:
        """Whether its resources are what its template says."""
        return self.status in _SETTLED

    @property
    def is_busy(self) -> bool:
        return self.status.endswith("_IN_PROGRESS") and self.was_created

    @property
    def outputs(self) -> dict[str, str]:
        return {each["OutputKey"]: each["OutputValue"] for each in self.described.get("Outputs", [])}

    @property
    def cloudformation(self) -> Any:
        return self.clients("cloudformation", self.region)

    @cached_property
    def template(self) -> Template:
        """Empty if it is not JSON, and so not Redrive's."""
        if self.status == "REVIEW_IN_PROGRESS":
            return {}
        body = self.cloudformation.get_template(StackName=self.name)["TemplateBody"]
        # botocore parses JSON into ordered dictionaries, to which the order of keys would be a change.
        return json.loads(json.dumps(body)) if isinstance(body, dict) else {}

    @cached_property
    def resources(self) -> list[dict[str, Any]]:
        pages = self.cloudformation.get_paginator("list_stack_resources").paginate(StackName=self.name)
        return [each for page in pages for each in page["StackResourceSummaries"]]

    def physical_ids(self, type: str) -> list[str]:
        return [
            each["PhysicalResourceId"]
            for each in self.resources
            if each["ResourceType"] == type
            and each.get("PhysicalResourceId")
            and each["ResourceStatus"] != "DELETE_COMPLETE"
        ]

    @property
    def deployment_name(self) -> str:
        """Empty unless Redrive's own app made this stack."""
        is_ours = self.template.get("Description") == stack_names.DESCRIPTION
        return templates.deployment_name(self.template) if is_ours else ""

    @property
    def other_owner(self) -> str:
        """What manages this stack, unless that is `redrive deploy` or a checkout's app."""
        if templates.CODE_BUCKET in self.template.get("Parameters", {}):
            return "the tool that deployed its plain template"
        has_own_key = templates.has_customer_key(self.template)  # No setting can give it one.
        is_ours = self.deployment_name and self.name in stack_names.possible_in(self.region)
        return "" if is_ours and not has_own_key else "the app that deployed it"

    def require_idle(self) -> None:
        if self.is_busy:
            raise RedriveError(
                f"The stack {self.label} is {self.status}. Run this again when CloudFormation has finished."
            )

    def delete(self) -> None:
        """Wait until it is gone. CloudFormation uses the role with which the stack was deployed."""
        id = self.described["StackId"]
        self.cloudformation.delete_stack(StackName=id)
        while now := find(self.clients, self.region, id):
            if not now.is_busy:
                reasons = [
                    f"{each['LogicalResourceId']}: {each.get('ResourceStatusReason', '')}"
                    for each in now.resources
                    if each["ResourceStatus"] == "DELETE_FAILED"
                ]
                why = "; ".join(reasons) or now.described.get("StackStatusReason", "no reason was given")
                raise RedriveError(
                    f"The stack {self.label} was not deleted, and is {now.status}: {why.rstrip('.')}. "
                    "Fix that, and run this again."
                )
            time.sleep(_POLL_SECONDS)


def find(clients: Clients, region: str, name: str) -> LiveStack | None:
    try:
        (described,) = clients("cloudformation", region).describe_stacks(StackName=name)["Stacks"]
    except ClientError as error:
        if code_of(error) == "ValidationError":  # All that CloudFormation says of a missing stack.
            return None
        raise
    return None if described["StackStatus"] == "DELETE_COMPLETE" else LiveStack(clients, region, described)


def holding(deployment: Deployment) -> LiveStack | None:
    """The stack of a deployment, whoever deployed it."""
    clients, region = deployment.clients, deployment.region
    for name in stack_names.possible_in(region):
        if (stack := find(clients, region, name)) and stack.deployment_name == deployment.names.deployment:
            return stack
    owner = dispatch_function(deployment).get("Tags", {}).get("aws:cloudformation:stack-name")
    return find(clients, region, owner) if owner else None


def dispatch_function(deployment: Deployment) -> dict[str, Any]:
    """What Lambda says of it. Empty if there is none."""
    lambda_ = deployment.clients("lambda")
    try:
        return dict(lambda_.get_function(FunctionName=deployment.names.function("dispatch")))
    except lambda_.exceptions.ResourceNotFoundException:
        return {}
