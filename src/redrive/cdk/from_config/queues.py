"""The DLQs of `[[queue]]`. Their rules, targets and policies are their owners', and stay untouched."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from aws_cdk import Annotations, CfnResource, Stack, Token
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sqs as sqs
from constructs import Construct, IDependable

from redrive.cdk import tokens
from redrive.cdk.deployment.functions import Functions
from redrive.cdk.deployment.monitoring import Alarms, TopicOfTeam
from redrive.cdk.iam import delivery_role, function_roles, grants
from redrive.cdk.iam.builder import PolicyBuilder
from redrive.cdk.iam.delivery_role import DeliveryRole
from redrive.cdk.protect import dlq, dlq_policy, dlq_queue
from redrive.cdk.protect.relay import Relay
from redrive.core import arn as arns
from redrive.core.config.queue import QueueSection, covers
from redrive.core.config.schema import Config
from redrive.core.config.target_details import ApiDestination
from redrive.core.deployment import contract
from redrive.core.deployment.contract import Permission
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
            parameter, policies = self._add_delivery_role(part, section, queue)
            mapping.node.add_dependency(*ready, parameter, *policies)
            dlq.keep_ids(queue, names, mapping, parameter)
            if section.alarms:
                alarms.watch_queue(queue, key=section.arn)
                alarms.watch_adopted(section, settings)
        self._ask_other_accounts(sections)
        self._ask_for_trust(sections)

    def _add_delivery_role(
        self, scope: Construct, section: QueueSection, queue: sqs.IQueue
    ) -> tuple[CfnResource, Sequence[Construct]]:
        """Returns the parameter from which dispatch learns the queue's role, and that role's policies."""
        for gap in _gaps(section, self._stack.account):
            Annotations.of(scope).add_warning_v2("redrive:targetRights", f"[[queue]] {section.arn}: {gap}")
        if section.role:
            # With the same logical id either way: CloudFormation would make a second parameter of
            # this name before it deleted the first, and fail.
            delivery = Construct(scope, "Delivery")
            relay = self._relay_for_own_role(delivery, section)
            return delivery_role.announce(delivery, self._names, queue, section.role, relay), []
        role = DeliveryRole(scope, "Delivery", names=self._names, queue=queue)
        for rule in section.rules:
            role.allow_rule(rule)
        if section.subscription:
            role.allow(Permission(contract.READ_SUBSCRIPTION, section.subscription.rpartition(":")[0]))
        for target in filter(None, (*section.targets, section.function, *self._fallbacks)):
            role.allow(*grants.to_deliver(target))
        if section.function and is_unqualified(section.function):
            # A durable function can be invoked in no other way.
            role.allow(*grants.to_deliver(f"{section.function}:{LATEST}"))
        for destination in _relayed(section, self._stack.account):
            role.allow_destination(destination.arn, destination.connection, destination.endpoint)
        for task in section.ecs_task:
            role.allow(
                *grants.to_deliver(task.arn, task.definition), *map(contract.to_pass_to_tasks, task.roles)
            )
        for job in section.batch_job:
            role.allow(*grants.to_deliver(job.arn, job.definition))
        policies = role.write(may_spill=True)
        self._deny_own_resources(role, section)
        return role.parameter, policies

    def _relay_for_own_role(self, scope: Construct, section: QueueSection) -> Relay | None:
        if not (destinations := _relayed(section, self._stack.account)):
            return None
        relay, needs = Relay(scope, "Relay"), PolicyBuilder()
        for each in destinations:
            needs.add(*relay.allow(each.arn, each.connection, each.endpoint))
        relay.write(may_spill=True)
        statements = (
            dlq_policy.printed(self._stack, each.to_statement_json()) for each in needs.statements()
        )
        parameter = self._names.role_parameter(arns.of(section.arn).account, arns.of(section.arn).resource)
        Annotations.of(scope).add_info(
            f"To reach its API destinations, {section.role} needs: {' '.join(statements)} "
            f"Once this is deployed, the SSM parameter {parameter} has the relay's ARN."
        )
        return relay

    def _deny_own_resources(self, role: DeliveryRole, section: QueueSection) -> None:
        stack, own = self._stack, contract.own_resources(self._names)
        wildcards = [arns.of(target) for target in section.targets if target.endswith("*")]
        if not any(
            name.startswith(arn.resource[:-1]) or covers([name], arn.resource)
            for arn in wildcards
            for name in own.get(arn.service, ())
        ):
            return
        resources = contract.own_arns(self._names, stack.partition, stack.region, stack.account)
        actions = list(contract.DENIED_ON_OWN.values())
        deny = iam.PolicyStatement(effect=iam.Effect.DENY, actions=actions, resources=resources)
        # Managed, since the inline policy may be full.
        iam.ManagedPolicy(role, "OwnResources", roles=[role.role], statements=[deny])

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
                **dlq_policy.only_function(stack, self._names, "dispatch"),
                "Action": "sts:AssumeRole",
            }
            Annotations.of(self).add_info(
                f"The trust policy of {roles} needs: {dlq_policy.printed(stack, trust)}"
            )


def _relayed(section: QueueSection, account: str) -> list[ApiDestination]:
    """A relay uses only its own account's connections, and only that account's roles can run it."""
    if section.role and tokens.differ(arns.of(section.role).account, account):
        return []
    return [each for each in section.api_destination if not tokens.differ(arns.of(each.arn).account, account)]


def _gaps(section: QueueSection, account: str) -> Iterator[str]:
    """Why some of a queue's letters could not be delivered."""
    for target in section.targets:
        if gap := _target_gap(section, target, account):
            yield f"the target {target} {gap}"
    home = arns.of(section.arn).account
    if not section.role and tokens.differ(home, account):
        yield (
            "it is in another account. Unless the buses and targets there admit its delivery role, "
            f"its letters will be held. Give it a `role` in account {home}."
        )
    if not (section.role or section.targets or section.function):
        yield "it lists no targets, so its letters will be kept, but not delivered. Add `targets` or `role`."


def _target_gap(section: QueueSection, target: str, account: str) -> str:
    """Why the section does not say enough to deliver to this target. Empty if it does."""
    target_type = target_type_of(target)
    spec, is_relayed = target_type.spec, target_type is TargetType.API_DESTINATION
    if target_type is TargetType.OTHER:
        return f"is of a type that Redrive cannot send to. {_ONLY_KEPT}"
    if not spec.arn_lacks or (section.role and not is_relayed):
        return ""
    described = [each for each in section.details if covers([target], each.arn)]
    if not described:
        return (
            f"does not name {spec.arn_lacks}. Its letters will be kept, but not delivered, until the queue "
            f"has a [[queue.{spec.details_table}]] for it. `redrive init --update` writes that."
        )
    if is_relayed and not set(described) <= set(_relayed(section, account)):
        return f"needs a relay and a role in its own account. Deploy Redrive there. {_ONLY_KEPT}"
    return ""
