"""What is protected in one stage, whichever Triage object protected it."""

from collections import defaultdict
from typing import Any, Self, cast

import jsii
from aws_cdk import AspectPriority, Aspects, IAspect, Stack, Stage
from aws_cdk import aws_sqs as sqs
from constructs import Construct, IConstruct

from redrive.cdk import tokens
from redrive.cdk.protect import dlq_queue
from redrive.cdk.protect.destinations import Destinations
from redrive.cdk.protect.dlq import Dlq
from redrive.cdk.protect.protections.base import Protection
from redrive.core.deployment.names import Names
from redrive.core.errors import InputError

_ID = "RedriveRegister"


@jsii.implements(IAspect)
class Registry(Construct):
    """The protected sources and DLQs of one stage, and the aspect that finishes each DLQ at synthesis."""

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage, _ID)
        self._stage = stage
        self._protected: set[str] = set()
        self._protections: dict[str, list[Protection[Any]]] = defaultdict(list)
        self._by_queue: dict[str, Dlq] = {}
        self._unfinished: dict[str, Dlq] = {}
        self._destinations: Destinations | None = None

    @classmethod
    def of(cls, construct: Construct) -> Self:
        stage = cast(Stage, Stage.of(construct))
        return cast(Self, stage.node.try_find_child(_ID)) or cls(stage)

    def add(self, protection: Protection[Any], dlq: Dlq) -> None:
        path = protection.resource.node.path
        if path in self._protected:
            raise InputError(
                f"{path.removesuffix('/Resource')} is already protected. Call protect() once for it."
            )
        protection.begin(dlq)
        self._protected.add(path)
        self._protections[dlq.node.path].append(protection)

    def shared_dlq(self, stack: Stack, names: Names, queue: dlq_queue.OwnQueue, concurrency: int) -> Dlq:
        """The stack's own DLQ of this kind, made on first use."""
        kind = "fifo" if queue.fifo else queue.label
        id = names.queue_prefix + kind if kind else names.prefix
        found = stack.node.try_find_child(id)
        if isinstance(found, Dlq):
            return found
        return self._add_dlq(Dlq(stack, id, names=names, queue=queue, concurrency=concurrency))

    def find(self, queue: sqs.IQueue) -> Dlq | None:
        return self._by_queue.get(_identity(queue))

    def dlq_for(self, queue: sqs.IQueue, stack: Stack, names: Names, concurrency: int) -> Dlq:
        """The Dlq around a queue of the user's, however many times it has been imported."""
        if (dlq := self.find(queue)) is None:
            id = f"{names.prefix}-{dlq_queue.digest(_identity(queue))}"
            return self._add_dlq(Dlq(stack, id, names=names, queue=queue, concurrency=concurrency))
        if Stack.of(dlq) is not stack or dlq.names != names:
            raise InputError(
                f"The dead-letter queue {queue.node.path} already serves {dlq.node.path}, and a queue has "
                "one reader and one delivery role. Use a queue for each stack and deployment, "
                "or leave dead_letter_queue out."
            )
        return dlq

    def visit(self, node: IConstruct) -> None:
        if dlq := self._unfinished.pop(node.node.path, None):
            self._destinations = self._destinations or Destinations(self._stage, self._protected)
            for protection in self._protections[dlq.node.path]:
                protection.finish(dlq, self._destinations)
            dlq.write()

    def _add_dlq(self, dlq: Dlq) -> Dlq:
        self._by_queue[_identity(dlq.queue)] = self._unfinished[dlq.node.path] = dlq
        Aspects.of(dlq).add(self, priority=AspectPriority.MUTATING)
        return dlq


def _identity(queue: sqs.IQueue) -> str:
    return tokens.readable(queue.queue_arn) if tokens.is_static(queue.queue_arn) else queue.node.path
