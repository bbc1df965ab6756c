"""Catches what a handler throws. Its caller invokes it asynchronously, so never sees that."""

from collections import defaultdict
from collections.abc import Callable, Container

from aws_cdk import Annotations, CfnResource, RemovalPolicy, Stack, Stage
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from redrive.cdk import tokens
from redrive.cdk.deployment.monitoring import Alarms
from redrive.cdk.protect import conditions, dlq_queue
from redrive.cdk.protect.dlq import Dlq
from redrive.cdk.protect.invocables import ALIAS, Invocable, Invocables, arn_of
from redrive.cdk.protect.logical_ids import LogicalIds
from redrive.cdk.protect.properties import Properties
from redrive.core.target_types import LATEST

FunctionDlq = Callable[[CfnResource], Dlq]
"""Gives a durable function's own DLQ, made on first use."""

_DESTINATION = ("DestinationConfig", "OnFailure", "Destination")
_FUNCTION_DLQ = ("DeadLetterConfig", "TargetArn")


class Destinations:
    """The on-failure destinations of one stage's functions, which sources in several stacks may target."""

    def __init__(self, stage: Stage, protected: Container[str]) -> None:
        """`protected` has the paths of the resources that were given to protect()."""
        self._stage, self._protected = stage, protected
        self._connected: dict[str, Dlq] = {}  # By the path of the function, alias or version.
        self._settled: set[str] = set()
        self._durable: dict[str, list[Invocable]] = defaultdict(list)
        self._invocables = Invocables(stage)
        self._ids = LogicalIds.of(stage)
        # Also for a function that is no longer protected, whose own settings stay deployed.
        for path, config in self._invocables.configs.items():
            self._ids.restore(config, _settings_of(path))

    def add(
        self,
        arn: str,
        *,
        source: Construct,
        dlq: Dlq,
        function_dlq: FunctionDlq,
        claim: Callable[[Dlq], None],
        alarms: Alarms | None,
    ) -> None:
        """Send the function's failures to Redrive, or warn on the source that they will not get there.

        `claim` gives them to the source's team, in the DLQ that gets them. It is not called for a function
        that has a protect() of its own, or that an earlier source invokes too.
        """
        invocable = self._invocables.find(arn, Stack.of(source))
        if invocable is None:
            self._warn_of_unknown(arn, source, dlq)
            claim(dlq)  # Its owner may do as the warning says.
            return
        if invocable.is_durable and _is_unqualified(arn, invocable) and not tokens.refers_to(arn, source):
            _warn(
                source,
                f"The function {invocable.path} is durable, and Lambda refuses to invoke it without a "
                "version or an alias. Target an alias of it.",
            )
        has_own_protect = invocable.resource and invocable.resource.node.path in self._protected
        if invocable.path in self._settled or (has_own_protect and not tokens.refers_to(arn, source)):
            return
        self._settled.add(invocable.path)
        if reason := self._reason_to_skip(invocable, dlq):
            _warn_of_unseen_errors(source, invocable.path, reason, dlq, durable=invocable.is_durable)
            claim(dlq)
        elif invocable.is_durable:
            own = function_dlq(invocable.function)
            self._connect_durable(invocable, source, own)
            _watch(invocable, Alarms.find(own))
            claim(own)
        else:
            self._connect(invocable, dlq)
            _watch(invocable, alarms)
            claim(dlq)

    def changed_too_late(self) -> list[str]:
        """Lambda keeps one set of settings for a function, so a second set could replace the first."""
        configs = Invocables(self._stage).all_configs if self._connected else []
        return [
            f"An aspect changed the asynchronous settings of {path} after Redrive had given it a "
            "destination, so its failures could be lost. Make the change before synthesis."
            for path, config in configs
            if (dlq := self._connected.get(path))
            and not tokens.is_same(Properties(config).text(*_DESTINATION), dlq.queue.queue_arn)
        ]

    def _warn_of_unknown(self, arn: str, source: Construct, dlq: Dlq) -> None:
        resource = tokens.referent(arn)
        if resource and resource.cfn_resource_type == "AWS::Serverless::Function":
            reason = "is made by the SAM transform, after synthesis"
        else:
            reason = "is imported and may have a destination already"
        _warn_of_unseen_errors(source, tokens.readable(arn), reason, dlq, durable=False)

    def _reason_to_skip(self, invocable: Invocable, dlq: Dlq) -> str | None:
        function, stack, account = invocable.function, Stack.of(dlq), invocable.function.stack.account
        has_own_dlq = invocable.properties.get(*_FUNCTION_DLQ) and not self._durable[function.node.path]
        reasons = {
            "keeps its own dead-letter queue": has_own_dlq,
            "has an imported role, which may not be allowed to send": invocable.role is None,
            "is not in the queue's account": tokens.differ(account, dlq.queue.env.account)
            or tokens.differ(account, stack.account),
        }
        if config := None if invocable.is_durable else self._invocables.configs.get(invocable.path):
            settings = Properties(config)
            present = settings.text(*_DESTINATION)
            reasons |= {
                "keeps its own on-failure destination": present
                and not tokens.is_same(present, dlq.queue.queue_arn),
                "has its asynchronous settings in another stack": config.stack is not stack,
                "has its asynchronous settings under a condition of their own": settings.when
                not in ((), invocable.when),
            }
        if invocable.when and function.stack is not stack and not invocable.is_durable:
            reasons["is under a condition of another stack"] = True
        return next((reason for reason, applies in reasons.items() if applies), None)

    def _connect(self, invocable: Invocable, dlq: Dlq) -> None:
        # Both resources go in the source's stack, which is the function's or already depends on it.
        scope = Construct(dlq, f"Failures{dlq_queue.digest(invocable.path)}")
        config = self._invocables.configs.get(invocable.path)
        if config is None:
            config = lambda_.CfnEventInvokeConfig(
                scope, "Config", function_name=invocable.function.ref, qualifier=invocable.qualifier
            )
            conditions.apply(config, invocable.when)
            alias = invocable.resource
            if alias and alias.cfn_resource_type == ALIAS and alias.stack is config.stack:
                config.node.add_dependency(alias)  # It is named here only by text.
        self._ids.keep(config, _settings_of(invocable.path))
        # If the settings do move to another id or stack, the clean-up of the old must not delete the new.
        config.apply_removal_policy(RemovalPolicy.RETAIN)
        settings = Properties(config)
        settings.set(_DESTINATION, dlq.queue.queue_arn)
        self._connected[invocable.path] = dlq
        # Lambda checks the permission as it accepts the destination.
        config.node.add_dependency(_let_send(scope, invocable, dlq, settings.when))

    def _connect_durable(self, invocable: Invocable, source: Construct, dlq: Dlq) -> None:
        """It takes no destination. A DLQ's messages name no function, so the queue is this one's alone."""
        function = invocable.function
        invoked = self._durable[function.node.path]
        invoked.append(invocable)
        if len(invoked) == 1:
            properties = Properties(function)
            properties.set(_FUNCTION_DLQ, dlq.queue.queue_arn)
            function.node.add_dependency(
                _let_send(Construct(dlq, "Failures"), invocable, dlq, properties.when)
            )
            arn = f"{arn_of(invocable.function)}:{invocable.qualifier}"
            dlq.delivery_role.announce_function(conditions.guarded(arn, invocable.when))
            return
        dlq.delivery_role.announce_function(None)
        _warn(
            source,
            f"The durable function is invoked as both {invoked[0].path} and {invocable.path}, and Lambda's "
            "messages do not say which failed. They will be kept, but not delivered. Use one alias.",
        )


