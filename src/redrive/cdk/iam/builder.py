"""A role's permissions, gathered one by one and written as few statements."""

from collections import defaultdict
from collections.abc import Sequence

from aws_cdk import aws_iam as iam
from constructs import Construct

from redrive.cdk import tokens
from redrive.core.deployment.contract import Actions, Condition, Permission
from redrive.core.errors import InputError

INLINE_LIMIT = 10_240  # For all of a role's inline policies together.
_MANAGED_LIMIT = 6_144
_MANAGED_POLICIES = 10


class PolicyBuilder:
    """Collects permissions, and writes those with the same actions and condition as one statement."""

    def __init__(self) -> None:
        self._resources: dict[tuple[Actions, Condition | None], list[str]] = defaultdict(list)

    def add(self, *permissions: Permission) -> None:
        for actions, resource, condition in permissions:
            if resource not in (resources := self._resources[actions, condition]):
                resources.append(resource)

    def statements(self) -> list[iam.PolicyStatement]:
        return [
            iam.PolicyStatement(
                actions=list(actions),
                resources=resources,
                conditions={when.operator: {when.key: list(when.values)}} if when else None,
            )
            for (actions, when), resources in self._resources.items()
        ]

    def size(self) -> int:
        """The most characters that the document can come to."""
        statements = [statement.to_statement_json() for statement in self.statements()]
        return _size({"Version": "2012-10-17", "Statement": statements})

    def write(self, scope: Construct, id: str, role: iam.IRole, *, may_spill: bool) -> Sequence[Construct]:
        """As an inline policy or, if they are too many for one and `may_spill`, as managed ones."""
        if may_spill and self.size() > INLINE_LIMIT:
            return self.attach(scope, id, role)
        statements = self.statements()
        return [iam.Policy(scope, id, roles=[role], statements=statements)] if statements else []

    def attach(self, scope: Construct, id: str, role: iam.IRole) -> list[iam.ManagedPolicy]:
        """Give a role these permissions in as many managed policies as they fill."""
        parts = self._split()
        if len(parts) > _MANAGED_POLICIES:
            raise InputError(
                f"{scope.node.path} needs {len(parts)} managed policies, and a role may have "
                f"{_MANAGED_POLICIES}. Use wildcards in the queue's rules and targets, or give it a `role`."
            )
        return [
            iam.ManagedPolicy(scope, f"{id}{number}", roles=[role], statements=part.statements())
            for number, part in enumerate(parts, 1)
        ]

    def _split(self) -> list["PolicyBuilder"]:
        parts: list[PolicyBuilder] = []
        room = 0
        for (actions, when), resources in self._resources.items():
            # Its share of the document, and a statement without its resources.
            frame = _size([actions, when]) + 100
            room -= frame
            for resource in resources:
                needed = _size(resource) + 1
                room -= needed
                if room < 0:
                    parts.append(PolicyBuilder())
                    room = _MANAGED_LIMIT - frame - needed
                parts[-1].add(Permission(actions, resource, when))
        return parts


def _size(value: object) -> int:
    return len(tokens.widest(tokens.compact(value)))
