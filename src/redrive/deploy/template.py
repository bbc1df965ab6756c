"""What Redrive reads in a CloudFormation template."""

import json
from collections.abc import Mapping
from itertools import groupby
from typing import Any, NamedTuple

Template = dict[str, Any]

BUCKET = "AWS::S3::Bucket"
BUCKET_POLICY = "AWS::S3::BucketPolicy"
FUNCTION = "AWS::Lambda::Function"
MAPPING = "AWS::Lambda::EventSourceMapping"
QUEUE = "AWS::SQS::Queue"
TABLE = "AWS::DynamoDB::Table"

CODE_BUCKET = "CodeBucket"  # The parameter that only a plain template has.


class Changes(NamedTuple):
    """The logical ids of the resources that an update touches."""

    added: list[str]
    changed: list[str]
    removed: list[str]


def resources(template: Template, type: str = "") -> dict[str, dict[str, Any]]:
    """By logical id, without the CDK's note of its own version."""
    return {
        id: resource
        for id, resource in template.get("Resources", {}).items()
        if type in ("", resource["Type"]) and resource["Type"] != "AWS::CDK::Metadata"
    }


def changes(before: Template, after: Template) -> Changes:
    old, new = resources(before), resources(after)
    return Changes(
        added=[id for id in new if id not in old],
        changed=[id for id in new if id in old and new[id] != old[id]],
        removed=[id for id in old if id not in new],
    )


def resolved(template: Template, pseudo_parameters: Mapping[str, str]) -> Template:
    """With such things as AWS::Region written out.

    CloudFormation compares values, and not their spelling. The first [[queue]] in the settings makes the
    CDK write them out, which would otherwise look like a new name for the bucket and every role.
    """

    def resolve(node: dict[str, Any]) -> Any:
        match node:
            case {"Ref": str(name)} if name in pseudo_parameters:
                return pseudo_parameters[name]
            case {"Fn::Sub": str(text)}:
                for name, value in pseudo_parameters.items():
                    text = text.replace(f"${{{name}}}", value)
                return {"Fn::Sub": text} if "${" in text else text
            case {"Fn::Join": ["", list(parts)]}:
                joined: list[Any] = []
                for is_text, run in groupby(parts, key=lambda part: isinstance(part, str)):
                    neighbours = list(run)
                    joined += ["".join(neighbours)] if is_text else neighbours
                return joined[0] if len(joined) == 1 else {"Fn::Join": ["", joined]}
        return node

    return dict(json.loads(json.dumps(template), object_hook=resolve))


def queues_read(template: Template) -> set[str]:
    """The names of the DLQs that its mappings read. The template must have been `resolved`."""
    names = set()
    for mapping in resources(template, MAPPING).values():
        match mapping["Properties"]["EventSourceArn"]:
            case {"Fn::GetAtt": [id, _]}:
                names.add(template["Resources"][id].get("Properties", {}).get("QueueName", id))
            case str(arn):
                names.add(arn.rpartition(":")[2])
    return names


def has_customer_key(template: Template) -> bool:
    """A reattached ledger is not in the template, but the DLQs and the topic have the same key."""
    properties = (each.get("Properties", {}) for each in resources(template).values())
    return any(
        "KmsMasterKeyId" in each or "KMSMasterKeyId" in each.get("SSESpecification", {})
        for each in properties
    )


def is_retained(resource: dict[str, Any]) -> bool:
    return str(resource.get("DeletionPolicy")).startswith("Retain")


def deployment_name(template: Template) -> str:
    """Empty if the template has none of Redrive's functions."""
    for function in resources(template, FUNCTION).values():
        variables = function["Properties"].get("Environment", {}).get("Variables", {})
        if name := variables.get("REDRIVE_DEPLOYMENT"):
            return str(name)
    return ""
