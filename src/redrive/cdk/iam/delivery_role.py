"""The role under which dispatch delivers one DLQ's letters."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from aws_cdk import Annotations, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sqs as sqs
from aws_cdk import aws_ssm as ssm
from constructs import Construct

from redrive.cdk import tokens
from redrive.cdk.iam import function_roles, grants
from redrive.cdk.iam.builder import PolicyBuilder
from redrive.cdk.protect.conditions import When, guarded
from redrive.cdk.protect.properties import Properties
from redrive.cdk.protect.relay import Relay
from redrive.core.deployment import contract
from redrive.core.deployment.contract import Permission
from redrive.core.deployment.names import Names
from redrive.core.target_types import TargetType

PARAMETER_LIMIT = 4_096  # The characters in a standard SSM parameter.


def announce(
    scope: Construct, names: Names, queue: sqs.IQueue, role_arn: str, relay: Relay | None = None
) -> ssm.CfnParameter:
    """Tell dispatch which role delivers a queue's letters."""
    return ssm.CfnParameter(
        scope,
        "Parameter",
        name=names.role_parameter(queue.env.account, queue.queue_name),
        type="String",
        value=tokens.compact({"role": role_arn} | ({"relay": relay.arn} if relay else {})),
        description=contract.PARAMETER_DESCRIPTION,
    )


class DeliveryRole(Construct):
    """The IAM role that dispatch assumes for one DLQ, and the parameter that names it.

    It reaches only that DLQ's sources and their targets, so a forged letter can reach no others.
    An ARN may be plain text or hold tokens.
    """

    def __init__(self, scope: Construct, id: str, *, names: Names, queue: sqs.IQueue) -> None:
        super().__init__(scope, id)
        self._policy = PolicyBuilder()
        self._unseen = 0
        self._when: When = ()
        self._relay: Relay | None = None
        self._imported_destinations: list[str] = []

        # A role named as the principal would lose this trust on being recreated.
        dispatch = function_roles.function_role_arn(Stack.of(self), names, "dispatch")
        self.role = iam.Role(
            self,
            "Role",
            path=names.path,
            description=contract.ROLE_DESCRIPTION,
            assumed_by=iam.AccountRootPrincipal().with_conditions(
                {"ArnEquals": {"aws:PrincipalArn": dispatch}}
            ),
        )
        self.parameter = announce(self, names, queue, self.role.role_arn)
        self._announced: dict[str, object] = {"role": self.role.role_arn}

    @contextmanager
    def only(self, when: When) -> Iterator[None]:
        """What is allowed meanwhile exists only under these CloudFormation conditions."""
        before, self._when = self._when, when
        try:
            yield
        finally:
            self._when = before

    def allow(self, *permissions: Permission) -> None:
        for actions, resource, condition in permissions:
            values = tuple(guarded(value, self._when) for value in condition.values) if condition else ()
            guarded_condition = condition._replace(values=values) if condition else None
            self._policy.add(Permission(actions, guarded(resource, self._when), guarded_condition))

    def announce_function(self, arn: str | None) -> None:
        """Tell triage which function writes to the queue, since a function's DLQ messages do not say."""
        self._announce("function", arn)

    def announce_teams(self, of_queue: str, sources: Mapping[str, Sequence[str]]) -> None:
        self._announce("team", of_queue)
        self._announce("teams", sources)

    def parameter_size(self) -> int:
        return len(tokens.widest(tokens.compact(self._announced)))

    def _announce(self, key: str, value: object) -> None:
        self._announced = {name: each for name, each in (self._announced | {key: value}).items() if each}
        self.parameter.value = tokens.compact(self._announced)

    def allow_rule(self, arn: str, *, unseen: int = 0) -> None:
        """`unseen` is how many characters the ARN may have beyond what its tokens suggest."""
        self.allow(Permission(contract.READ_RULE, arn))
        # A bus's key also encrypts its rules. Any bus can be given one outside this app, the default too.
        self.allow(grants.to_use_keys(contract.DECRYPT, "events", Stack.of(self).region))
        self._unseen += unseen

    def allow_target(self, arn: str, definition: str = "") -> None:
        """`definition` is that of the ECS task or Batch job which the target starts."""
        self.allow(*grants.to_deliver(arn, definition))
        target_types, resource = grants.target_types_of(arn), tokens.defined(arn)
        if resource and target_types == [TargetType.API_DESTINATION]:
            defined = Properties(resource)
            self.allow_destination(arn, defined.text("ConnectionArn"), defined.text("InvocationEndpoint"))
        elif target_types == [TargetType.API_DESTINATION] and not self.reaches_destination(arn):
            self._warn(
                f"The API destination {tokens.readable(arn)} is imported, so its connection and endpoint are "
                "unknown. Its letters will be kept, but not delivered. Give both to protect(), in "
                "api_destinations. A [[rule]] cannot give them, so define such a rule in an app."
            )
        elif target_types == [TargetType.ECS] and definition and not tokens.defined(definition):
            self._warn(
                f"The task definition {tokens.readable(definition)} is imported, so its roles are unknown. "
                "Its letters will be held until you grant iam:PassRole on them to triage.delivery_role(dlq)."
            )

    def allow_destination(self, arn: str, connection: str, endpoint: str) -> None:
        if self._relay is None:
            self._relay = Relay(self, "Relay")
            self._announce("relay", self._relay.arn)
        self.allow(*self._relay.allow(arn, connection, endpoint, self._when))
        if not tokens.defined(arn):
            self._imported_destinations.append(arn)

    def reaches_destination(self, arn: str) -> bool:
        """Whether this imported destination was described. Two tokens may stand for one value."""
        resolve = Stack.of(self).resolve
        return any(resolve(each) == resolve(arn) for each in self._imported_destinations)

    def write(self, *, may_spill: bool = False) -> Sequence[Construct]:
        """Write the policies, once every source and target is known. Returns the role's own."""
        policies = self._policy.write(self, "Policy", self.role, may_spill=may_spill)
        if self._relay:
            self._relay.write(may_spill=may_spill)
        return policies

    def sizes(self) -> dict[str, int]:
        """The most characters that each role's policy can come to."""
        relay = {"relay's policy": self._relay.policy.size()} if self._relay else {}
        return {"delivery role's policy": self._policy.size() + self._unseen, **relay}

    def _warn(self, message: str) -> None:
        Annotations.of(self).add_warning_v2("redrive:targetRights", message)
