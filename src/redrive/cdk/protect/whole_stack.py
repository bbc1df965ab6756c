"""protect(stack), which covers the rules and schedules that a stack has at synthesis."""

from collections.abc import Callable, Container, Iterator

import jsii
from aws_cdk import CfnResource, Stack
from constructs import Construct, IValidation

_TYPES = ("AWS::Events::Rule", "AWS::Scheduler::Schedule")


class OwnSources(Construct):
    """A construct whose rules are Redrive's own. Its sweep may be missed, and its drill fails on purpose."""


@jsii.implements(IValidation)
class WholeStack:
    """Protects each source in a stack, or in one nested in it, that has no call of its own."""

    def __init__(
        self, stack: Stack, protect: Callable[[CfnResource], object], protected: Container[str]
    ) -> None:
        self._stack, self._protect, self._protected = stack, protect, protected
        stack.node.add_validation(self)

    def cover(self) -> None:
        for source in self._unprotected():
            self._protect(source)

    def validate(self) -> list[str]:
        return [
            f"An aspect added {source.node.path} after Redrive had covered its stack. Add it before "
            "synthesis, or give that aspect a priority below AspectPriority.MUTATING."
            for source in self._unprotected()
        ]

    def _unprotected(self) -> Iterator[CfnResource]:
        for each in self._stack.node.find_all():
            if not isinstance(each, CfnResource) or each.cfn_resource_type not in _TYPES:
                continue
            is_redrives = any(isinstance(scope, OwnSources) for scope in each.node.scopes)
            if not is_redrives and each.node.path not in self._protected:
                yield each
