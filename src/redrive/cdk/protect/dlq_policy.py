"""The resource policies that let EventBridge and SNS write to a DLQ."""

from typing import Any, cast

from aws_cdk import Annotations, CfnOutput, RemovalPolicy, Stack, Token
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_sqs as sqs
from constructs import Construct, IDependable

from redrive.cdk import tokens
from redrive.cdk.iam import function_roles
from redrive.cdk.protect.conditions import guarded
from redrive.cdk.protect.sources import SNS, Source
from redrive.core.deployment import contract
from redrive.core.deployment.names import FunctionName, Names
from redrive.core.errors import InputError
from redrive.presentation.policy_statements import EVENTBRIDGE

_SIDS = {EVENTBRIDGE: contract.EVENTBRIDGE_SID, SNS: "RedriveSubscriptions"}
# For the document around the statements, and the statement that demands TLS.
_REST_OF_POLICY = 512


class DlqPolicy(Construct):
    """A DLQ's resource policy, and the statements that its key needs.

    It has one statement for each service's sources. SQS allows 20, and CDK would spend one on each rule.
    """

    def __init__(self, scope: Construct, id: str, *, names: Names, queue: sqs.IQueue, ours: bool) -> None:
        super().__init__(scope, id)
        self._reattached = ours and not isinstance(queue, sqs.Queue)
        self._names = names
        self._queue = queue
        self._sources: list[Source] = []
        self.admits_sources = False  # Whether this app writes a policy that some source depends on.
        # A stack with no account of its own may be deployed to any, so the queue may prove foreign.
        account = queue.env.account
        self._foreign = not Token.is_unresolved(account) and account != Stack.of(self).account

    def check(self, source: Source) -> None:
        elsewhere = isinstance(self._queue, sqs.Queue) and Stack.of(self._queue) is not Stack.of(self)
        if elsewhere and not tokens.is_static(source.arn):
            raise InputError(
                f"The policy of {self._queue.node.path} must name {source.construct.node.path}, which is in "
                "another stack and has a generated name, so each stack would wait for the other. "
                "Give the rule and its bus names, or define the queue in the source's stack."
            )

    def admit(self, source: Source) -> None:
        self._sources.append(source)

    def write(self) -> None:
        """Write the queue's policy, once every source is known."""
        if key := self._queue.encryption_master_key:
            self._admit_to_key(key)
        statements = self._sends()
        if self._foreign:
            statements.append(letting_triage_consume(Stack.of(self), self._names, self._queue.queue_arn))
        policy = self._write([iam.PolicyStatement.from_json(each) for each in statements])
        self.admits_sources = bool(policy and self._sources)
        if statements and not policy:
            self._ask_the_owner(statements)
        # With the policy first, not even a new rule's first failure is lost. It cannot refer to one, then.
        circular = any(tokens.refers_to(source.arn, source.construct) for source in self._sources)
        if policy and not circular:
            for source in self._sources:
                source.construct.node.add_dependency(policy)

    def _write(self, statements: list[iam.PolicyStatement]) -> IDependable | None:
        """A QueuePolicy replaces the whole policy, so only the queue's own stack may hold one."""
        if self._reattached:
            return self._reattach([function_roles.demand_tls("sqs", self._queue.queue_arn), *statements])
        results = [self._queue.add_to_resource_policy(each) for each in statements]
        return results[-1].policy_dependable if results and results[-1].statement_added else None

    def _reattach(self, statements: list[iam.PolicyStatement]) -> IDependable:
        """Deleting a QueuePolicy wipes the queue's policy, whichever resource wrote it last.

        So this has the same policy under both logical ids that a deployed stack may hold: that of a
        queue which it still manages, and that of one which 0.1.0 reattached.
        """
        managed = sqs.QueuePolicy(cast(Construct, self._queue), "Policy", queues=[self._queue])
        reattached = sqs.QueuePolicy(self, "Policy", queues=[self._queue])
        for policy in (managed, reattached):
            policy.document.add_statements(*statements)
        reattached.node.add_dependency(managed)
        reattached.apply_removal_policy(RemovalPolicy.RETAIN)
        return reattached

    def size(self) -> int:
        """The most bytes that the queue's policy can come to."""
        unseen = sum(source.unseen for source in self._sources)
        return len(tokens.widest(tokens.compact(self._sends()))) + unseen + _REST_OF_POLICY

    def _admitted(self) -> dict[str, list[str]]:
        """The sources' ARNs, by the service that writes for them."""
        admitted: dict[str, list[str]] = {}
        arns = ((source.principal, guarded(source.arn, source.when)) for source in self._sources)
        for principal, arn in dict.fromkeys(arns):
            admitted.setdefault(principal, []).append(arn)
        return admitted

    def _sends(self) -> list[dict[str, Any]]:
        return [
            {
                "Sid": _SIDS[principal],
                "Effect": "Allow",
                "Principal": {"Service": principal},
                "Action": contract.WRITE,
                "Resource": self._queue.queue_arn,
                "Condition": {"ArnEquals": {"aws:SourceArn": arns}},
            }
            for principal, arns in self._admitted().items()
        ]

    def _ask_the_owner(self, statements: list[dict[str, Any]]) -> None:
        output = CfnOutput(
            self,
            "QueuePolicy",
            value=tokens.compact(statements),
            description=f"Add to the policy of {self._queue.node.path}",
        )
        owner = f"Its owner, account {self._queue.env.account}," if self._foreign else "Its owner"
        Annotations.of(self).add_warning_v2(
            "redrive:queuePolicy",
            f"The dead-letter queue {self._queue.node.path} is imported, so this app cannot change its "
            f"policy. {owner} must add these statements, or failed events are lost: "
            f"{self._printed(statements)} The output {output.node.path} has them with every value filled in.",
        )

    def _admit_to_key(self, key: kms.IKey) -> None:
        statements: list[dict[str, Any]] = [
            {
                "Effect": "Allow",
                "Principal": {"Service": principal},
                "Action": list(function_roles.USE_KEY),
                "Resource": "*",
                "Condition": {"StringEquals": {"aws:SourceAccount": self._accounts(principal, key)}},
            }
            for principal in self._admitted()
        ]
        if self._foreign:
            triage = only_function(Stack.of(self), self._names, "triage")
            statements.append({"Effect": "Allow", **triage, "Action": "kms:Decrypt", "Resource": "*"})
        results = [key.add_to_resource_policy(iam.PolicyStatement.from_json(each)) for each in statements]
        if not all(result.statement_added for result in results):
            Annotations.of(self).add_warning_v2(
                "redrive:keyPolicy",
                f"The key {key.node.path} is imported, so this app cannot change its policy. Its owner must "
                f"add these statements, or failed events are lost: {self._printed(statements)}",
            )

    def _accounts(self, principal: str, key: kms.IKey) -> str | list[str]:
        """A service acts for the owner of the topic or the bus, who need not be the stack's."""
        own, accounts = Stack.of(self).account, {}
        for source in (each for each in self._sources if each.principal == principal):
            if tokens.is_static(source.account) or key.stack is Stack.of(self):
                accounts[guarded(source.account, source.when, otherwise=own)] = source
                continue
            # The key's stack cannot refer to this one, which waits for it.
            accounts[own] = source
            Annotations.of(source.construct).add_warning_v2(
                "redrive:keyPolicy",
                f"The account of this source's bus or topic is known only after deployment. If it is another "
                f"than this stack's, let {principal} use {key.node.path} for it, or failed events are lost.",
            )
        return list(accounts) if len(accounts) > 1 else next(iter(accounts))

    def _printed(self, statements: list[dict[str, Any]]) -> str:
        return printed(Stack.of(self), statements)


def letting_triage_consume(stack: Stack, names: Names, queue_arn: str) -> dict[str, Any]:
    """What the policy of a queue in another account needs."""
    return {
        "Sid": "RedriveTriage",
        "Effect": "Allow",
        **only_function(stack, names, "triage"),
        "Action": list(function_roles.CONSUME),
        "Resource": queue_arn,
    }


def only_function(stack: Stack, names: Names, function: FunctionName) -> dict[str, Any]:
    """The Principal and Condition of a statement that admits one of Redrive's functions."""
    # A role named as the principal must exist first, and would lose the grant on being recreated.
    return {
        "Principal": {"AWS": f"arn:{stack.partition}:iam::{stack.account}:root"},
        "Condition": {
            "ArnEquals": {"aws:PrincipalArn": function_roles.function_role_arn(stack, names, function)}
        },
    }


def printed(stack: Stack, statements: object) -> str:
    return tokens.readable(tokens.with_partition(tokens.compact(statements), stack))