def _watch(invocable: Invocable, alarms: Alarms | None) -> None:
    if alarms:
        function = invocable.function
        alarm = alarms.watch_failures(
            function.node.path, function.ref, by_destination=not invocable.is_durable
        )
        conditions.apply(alarm, invocable.properties.when)


def _is_unqualified(arn: str, invocable: Invocable) -> bool:
    return invocable.qualifier == LATEST and not arn.endswith(LATEST)


def _let_send(scope: Construct, invocable: Invocable, dlq: Dlq, when: conditions.When) -> iam.CfnPolicy:
    assert invocable.role
    # "Policy" and "Resource" are part of deployed logical ids.
    return dlq.let_send(Construct(scope, "Policy"), "Resource", invocable.role, when)


def _settings_of(path: str) -> str:
    return f"asynchronous settings of {path}"


def _warn_of_unseen_errors(source: Construct, function: str, reason: str, dlq: Dlq, *, durable: bool) -> None:
    remedy = f"make {dlq.queue.node.path} its on-failure destination"
    if durable:
        remedy = "give it a dead-letter queue, and list that as a [[queue]] with its `function`"
    _warn(
        source,
        f"The function {function} {reason}, so Redrive will not see the errors that its handler throws. "
        f"To send them to Redrive, {remedy}.",
    )


def _warn(source: Construct, message: str) -> None:
    Annotations.of(source).add_warning_v2("redrive:functionDestination", message)
