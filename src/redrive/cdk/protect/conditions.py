"""What exists only under a CloudFormation condition may be named only under that condition."""

from functools import cache

from aws_cdk import Aws, CfnResource, Fn

from redrive.cdk import tokens

When = tuple[tuple[str, bool], ...]
"""The logical ids of some conditions, each with the value that it must have. Empty means always."""

# A policy may not have an empty list, and no bus can have this name.
_NOTHING = f"arn:{Aws.PARTITION}:events:{Aws.REGION}:{Aws.ACCOUNT_ID}:event-bus/@absent"


@cache  # Equal values must give one token, for a policy to list it once.
def guarded(arn: str, when: When, otherwise: str = _NOTHING) -> str:
    """The ARN while the conditions hold, and otherwise one that matches nothing."""
    if tokens.is_static(arn):
        return arn
    for condition, holds in reversed(when):
        arn = Fn.condition_if(condition, *((arn, otherwise) if holds else (otherwise, arn))).to_string()
    return arn


def apply(resource: CfnResource, when: When) -> None:
    """Make a resource exist only with another. `when` is the other's, so has at most one condition."""
    for condition, _ in when:
        resource.add_override("Condition", condition)
