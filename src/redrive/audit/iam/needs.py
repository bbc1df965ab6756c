"""The calls that delivering one letter takes, and whether a role may make them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from redrive.audit.iam import access
from redrive.audit.iam.policies import Truth
from redrive.audit.snapshot import Resource, Role, ScannedDestination, ScannedTarget, Snapshot
from redrive.core import arn as arns
from redrive.core.target_types import TargetType, iam_resource_of, target_type_of

# For the other types, delivery goes on without all but the first of their actions.
_NEED_EVERY_ACTION = (TargetType.LOGS, TargetType.BUS)


@dataclass(frozen=True)
class Need:
    """One call. `policies` are those of the resource itself, which may admit the role."""

    action: str
    resource: str
    policies: tuple[str, ...] = ()
    via: str = ""
    qualifier: str = ""
    context: Mapping[str, str] = field(default_factory=dict)

    def is_met_by(self, role: Role) -> Truth:
        # A role's call has no service behind it, so a statement that is meant for EventBridge is not its.
        context = {
            "aws:sourcearn": None,
            "aws:sourceaccount": None,
            "aws:sourceowner": arns.of(role.arn).account,
            **self.context,
        }
        return access.through_role(
            role, self.policies, self.action, self.resource, self.via, self.qualifier, context
        ).admits


def to_read(rule: str) -> list[Need]:
    return [Need(action, rule) for action in ("events:DescribeRule", "events:ListTargetsByRule")]


def to_send(snapshot: Snapshot, arn: str) -> Iterator[Need]:
    """The calls that reach a target which is described by its ARN alone, such as a queue."""
    target_type, resource = target_type_of(arn), snapshot.resources.get(arn, Resource())
    actions, (checked_on, qualifier) = target_type.spec.delivery_actions, iam_resource_of(arn)
    for action in actions if target_type in _NEED_EVERY_ACTION else actions[:1]:
        yield Need(action, checked_on, resource.policies, qualifier=qualifier)
    if (key := snapshot.keys.get(resource.key)) and not key.aws_managed:
        for action in target_type.spec.key_actions:
            yield Need(action, key.arn, (key.policy,), via=target_type.spec.service)


def to_deliver(snapshot: Snapshot, target: ScannedTarget) -> Iterator[Need]:
    """The calls that reach a rule's target, apart from starting the relay."""
    resource, task = snapshot.resources.get(target.arn), snapshot.tasks.get(target.definition)
    if target.target_type is TargetType.API_DESTINATION:
        yield Need("events:DescribeApiDestination", target.arn)
        if isinstance(resource, ScannedDestination) and resource.connection:
            yield Need("events:DescribeConnection", resource.connection)
    elif target.target_type is TargetType.ECS:
        if target.definition:
            yield Need("ecs:RunTask", _with_revision(target.definition), context={"ecs:cluster": target.arn})
        for role in task.roles if task else ():
            yield Need("iam:PassRole", role, context={"iam:passedtoservice": "ecs-tasks.amazonaws.com"})
    else:
        yield from to_send(snapshot, target.arn)
        if target.definition:
            yield Need("batch:SubmitJob", _with_revision(target.definition))


def of_relay(relay: str, destination: ScannedDestination) -> list[Need]:
    """What the relay's own role needs."""
    url = destination.endpoint.partition("?")[0]
    return [
        Need("events:RetrieveConnectionCredentials", destination.connection),
        Need("states:InvokeHTTPEndpoint", relay, context={"states:httpendpoint": url}),
    ]


def _with_revision(definition: str) -> str:
    """A definition with none means whichever is the latest, so only a grant on all of them will do."""
    return definition if arns.without_revision(definition) != definition else f"{definition}:*"
