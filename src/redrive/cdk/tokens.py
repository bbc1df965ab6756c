"""What can be known, at synthesis, of a value that only CloudFormation will work out."""

import json
import re
from functools import cache
from typing import Any

from aws_cdk import Aws, CfnResource, Fn, IResolvable, Reference, Stack, Token, Tokenization
from aws_cdk.region_info import RegionInfo
from constructs import IConstruct

_TOKEN = re.compile(r"\$\{Token\[[^\]]+\]\}")

_PSEUDO_PARAMETERS = {
    Aws.PARTITION: "aws-us-gov",
    Aws.REGION: "ap-southeast-2",
    Aws.ACCOUNT_ID: "0" * 12,
}
# The longest ARN of each type: 55 characters up to the resource, then the longest name allowed.
_LONGEST_ARN = {
    "AWS::SQS::Queue": 55 + 80,
    "AWS::Lambda::Function": 55 + len("function:") + 64,
    "AWS::Events::Rule": 55 + len("rule//") + 64,
    "AWS::Events::EventBus": 55 + len("event-bus/") + 256,
    "AWS::Events::ApiDestination": 55 + len("api-destination//") + 64 + 36,
    "AWS::Events::Connection": 55 + len("connection//") + 64 + 36,
    "AWS::SNS::Topic": 55 + 256,
    "AWS::Logs::LogGroup": 55 + len("log-group::*") + 512,
    "AWS::ECS::Cluster": 55 + len("cluster/") + 255,
    "AWS::ECS::TaskDefinition": 55 + len("task-definition/:1000000") + 255,
}
_LONGEST_OTHER = 256
SAM_SERVICES = {"AWS::Serverless::Function": "lambda", "AWS::Serverless::StateMachine": "states"}


def referent(text: str) -> CfnResource | None:
    """The resource whose attribute `text` starts with, in whichever stack it is.

    This follows the token itself. Resolving it would give a logical id, which two stacks may share.
    """
    return _target_of(token[0]) if (token := _TOKEN.match(text)) else None


# Each question to CDK is a round trip to Node, and a token never comes to stand for anything else.
@cache
def _target_of(token: str) -> CfnResource | None:
    value = _value_of(token)
    target = value.target if isinstance(value, Reference) else None
    return target if isinstance(target, CfnResource) else None


@cache
def _value_of(token: str) -> IResolvable | None:
    return Tokenization.reverse_complete_string(token)


def whole(text: str) -> IResolvable | None:
    """The token that is all of `text`."""
    return _value_of(text) if _TOKEN.fullmatch(text) else None


def after_first(text: str) -> str:
    """What follows the token that `text` starts with."""
    return _TOKEN.sub("", text, count=1)


def refers_to(text: str, construct: IConstruct) -> bool:
    # By path, since jsii may give two Python objects for one construct.
    resource = referent(text)
    return resource is not None and resource.node.path == construct.node.path


def is_same(arn: str, other: str) -> bool:
    """Whether two ARNs are of one resource. Two references to it may have different tokens."""
    resource = defined(other)
    return arn == other or (resource is not None and refers_to(arn, resource))


@cache
def service(arn: str) -> str | None:
    """The service in an ARN, or None where the whole ARN is a parameter or an import."""
    if resource := referent(arn):
        vendor, name, *_ = resource.cfn_resource_type.split("::")
        if name == "Serverless":
            return SAM_SERVICES.get(resource.cfn_resource_type)
        # The outputs of a nested stack or a custom resource can be the ARN of anything.
        return name.lower() if vendor == "AWS" and name not in ("CloudFormation", "SSM") else None
    match = re.match(r"arn:[^:]*:([a-z0-9-]+):", _TOKEN.sub("?", arn))
    return match[1] if match else None


def defined(arn: str) -> CfnResource | None:
    """The resource that an ARN names, if this app defines it."""
    return referent(arn) if service(arn) else None


def region(arn: str) -> str:
    """The region in an ARN. An import is taken to be in the region of the stack that uses it."""
    if resource := defined(arn):
        return Stack.of(resource).region
    parts = arn.split(":")
    return Aws.REGION if is_opaque(arn) or len(parts) < 4 else parts[3]


def account(name_or_arn: str, stack: Stack) -> str:
    """The account in an ARN. A name is in the stack's own."""
    if resource := defined(name_or_arn):
        return Stack.of(resource).account
    if is_opaque(name_or_arn):
        # The fifth part is an ARN's account, or else the one that is added here.
        return Fn.select(4, Fn.split(":", f"{name_or_arn}::::{stack.account}"))
    parts = name_or_arn.split(":")
    return parts[4] if len(parts) > 5 else stack.account


def stack_name(stack: Stack) -> str:
    # CloudFormation names a nested stack only as it deploys it.
    if parent := stack.nested_stack_parent:
        return f"{stack_name(parent)}{stack.node.path.removeprefix(parent.node.path)}"
    return stack.stack_name


def name_in(arn: str) -> str:
    """The name in the ARN of a cluster, connection or API destination, which follows the first slash."""
    if (resource := defined(arn)) is None:
        return Fn.select(1, Fn.split("/", arn))
    name = getattr(resource, "name", None)
    return name if name and not Token.is_unresolved(name) else resource.ref


def is_opaque(text: str) -> bool:
    """Whether not even the start of `text` is known."""
    return bool(_TOKEN.match(text))


def is_static(text: str) -> bool:
    """Whether any stack of this account and region can state `text`, with no reference to a resource."""
    return all(token in _PSEUDO_PARAMETERS for token in _TOKEN.findall(text))


def differ(one: str, other: str) -> bool:
    """Whether two accounts or regions are already known not to be the same."""
    return one != other and not Token.is_unresolved(one) and not Token.is_unresolved(other)


def widest(text: str) -> str:
    """`text` with each token replaced by as many characters as its value may have."""

    def stand_in(token: re.Match[str]) -> str:
        if token[0] in _PSEUDO_PARAMETERS:
            return _PSEUDO_PARAMETERS[token[0]]
        resource = referent(token[0])
        return "x" * _LONGEST_ARN.get(resource.cfn_resource_type if resource else "", _LONGEST_OTHER)

    return _TOKEN.sub(stand_in, text)


def with_partition(text: str, stack: Stack) -> str:
    """CDK leaves the partition to CloudFormation even where the stack's region settles it."""
    return text.replace(Aws.PARTITION, RegionInfo.get(stack.region).partition or Aws.PARTITION)


def shortest(text: str) -> str:
    """`text` without its tokens."""
    return _TOKEN.sub("", text)


def readable(text: str) -> str:
    """`text` for a message, with a placeholder such as `<Shop/Orders/Resource>` for each token."""

    def placeholder(token: re.Match[str]) -> str:
        if resource := referent(token[0]):
            return f"<{resource.node.path}>"
        pseudo = re.search(r"AWS\.(\w+)", token[0])
        return f"<{pseudo[1] if pseudo else 'known after deployment'}>"

    return _TOKEN.sub(placeholder, text)


def compact(value: Any) -> str:
    """JSON with no white space, its tokens left as they are."""
    return json.dumps(value, separators=(",", ":"))
