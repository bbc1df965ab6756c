"""The DLQs of `[[queue]]`. Their rules, targets and policies are their owners', and stay untouched."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from aws_cdk import Annotations, CfnResource, Stack, Token
from aws_cdk import aws_sqs as sqs
from constructs import Construct, IDependable

from redrive.cdk import tokens
from redrive.cdk.deployment.functions import Functions
from redrive.cdk.deployment.monitoring import Alarms, TopicOfTeam
from redrive.cdk.iam import delivery_role, function_roles, grants
from redrive.cdk.iam.builder import PolicyBuilder
from redrive.cdk.iam.delivery_role import DeliveryRole
from redrive.cdk.iam.grants import Permission
from redrive.cdk.protect import dlq, dlq_policy, dlq_queue
from redrive.core import arn as arns
from redrive.core.config.queue import QueueSection
from redrive.core.config.schema import Config
from redrive.core.deployment.names import Names
from redrive.core.target_types import LATEST, TargetType, is_unqualified, target_type_of

_ONLY_KEPT = "Its letters will be kept, but not delivered: use `redrive retry --to` or `redrive export`."


class AdoptedQueues(Construct):
    """For each adopted DLQ: its event source mapping, its delivery role and its alarms."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        sections: Sequence[QueueSection],
        fallbacks: Sequence[str],
        names: Names,
        functions: Functions,
        alarm_topic_of: TopicOfTeam,
        settings: Config,
    ) -> None:
        super().__init__(scope, id)
        self._names, self._fallbacks, self._stack = names, fallbacks, Stack.of(self)

        # In managed policies, since the functions' inline ones would be full after some 30 queues.
        consume, assume = PolicyBuilder(), PolicyBuilder()
        consume.add(*(Permission(function_roles.CONSUME, section.arn) for section in sections))
        assume.add(
            *(
                Permission(function_roles.USE_DELIVERY_ROLE, section.role)
                for section in sections
                if section.role
            )
        )
        ready: list[IDependable] = [
            functions.triage,
            *consume.attach(self, "Consume", functions.roles["triage"]),
            *assume.attach(self, "Assume", functions.roles["dispatch"]),
        ]

        alarms = Alarms(self, names, alarm_topic_of)
        for section in sections:
            # By its ARN, so that the order of the file's sections means nothing.
            part = Construct(self, f"{arns.of(section.arn).name}-{dlq_queue.digest(section.arn)}")
            queue = sqs.Queue.from_queue_arn(part, "Queue", section.arn)
            mapping = dlq.connect(part, names, queue, settings.capacity.triage_concurrency)
            parameter = self._add_delivery_role(part, section, queue)
            mapping.node.add_dependency(*ready, parameter)
            dlq.keep_ids(queue, names, mapping, parameter)
            if section.alarms:
                alarms.watch_queue(queue, key=section.arn)
                alarms.watch_adopted(section, settings)
        self._ask_other_accounts(sections)
        self._ask_for_trust(sections)

    def _add_delivery_role(self, scope: Construct, section: QueueSection, queue: sqs.IQueue) -> CfnResource:
        """Returns the parameter from which dispatch learns the queue's role."""
        for gap in _gaps(section, self._stack.account):
            Annotations.of(scope).add_warning_v2("redrive:targetRights", f"[[queue]] {section.arn}: {gap}")
        if section.role:
            # With the same logical id either way: CloudFormation would make a second parameter of
            # this name before it deleted the first, and fail.
            return delivery_role.announce(Construct(scope, "Delivery"), self._names, queue, section.role)
        role = DeliveryRole(scope, "Delivery", names=self._names, queue=queue)
        for rule in section.rules:
            role.allow_rule(rule)
        if section.subscription:
            role.allow(Permission(grants.READ_SUBSCRIPTION, section.subscription.rpartition(":")[0]))
        for target in filter(None, (*section.targets, section.function, *self._fallbacks)):
            role.allow(*grants.to_deliver(target))
        if section.function and is_unqualified(section.function):
            # A durable function can be invoked in no other way.
            role.allow(*grants.to_deliver(f"{section.function}:{LATEST}"))
        role.write(may_spill=True)
        return role.parameter

    def _ask_other_accounts(self, sections: Sequence[QueueSection]) -> None:
        stack = self._stack
        by_account: dict[str, list[QueueSection]] = defaultdict(list)
        for section in sections:
            by_account[arns.of(section.arn).account].append(section)
        by_account.pop(stack.account, None)
        for account, adopted_there in by_account.items():
            statements = " ".join(
                dlq_policy.printed(stack, dlq_policy.letting_triage_consume(stack, self._names, section.arn))
                for section in adopted_there
            )
            ask = f"must add these statements, each to its queue's policy, before you deploy: {statements}"
            if not Token.is_unresolved(stack.account):
                Annotations.of(self).add_warning_v2("redrive:queuePolicy", f"Account {account} {ask}")
            elif len(by_account) > 1:
                Annotations.of(self).add_warning_v2(
                    "redrive:queuePolicy", f"Unless you deploy to account {account}, it {ask}"
                )
            else:  # Most likely it is the account that this is deployed to.
                Annotations.of(self).add_info(
                    f"The adopted queues are in account {account}. If you deploy to another, give the "
                    "stack an `env`, and synthesis prints what their policies need."
                )

    def _ask_for_trust(self, sections: Sequence[QueueSection]) -> None:
        stack = self._stack
        if roles := ", ".join(dict.fromkeys(section.role for section in sections if section.role)):
            trust = {
                "Effect": "Allow",
                **dlq_policy.only(stack, self._names, "dispatch"),
                "Action": "sts:AssumeRole",
            }
            Annotations.of(self).add_info(
                f"The trust policy of {roles} needs: {dlq_policy.printed(stack, trust)}"
            )


def _gaps(section: QueueSection, account: str) -> Iterator[str]:
    """Why some of a queue's letters could not be delivered."""
    for target in section.targets:
        if gap := _target_gap(target_type_of(target), has_own_role=bool(section.role)):
            yield f"the target {target} {gap}"
    home = arns.of(section.arn).account
    if not section.role and tokens.differ(home, account):
        yield (
            "it is in another account. Unless the buses and targets there admit its delivery role, "
            f"its letters will be held. Give it a `role` in account {home}."
        )
    if not (section.role or section.targets or section.function):
        yield "it lists no targets, so its letters will be kept, but not delivered. Add `targets` or `role`."


def _target_gap(target_type: TargetType, *, has_own_role: bool) -> str:
    """Why an ARN of this type is not enough to deliver to. Empty if it is."""
    spec = target_type.spec
    if target_type is TargetType.OTHER:
        return f"is of a type that Redrive cannot send to. {_ONLY_KEPT}"
    if not spec.arn_lacks:
        return ""
    if not spec.own_role_needs:
        return f"does not name {spec.arn_lacks}. {_ONLY_KEPT}"
    if has_own_role:
        return ""
    return (
        f"does not name {spec.arn_lacks}. "
        f"Its letters will be held until you give the queue a `role` that may {spec.own_role_needs}."
    )
