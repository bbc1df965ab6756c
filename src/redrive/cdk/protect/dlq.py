"""One DLQ with all that belongs to it, built in the stack of the sources that write to it."""

import jsii
from aws_cdk import CfnResource, RemovalPolicy, Stack, Token
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sqs as sqs
from constructs import Construct, IValidation

from redrive.cdk import tokens
from redrive.cdk.iam import function_roles
from redrive.cdk.iam.builder import INLINE_LIMIT
from redrive.cdk.iam.delivery_role import PARAMETER_LIMIT, DeliveryRole
from redrive.cdk.protect import conditions, dlq_queue
from redrive.cdk.protect.dlq_policy import DlqPolicy
from redrive.cdk.protect.logical_ids import LogicalIds
from redrive.cdk.protect.team_claims import TeamClaims
from redrive.core.deployment import contract
from redrive.core.deployment.limits import BATCH_WINDOW
from redrive.core.deployment.names import Names
from redrive.core.errors import InputError

_QUEUE_POLICY_LIMIT = 8_192


def connect(
    scope: Construct, names: Names, queue: sqs.IQueue, concurrency: int
) -> lambda_.CfnEventSourceMapping:
    """Feed a queue's messages to triage."""
    return lambda_.CfnEventSourceMapping(
        scope,
        "Mapping",
        event_source_arn=queue.queue_arn,
        function_name=names.function("triage"),
        # Lambda allows a FIFO queue neither a larger batch nor a window.
        batch_size=10 if queue.fifo else contract.BATCH_SIZE,
        maximum_batching_window_in_seconds=None if queue.fifo else BATCH_WINDOW,
        function_response_types=list(contract.RESPONSE_TYPES),
        # An outage must not also take the account's concurrency from the functions that are well.
        scaling_config=lambda_.CfnEventSourceMapping.ScalingConfigProperty(maximum_concurrency=concurrency),
    )


def keep_ids(queue: sqs.IQueue, names: Names, mapping: CfnResource, parameter: CfnResource) -> None:
    """Keep the logical ids of a queue's mapping and parameter, should it become an import or a [[queue]]."""
    if name := dlq_queue.known_name(queue):
        ids, subject = LogicalIds.of(mapping), f"{tokens.readable(name)} in {names.deployment}"
        own_account = mapping.stack.account
        if tokens.differ(queue.env.account, own_account) or Token.is_unresolved(own_account):
            subject += f" from {tokens.readable(queue.env.account)}"
        ids.keep(mapping, f"mapping of {subject}")
        ids.keep(parameter, f"parameter of {subject}")


@jsii.implements(IValidation)
class Dlq(Construct):
    """A dead-letter queue with its resource policy, its delivery role and its mapping to triage."""

    remedy = (
        "Give the newest sources a second queue, with protect(source, dead_letter_queue=...), "
        "or move them to another stack."
    )

    def __init__(
        self, stack: Stack, id: str, *, names: Names, queue: sqs.IQueue | dlq_queue.OwnQueue, concurrency: int
    ) -> None:
        super().__init__(stack, id)
        self.names = names
        self.queue = queue.build(self, names) if isinstance(queue, dlq_queue.OwnQueue) else queue
        ours = isinstance(queue, dlq_queue.OwnQueue)
        # "Admission" and "Delivery" are part of deployed logical ids, so they cannot change.
        self.policy = DlqPolicy(self, "Admission", names=names, queue=self.queue, ours=ours)
        self.delivery_role = DeliveryRole(self, "Delivery", names=names, queue=self.queue)
        self.team_claims = TeamClaims(self.delivery_role)
        mapping = self._mapping = connect(self, names, self.queue, concurrency)
        self._naming_triage: list[Construct] = [mapping]
        self.size_in_triage_role = 0
        self._removal_policy: RemovalPolicy | None = None
        if not ours:
            keep_ids(self.queue, names, mapping, self.delivery_role.parameter)
            consume = self._let_triage_consume(names)
            mapping.node.add_dependency(consume)
            self._naming_triage.append(consume)
        self.node.add_validation(self)

    def depend_on(self, triage: Construct) -> None:
        """Wait for the triage function and its role, which this names without referring to them."""
        for resource in self._naming_triage:
            resource.node.add_dependency(triage)

    def set_removal_policy(self, policy: RemovalPolicy | None) -> None:
        if policy is None:
            return
        if not isinstance(self.queue, sqs.Queue):
            raise InputError(
                f"{self.queue.node.path} is reattached, so CloudFormation no longer manages it. "
                "Leave removal_policy out."
            )
        if self._removal_policy not in (None, policy):
            raise InputError(
                f"The sources of {Stack.of(self).node.path} share a dead-letter queue, which was given "
                "another removal_policy. Give them the same one, or give it once."
            )
        self._removal_policy = policy
        self.queue.apply_removal_policy(policy)

    def let_send(self, scope: Construct, id: str, role: CfnResource, when: conditions.When) -> iam.CfnPolicy:
        """Let the role of a function or a schedule write to the queue."""
        stack = Stack.of(self)
        # A name of its own for each logical id. With a shared one, deleting the old policy after a
        # move to another queue would delete the new.
        unique = dlq_queue.digest(f"{dlq_queue.stack_label(stack)}/{scope.node.path}/{id}")
        policy = iam.CfnPolicy(
            scope,
            id,
            policy_name=f"redrive-failures-{unique}",
            policy_document=iam.PolicyDocument(statements=dlq_queue.statements_to_send(self.queue, stack)),
            roles=[role.ref],
        )
        conditions.apply(policy, when)
        return policy

    def write(self) -> None:
        """Write the policies, once every source and target is known."""
        self.policy.write()
        # Dispatch may use the role as soon as triage has read the first letter.
        self._mapping.node.add_dependency(self.delivery_role.parameter, *self.delivery_role.write())

    def validate(self) -> list[str]:
        # Spilling into a second queue would be unsound. Which sources moved would depend on their
        # order, and one that moves leaves its stored letters with a role that cannot deliver them.
        policies = {
            "queue's policy": (self.policy.size(), _QUEUE_POLICY_LIMIT),
            "list of which team owns which source": (self.delivery_role.parameter_size(), PARAMETER_LIMIT),
            **{policy: (size, INLINE_LIMIT) for policy, size in self.delivery_role.sizes().items()},
        }
        return [
            f"The {policy} may reach {size:,} bytes, and AWS allows {limit:,}. {self.remedy}"
            for policy, (size, limit) in policies.items()
            if size > limit
        ]

    def _let_triage_consume(self, names: Names) -> iam.CfnPolicy:
        # Attached by name from this stack: a grant would make triage's stack depend on this one.
        stack = Stack.of(self)
        statement = function_roles.allow(function_roles.CONSUME, self.queue.queue_arn)
        document = {"Version": "2012-10-17", "Statement": [statement.to_statement_json()]}
        self.size_in_triage_role = len(tokens.widest(tokens.compact(document)))
        return iam.CfnPolicy(
            self,
            "Consume",
            policy_name=f"{dlq_queue.stack_label(stack)}-{self.node.id}",
            policy_document=iam.PolicyDocument(statements=[statement]),
            roles=[names.function_role("triage", stack.region)],
        )
