"""What is protected in one stage, whichever Triage object protected it."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from typing import Self, cast

import jsii
from aws_cdk import AspectPriority, Aspects, CfnResource, IAspect, Stack, Stage
from aws_cdk import aws_sqs as sqs
from constructs import Construct, IConstruct, IValidation

from redrive.cdk import tokens
from redrive.cdk.iam.builder import INLINE_LIMIT
from redrive.cdk.protect import conditions, dlq_checks, dlq_queue
from redrive.cdk.protect.destinations import Destinations
from redrive.cdk.protect.dlq import Dlq
from redrive.cdk.protect.logical_ids import LogicalIds
from redrive.cdk.protect.properties import Properties
from redrive.cdk.protect.protections.base import Protection
from redrive.cdk.protect.whole_stack import WholeStack
from redrive.core.deployment.names import Names
from redrive.core.errors import InputError

_ID = "RedriveRegister"
TRIAGE_OWN_POLICY = 3_000
"""The most characters that triage's role needs for itself, whatever the settings."""


@jsii.implements(IAspect, IValidation)
class Registry(Construct):
    """The protected sources and DLQs of one stage, and the aspect that finishes each DLQ at synthesis."""

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage, _ID)
        self._stage = stage
        self._protected: set[str] = set()
        self._protections: dict[str, list[Protection]] = defaultdict(list)
        self._by_queue: dict[str, Dlq] = {}
        self._unfinished: dict[str, Dlq] = {}
        self._outlines: dict[Protection, set[str]] = {}
        self._destinations: Destinations | None = None
        self._whole_stacks: dict[str, WholeStack] = {}
        LogicalIds.of(stage)  # Refuses a damaged file while the user's call is in the traceback.
        self.node.add_validation(self)

    @classmethod
    def of(cls, construct: Construct) -> Self:
        stage = cast(Stage, Stage.of(construct))
        return cast(Self, stage.node.try_find_child(_ID)) or cls(stage)

    def add(self, protection: Protection, dlq: Dlq) -> None:
        path = protection.resource.node.path
        if path in self._protected:
            raise InputError(
                f"{path.removesuffix('/Resource')} is already protected. Call protect() once for it."
            )
        protection.begin(dlq)
        self._protected.add(path)
        self._protections[dlq.node.path].append(protection)

    def add_stack(self, stack: Stack, protect: Callable[[CfnResource], object]) -> None:
        if stack.node.path in self._whole_stacks:
            raise InputError(f"{stack.node.path} is already protected. Call protect() once for it.")
        self._whole_stacks[stack.node.path] = WholeStack(stack, protect, self._protected)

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
        # Before any DLQ is finished, and a nested stack before its parent, so that its own call holds.
        for path in sorted(self._whole_stacks, reverse=True):
            self._whole_stacks.pop(path).cover()
        if dlq := self._unfinished.pop(node.node.path, None):
            for protection in self._protections[dlq.node.path]:
                self._finish(protection, dlq)
            dlq.write()

    def validate(self) -> list[str]:
        dlqs = self._by_queue.values()
        return [
            *self._protected_too_late(),
            *self._changed_too_late(),
            *(self._destinations.changed_too_late() if self._destinations else ()),
            *self._too_large(),
            *dlq_checks.second_policies(self._stage, dlqs),
            *(problem for dlq in dlqs for problem in dlq_checks.key_problems(dlq)),
        ]

    def _protected_too_late(self) -> list[str]:
        return [
            f"protect() was called for {protection.resource.node.path} too late for Redrive to cover the "
            f"{protection.noun}. Call it before synthesis, and not from an aspect. One call of "
            "protect(stack) covers every rule and schedule in a stack."
            for protections in self._protections.values()
            for protection in protections
            if protection not in self._outlines
        ]

    def _changed_too_late(self) -> list[str]:
        return [
            f"An aspect changed the name, a target or the dead-letter queue of "
            f"{protection.resource.node.path} after Redrive had covered the {protection.noun}, so its "
            "failures could be lost. Make the change before synthesis."
            for protection, covered in self._outlines.items()
            if not _outline(protection) <= covered
        ]

    def _too_large(self) -> list[str]:
        sizes: dict[tuple[str, Names], int] = defaultdict(lambda: TRIAGE_OWN_POLICY)
        for dlq in self._by_queue.values():
            sizes[Stack.of(dlq).environment, dlq.names] += dlq.size_in_triage_role
        return [
            f"With a policy for each dead_letter_queue, those of the role of {names.function('triage')} may "
            f"reach {size:,} bytes, and AWS allows {INLINE_LIMIT:,}. Leave dead_letter_queue out for some "
            "sources, or list some queues as [[queue]] in the settings."
            for (_, names), size in sizes.items()
            if size > INLINE_LIMIT
        ]

    def _finish(self, protection: Protection, dlq: Dlq) -> None:
        self._destinations = self._destinations or Destinations(self._stage, self._protected)
        when = Properties(protection.resource).when
        dlq.team_claims.add(protection.team, conditions.guarded(protection.arn, when))
        alarms = protection.alarms
        with alarms.of_team(protection.owner) if alarms else nullcontext():
            with dlq.delivery_role.only(when):
                protection.finish(dlq, self._destinations)
            self._outlines[protection] = _outline(protection)
            if alarms:
                before = len(alarms.node.children)
                protection.watch(alarms)
                for alarm in alarms.node.children[before:]:
                    conditions.apply(cast(CfnResource, alarm), when)

    def _add_dlq(self, dlq: Dlq) -> Dlq:
        self._by_queue[_identity(dlq.queue)] = self._unfinished[dlq.node.path] = dlq
        Aspects.of(dlq).add(self, priority=AspectPriority.MUTATING)
        return dlq


def _outline(protection: Protection) -> set[str]:
    # Two references to one resource may have different tokens.
    return set(map(tokens.readable, protection.outline()))


def _identity(queue: sqs.IQueue) -> str:
    return tokens.readable(queue.queue_arn) if tokens.is_static(queue.queue_arn) else queue.node.path
