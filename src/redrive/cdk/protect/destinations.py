"""On-failure destinations. EventBridge invokes a function asynchronously, so never sees it throw."""

from collections.abc import Container
from dataclasses import dataclass

from aws_cdk import Annotations, Stack, Stage
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sqs as sqs
from constructs import Construct, IConstruct

from redrive.cdk import tokens
from redrive.cdk.deployment.monitoring import Alarms
from redrive.cdk.protect import dlq_queue
from redrive.cdk.protect.sources import field

_LATEST = "$LATEST"


@dataclass(frozen=True)
class _Invocable:
    """A function, or one alias or version of it. Lambda keeps a destination for each."""

    function: lambda_.Function
    qualifier: str
    path: str


class Destinations:
    """The destinations of one stage's functions, which rules in several of its stacks may target."""

    def __init__(self, stage: Stage, protected: Container[str]) -> None:
        """`protected` has the paths of the resources that were given to protect()."""
        self._protected = protected
        self._settled: set[str] = set()
        self._configs = {
            path: child
            for child in stage.node.find_all()
            if isinstance(child, lambda_.CfnEventInvokeConfig) and (path := _configured_by(child))
        }

    def add(self, arn: str, *, source: Construct, scope: Construct, queue: sqs.IQueue) -> None:
        """Send the function's failures to the queue, or warn on the source that they will not get there."""
        resource = tokens.referent(arn)
        if resource and resource.node.path in self._protected and not tokens.refers_to(arn, source):
            return  # Its own protect() has chosen a queue.
        invocable = _invocable(resource)
        if invocable and invocable.path in self._settled:
            return
        if invocable:
            self._settled.add(invocable.path)
        reason = self._reason_to_skip(invocable, scope, queue) if invocable else _IMPORTED
        if reason:
            Annotations.of(source).add_warning_v2(
                "redrive:functionDestination",
                f"The function {invocable.path if invocable else tokens.readable(arn)} {reason}, so "
                "Redrive will not see the errors that its handler throws. To send them to Redrive, make "
                f"{queue.node.path} its on-failure destination.",
            )
        elif invocable:
            self._connect(invocable, Construct(scope, f"Failures{dlq_queue.digest(invocable.path)}"), queue)
            if alarms := Alarms.watching(scope, source):
                alarms.watch_failures(invocable.function.node.path, invocable.function.function_name)

    def _reason_to_skip(self, invocable: _Invocable, scope: Construct, queue: sqs.IQueue) -> str | None:
        function, stack = invocable.function, Stack.of(scope)
        config = self._configs.get(invocable.path)
        reasons = {
            "keeps its own dead-letter queue": field(function.node.default_child, "deadLetterConfig"),
            "keeps its own on-failure destination": config and field(config.destination_config, "onFailure"),
            "has its asynchronous settings in another stack": config and Stack.of(config) is not stack,
            "has an imported role, which may not be allowed to send": not isinstance(function.role, iam.Role),
            "is not in the queue's account": tokens.differ(function.env.account, queue.env.account)
            or tokens.differ(function.env.account, stack.account),
        }
        return next((reason for reason, applies in reasons.items() if applies), None)

    def _connect(self, invocable: _Invocable, scope: Construct, queue: sqs.IQueue) -> None:
        # Both resources go in the source's stack, which is the function's or already depends on it.
        function, stack = invocable.function, Stack.of(scope)
        policy = iam.Policy(
            scope,
            "Policy",
            # Functions that share a role may be targeted from different stacks.
            policy_name=f"redrive-failures-{dlq_queue.digest(invocable.path)}",
            roles=[function.role] if function.role else None,
            statements=dlq_queue.sending(queue, stack),
        )
        config = self._configs.get(invocable.path) or lambda_.CfnEventInvokeConfig(
            scope, "Config", function_name=function.function_name, qualifier=invocable.qualifier
        )
        config.add_property_override("DestinationConfig.OnFailure.Destination", queue.queue_arn)
        # Lambda checks the permission as it accepts the destination.
        config.node.add_dependency(policy)


_IMPORTED = "is imported and may have a destination already"


def _invocable(resource: IConstruct | None) -> _Invocable | None:
    """What a CfnFunction, CfnAlias or CfnVersion stands for, if this app defines the function."""
    owner = resource.node.scope if resource else None
    if isinstance(owner, lambda_.Function):
        return _Invocable(owner, _LATEST, owner.node.path)
    if isinstance(owner, lambda_.Version) and isinstance(owner.lambda_, lambda_.Function):
        return _Invocable(owner.lambda_, owner.version, owner.node.path)
    if isinstance(owner, lambda_.Alias) and isinstance(owner.lambda_, lambda_.Function):
        return _Invocable(owner.lambda_, owner.alias_name, f"{owner.lambda_.node.path}:{owner.alias_name}")
    return None


def _configured_by(config: lambda_.CfnEventInvokeConfig) -> str | None:
    """The path of the invocable that these settings are for."""
    # An alias or version holds its own settings, under a qualifier that is only a token.
    if qualified := _invocable(config.node.scope):
        return qualified.path
    if function := _invocable(tokens.referent(config.function_name)):
        return function.path if config.qualifier == _LATEST else f"{function.path}:{config.qualifier}"
    return None
