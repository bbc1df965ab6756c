"""What a delivery role may do to each type of target. An ARN may be plain text or hold tokens."""

import re
from collections.abc import Iterator

from aws_cdk import Aws, CfnDynamicReference, Fn, SecretValue, Tokenization

from redrive.cdk import tokens
from redrive.cdk.protect.properties import Properties
from redrive.core.deployment import contract
from redrive.core.deployment.contract import Actions, Condition, Permission
from redrive.core.target_types import (
    DELIVERABLE_TYPES,
    STATE_MACHINE_ARN_PARTS,
    STATE_MACHINE_QUALIFIER,
    IamResource,
    TargetType,
    split_state_machine,
    target_type_for,
)


def target_types_of(arn: str) -> list[TargetType]:
    """The types of target that this may be: one, none, or all where the whole ARN is an import."""
    if (service := tokens.service(arn)) is None:
        return list(DELIVERABLE_TYPES)
    if resource := tokens.referent(arn):
        resource_type = resource.cfn_resource_type
        return [each for each in DELIVERABLE_TYPES if resource_type in each.spec.cloudformation_types]
    target_type = target_type_for(service, resource=arn.split(":", 5)[-1])
    return [] if target_type is TargetType.OTHER else [target_type]


def to_deliver(arn: str, definition: str = "") -> Iterator[Permission]:
    """`definition` is that of the ECS task or Batch job, without which neither may be started."""
    # The actions of the other types grant nothing on an ARN of unknown type.
    for target_type in target_types_of(arn):
        yield from to_call(target_type, target_type.spec.delivery_actions, arn, definition)
        if needs_key(target_type, arn):
            yield to_use_keys(target_type.spec.key_actions, target_type.spec.service, tokens.region(arn))


def needs_key(target_type: TargetType, arn: str) -> bool:
    """Whether whoever calls this target may also need its KMS key."""
    spec = target_type.spec
    if spec.key_property:
        return may_have(arn, spec.key_property)
    return spec.assume_key


def to_call(
    target_type: TargetType, actions: Actions, arn: str, definition: str = ""
) -> Iterator[Permission]:
    """The actions, on the target itself unless its service checks them on other resources."""
    if target_type is TargetType.LOGS:
        yield Permission(actions, _log_streams_of(arn))
    elif target_type is TargetType.STATES:
        machine, qualifier = _state_machine_of(arn)
        operator = "StringLike" if qualifier.endswith("*") else "StringEquals"
        only_that = Condition(f"ForAnyValue:{operator}", STATE_MACHINE_QUALIFIER, (qualifier,))
        yield Permission(actions, machine, only_that if qualifier else None)
    elif target_type is TargetType.ECS:
        yield from _to_run_task(actions, arn, definition)
    elif target_type is TargetType.BATCH:
        yield from _to_submit_job(actions, arn, definition)
    elif actions:
        yield Permission(actions, arn)


def _log_streams_of(group: str) -> str:
    # CloudFormation's form of the ARN already ends in :*, and EventBridge's does not.
    return group if tokens.referent(group) else f"{group.removesuffix(':*')}:*"


def _state_machine_of(arn: str) -> IamResource:
    """The state machine of which this may be a version or an alias, with the qualifier if that is known."""
    if not tokens.is_opaque(arn):
        return split_state_machine(arn)
    token, _, qualifier = arn.partition(":")
    resource = tokens.defined(token)
    if qualifier or (resource and resource.cfn_resource_type == "AWS::StepFunctions::StateMachine"):
        return IamResource(token, qualifier)
    if isinstance(Tokenization.reverse_string(arn).first_token, CfnDynamicReference | SecretValue):
        return IamResource(arn)  # CloudFormation would split the reference, and not its value.
    # An import may be the ARN of anything, and selecting a part that it lacks would fail the deployment.
    parts = Fn.split(":", arn if resource else arn + ":" * STATE_MACHINE_ARN_PARTS)
    machine = Fn.join(":", [Fn.select(n, parts) for n in range(STATE_MACHINE_ARN_PARTS)])
    return IamResource(machine, Fn.select(STATE_MACHINE_ARN_PARTS, parts) if resource else "")


def _to_run_task(actions: Actions, cluster: str, definition: str) -> Iterator[Permission]:
    if not definition:
        return
    for arn in _revisions(definition, "ecs", "task-definition", cluster):
        yield Permission(actions, arn, contract.on_cluster(cluster))
    tasks = _in_region_of(cluster, "ecs", f"task/{tokens.name_in(cluster)}/*")
    yield contract.to_tag_tasks(tasks)
    yield from map(contract.to_pass_to_tasks, _roles_of(definition))


def _to_submit_job(actions: Actions, queue: str, definition: str) -> Iterator[Permission]:
    if not definition:
        return
    for arn in (queue, *_revisions(definition, "batch", "job-definition", queue)):
        yield Permission(actions, arn)


def to_use_keys(actions: Actions, service: str, region: str) -> Permission:
    return contract.to_use_keys(actions, service, Aws.PARTITION, region)


def may_have(arn: str, name: str) -> bool:
    """Whether a resource has this property, or is imported and so cannot be known not to."""
    resource = tokens.defined(arn)
    return resource is None or Properties(resource).get(name) is not None


def _revisions(definition: str, service: str, type_: str, target: str) -> list[str]:
    """A definition may be given by name or ARN, and without a revision it means the latest."""
    if tokens.is_opaque(definition):
        return [definition]
    arn = definition
    if not arn.startswith("arn:"):
        arn = _in_region_of(target, service, f"{type_}/{definition}")
    return [arn] if re.search(r":\d+$", arn) else [arn, f"{arn}:*"]


def _in_region_of(arn: str, service: str, resource: str) -> str:
    return f"arn:{Aws.PARTITION}:{service}:{tokens.region(arn)}:*:{resource}"


def _roles_of(definition: str) -> list[str]:
    if (resource := tokens.defined(definition)) is None:
        return []
    # CDK's own class gives the resource an execution role that is lazy, and may come to nothing.
    owner = resource.node.scope
    if task_role := getattr(owner, "task_role", None):
        return [role.role_arn for role in (task_role, getattr(owner, "execution_role", None)) if role]
    properties = Properties(resource)
    return [arn for name in ("TaskRoleArn", "ExecutionRoleArn") if (arn := properties.text(name))]
