"""`protect`, which connects sources to a deployment, whichever app defines it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from aws_cdk import CfnResource, Duration, RemovalPolicy, Stack
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_scheduler as scheduler
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from aws_cdk import aws_ssm as ssm
from constructs import Construct, IConstruct

from redrive.cdk import arguments, tokens
from redrive.cdk.deployment import residency
from redrive.cdk.deployment.monitoring import Alarms
from redrive.cdk.protect import api_destinations as imported_destinations
from redrive.cdk.protect import dlq_queue, invocables, protections
from redrive.cdk.protect.dlq import Dlq
from redrive.cdk.protect.properties import Properties
from redrive.cdk.protect.protections.base import Protection
from redrive.cdk.protect.protections.eventbridge import RuleProtection
from redrive.cdk.protect.registry import Registry
from redrive.cdk.protect.whole_stack import OwnSources
from redrive.core.config.alerts import team_name
from redrive.core.config.schema import Config
from redrive.core.deployment.names import Names
from redrive.core.errors import InputError

Protectable = (
    events.IRule
    | events.CfnRule
    | events.IEventBus
    | events.CfnEventBus
    | lambda_.IFunction
    | lambda_.CfnFunction
    | lambda_.CfnAlias
    | lambda_.CfnVersion
    | scheduler.ISchedule
    | scheduler.CfnSchedule
    | sqs.IQueue
    | sqs.CfnQueue
    | sns.Subscription
    | sns.CfnSubscription
    | Stack
)


@dataclass(frozen=True)
class _Call:
    """The checked options of one call of protect()."""

    retries: Mapping[str, int]
    queue: sqs.IQueue | None
    key: kms.IKey | None
    removal_policy: RemovalPolicy | None
    alarms: bool
    team: str


class TriageBase(OwnSources):
    """A deployment of Redrive, defined in this app or another, to which sources can be connected."""

    def __init__(
        self, scope: Construct, id: str, names: Names, settings: Config | None, key: kms.IKey | None = None
    ) -> None:
        super().__init__(scope, id)
        self._has_settings, self._settings = settings is not None, settings or Config()
        self.names = names
        self._key = key

    def protect(
        self,
        source: Protectable,
        *,
        retry_attempts: int | None = None,
        max_event_age: Duration | None = None,
        max_receive_count: int | None = None,
        dead_letter_queue: sqs.IQueue | None = None,
        encryption_key: kms.IKey | None = None,
        removal_policy: RemovalPolicy | None = None,
        alarms: bool = True,
        team: str | None = None,
        api_destinations: Sequence[Mapping[str, str]] = (),
    ) -> sqs.IQueue:
        """Send the failures of a rule, bus, function, schedule, queue or subscription to Redrive.

        A rule's targets are all covered, also those added later. A stack stands for every rule and
        schedule in it, also later ones, but for those that get a call of their own. Everything is built
        in the source's own stack. Call it before synthesis, and not from an aspect. Returns the
        dead-letter queue.

        Args:
            retry_attempts: How often a rule or schedule retries each target first, from 0 to 185.
                By default each target keeps its own retry policy, which unless you have set one is up
                to 185 retries over 24 hours.
            max_event_age: For how long it retries, from a minute to a day. This is also the age beyond
                which its letters are parked, unless the settings give a `max_age`.
            max_receive_count: How often a queue's consumer may receive a message first, from 1 to
                1,000. By default 5.
            dead_letter_queue: A queue of your own. By default the stack's sources share one,
                and its FIFO sources another.
            encryption_key: The key of that shared queue, given in the stack's first call. By default,
                the deployment's key if this app defines one, or else SQS's own encryption.
            removal_policy: What becomes of that shared queue when its stack is destroyed. By default
                it is kept. `RemovalPolicy.DESTROY` suits a preview stack, and loses any unread message.
            alarms: Whether to alarm when the source loses events, when a rule keeps retrying, and when
                the dead-letter queue goes unread. By default, yes.
            team: The name of the `[[team]]` that gets this source's alerts and alarms. By default,
                the first whose patterns match. Alarms are routed at synthesis, by the names that the app
                gives the source and its dead-letter queue, so name the team if only its `targets` match.
            api_destinations: For each imported API destination among the targets, a dict of its `arn`,
                its `connection`'s ARN and its `endpoint`. One that this app defines needs none.
        """
        arguments.require(source=source, alarms=alarms)
        arguments.check_optional(
            retry_attempts=retry_attempts,
            max_event_age=max_event_age,
            max_receive_count=max_receive_count,
            dead_letter_queue=dead_letter_queue,
            encryption_key=encryption_key,
            removal_policy=removal_policy,
            team=team,
        )
        if dead_letter_queue and removal_policy:
            raise InputError(
                f"removal_policy applies only to a queue that Redrive makes, not to "
                f"{dead_letter_queue.node.path}. Set it on that queue, and leave removal_policy out."
            )
        retries = {
            "retry_attempts": retry_attempts,
            "max_event_age": arguments.seconds_of(max_event_age),
            "max_receive_count": max_receive_count,
        }
        call = _Call(
            {name: value for name, value in retries.items() if value is not None},
            dead_letter_queue,
            encryption_key,
            removal_policy,
            alarms,
            "" if team is None else self._known_team(team),
        )
        described = imported_destinations.read(api_destinations)
        dlq = self._protect_stack(source, call) if isinstance(source, Stack) else self._protect(source, call)
        for each in described:
            dlq.delivery_role.allow_destination(**each)
        return dlq.queue

    def _protect_stack(self, stack: Stack, call: _Call) -> Dlq:
        RuleProtection.check_options(call.retries, f"{stack.node.path} is a stack")
        dlq = self._shared_dlq(stack, call, fifo=False)
        Registry.of(stack).add_stack(stack, partial(self._protect, call=call))
        self._add_fallbacks_and_alarms(dlq, alarms=call.alarms)
        return dlq

    def _protect(self, source: IConstruct, call: _Call) -> Dlq:
        protection = protections.of(source, call.retries)
        stack = Stack.of(protection.resource)
        protection.team = call.team
        protection.function_dlq = partial(self._function_dlq, call=call)
        if durable := invocables.durable_function_of(protection.resource):
            if call.queue:
                raise InputError(
                    f"{source.node.path} is a durable function, whose messages do not name it, so it needs "
                    "a queue that nothing else writes to. Leave dead_letter_queue out."
                )
            dlq = protection.function_dlq(durable)
        else:
            dlq = self._shared_dlq(stack, call, fifo=protection.fifo)
        protection.owner = protection.team or self._team_by_pattern(protection, dlq)
        Registry.of(stack).add(protection, dlq)
        residency.guard(protection.resource, self._settings)
        protection.alarms = self._add_fallbacks_and_alarms(dlq, alarms=call.alarms)
        return dlq

    def _shared_dlq(self, stack: Stack, call: _Call, *, fifo: bool) -> Dlq:
        dlq = self._dlq_for(stack, call.queue, call.key, fifo=fifo)
        dlq.set_removal_policy(call.removal_policy)
        return dlq

    def _known_team(self, team: str) -> str:
        try:
            name = team_name(team)
        except ValueError as error:
            raise InputError(f"team is {team!r}: {error}.") from None
        if self._has_settings and name not in self._settings.teams:
            known = ", ".join(self._settings.teams) or "none"
            raise InputError(f"No [[team]] in the settings is named {name}. Add it there. They have {known}.")
        return name

    def _team_by_pattern(self, protection: Protection, dlq: Dlq) -> str:
        """The first team that matches the source or its DLQ, as far as their names are known by now."""
        if not self._settings.team:
            return ""
        stack, name = Stack.of(dlq), dlq_queue.known_name(dlq.queue)
        queue_arn = name and stack.format_arn(service="sqs", account=dlq.queue.env.account, resource=name)
        source, queue = (
            tokens.readable(tokens.with_partition(arn, stack)) if tokens.is_static(arn) else ""
            for arn in (protection.arn, queue_arn)
        )
        sender, target = (source, "") if protection.is_sender else ("", source)
        return self._settings.team_of(sender, target, queue)

    def _add_fallbacks_and_alarms(self, dlq: Dlq, *, alarms: bool) -> Alarms | None:
        # A pattern cannot be matched against ARNs that are still tokens, so every DLQ gets them all.
        for fallback in self._fallbacks:
            dlq.delivery_role.allow_target(fallback)
        if not alarms:
            return None
        dlq_alarms = Alarms.of(dlq, self.names, partial(self._alarm_topic_arn, Stack.of(dlq)))
        dlq_alarms.watch_queue(dlq.queue)
        return dlq_alarms

    def _function_dlq(self, function: CfnResource, *, call: _Call) -> Dlq:
        """A durable function's own DLQ. The function refers to it, so it is in the function's stack."""
        stack = function.stack
        label = f"fn_{dlq_queue.digest(f'{dlq_queue.stack_label(stack)}/{function.node.path}')}"
        dlq = self._named_dlq(stack, label, call.key)
        dlq.set_removal_policy(call.removal_policy)
        with dlq.delivery_role.only(Properties(function).when):
            dlq.delivery_role.allow_target(f"{invocables.arn_of(function)}:*")
        self._add_fallbacks_and_alarms(dlq, alarms=call.alarms)
        return dlq

    def _named_dlq(self, stack: Stack, label: str, key: kms.IKey | None = None) -> Dlq:
        own = dlq_queue.OwnQueue(key or self._key, self._settings.reattach.queues, label=label)
        return Registry.of(stack).shared_dlq(stack, self.names, own, self._concurrency)

    @property
    def _concurrency(self) -> int:
        return self._settings.capacity.triage_concurrency

    @property
    def _fallbacks(self) -> list[str]:
        return [section.fallback for section in self._settings.target if section.fallback]

    def delivery_role(self, dead_letter_queue: sqs.IQueue) -> iam.IRole:
        """The role that delivers the letters of a queue that protect() returned.

        Name it in the policy of a target in another account, or grant it what protect() cannot know of.
        """
        arguments.require(dead_letter_queue=dead_letter_queue)
        if (dlq := Registry.of(dead_letter_queue.stack).find(dead_letter_queue)) is None:
            raise InputError(
                f"Redrive does not read {dead_letter_queue.node.path}. Pass a queue that protect() returned."
            )
        return dlq.delivery_role.role

    def _alarm_topic_arn(self, stack: Stack, team: str) -> str:
        name = self.names.team_topic_parameter(team) if team else self.names.topic_parameter
        # An export could never change, and a dynamic reference is not read again by every deployment.
        return ssm.StringParameter.value_for_string_parameter(stack, name)

    def _dlq_for(self, stack: Stack, queue: sqs.IQueue | None, key: kms.IKey | None, *, fifo: bool) -> Dlq:
        registry = Registry.of(stack)
        if queue and key:
            raise InputError(
                f"encryption_key applies only to a queue that Redrive makes, not to {queue.node.path}. "
                "Set the key on that queue, and leave encryption_key out."
            )
        if queue and queue.queue_arn in self._settings.adopted:
            raise InputError(
                f"{queue.queue_arn} is a [[queue]] in the settings, and a queue has one delivery role. "
                "Remove it there, or leave dead_letter_queue out."
            )
        if queue:
            dlq_queue.check(queue, stack, fifo=fifo)
            return registry.dlq_for(queue, stack, self.names, self._concurrency)
        if key:
            dlq_queue.check_key(key, f"The encryption_key {key.node.path}")
        own = dlq_queue.OwnQueue(key or self._key, self._settings.reattach.queues, fifo)
        dlq = registry.shared_dlq(stack, self.names, own, self._concurrency)
        in_use = dlq.queue.encryption_master_key
        if key and (in_use is None or in_use.key_arn != key.key_arn):
            raise InputError(
                f"The sources of {stack.node.path} share a dead-letter queue, which was made without the key "
                f"{key.node.path}. Pass the key to the stack's first protect(), or use dead_letter_queue."
            )
        return dlq
