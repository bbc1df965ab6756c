"""protect(stack), which covers the rules and schedules that a stack has at synthesis."""

from collections.abc import Callable, Container, Iterator

import jsii
from aws_cdk import Annotations, CfnResource, Stack
from constructs import Construct, IValidation

from redrive.cdk import tokens
from redrive.cdk.protect.properties import Properties

_TYPES = ("AWS::Events::Rule", "AWS::Scheduler::Schedule")
# The types of event from which the SAM transform makes one of those.
_SAM_EVENTS = ("EventBridgeRule", "CloudWatchEvent", "Schedule", "ScheduleV2")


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
        resources = self._resources()
        for source in self._unprotected(resources):
            self._protect(source)
        for resource, type in resources:
            if type in tokens.SAM_SERVICES:
                _warn_of_sam_events(resource)

    def validate(self) -> list[str]:
        return [
            f"An aspect added {source.node.path} after Redrive had covered its stack. Add it before "
            "synthesis, or give that aspect a priority below AspectPriority.MUTATING."
            for source in self._unprotected(self._resources())
        ]

    def _resources(self) -> list[tuple[CfnResource, str]]:
        """Each with its type, which takes a round trip to Node to read."""
        found = self._stack.node.find_all()
        return [(each, each.cfn_resource_type) for each in found if isinstance(each, CfnResource)]

    def _unprotected(self, resources: list[tuple[CfnResource, str]]) -> Iterator[CfnResource]:
        for each, type in resources:
            if type not in _TYPES:
                continue
            is_redrives = any(isinstance(scope, OwnSources) for scope in each.node.scopes)
            if not is_redrives and each.node.path not in self._protected:
                yield each


def _warn_of_sam_events(resource: CfnResource) -> None:
    properties = Properties(resource)
    events = properties.get("Events")
    for name in events if isinstance(events, dict) else ():
        if properties.text("Events", name, "Type") in _SAM_EVENTS:
            Annotations.of(resource).add_warning_v2(
                "redrive:notCovered",
                f"The event {name} of {resource.node.path} becomes a rule or a schedule only after "
                "synthesis, so Redrive cannot cover it, and its failed events are lost. Define it as a "
                "rule or a schedule of its own.",
            )
