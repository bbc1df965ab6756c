"""Which of the file's queues and rules a stack gets, and whether it has room for them."""

from collections.abc import Sequence
from typing import TypeVar

import jsii
from aws_cdk import Annotations, CfnResource, Stack, Token
from constructs import Construct, IValidation

from redrive.core.config.queue import QueueSection
from redrive.core.config.rule import RuleSection
from redrive.core.config.schema import Config
from redrive.core.errors import InputError

Section = TypeVar("Section", QueueSection, RuleSection)

_MAX_RESOURCES = 500


@jsii.implements(IValidation)
class RegionalSections:
    """The `[[queue]]` and `[[rule]]` sections in one stack's region, since one file may serve several."""

    def __init__(self, scope: Construct, settings: Config) -> None:
        self._stack = Stack.of(scope)
        sections: list[QueueSection | RuleSection] = [*settings.queue, *settings.rule]
        regions = sorted({section.region for section in sections if section.region})
        if Token.is_unresolved(self._stack.region):
            if len(regions) > 1:
                raise InputError(
                    f"The settings have queues or rules in {' and '.join(regions)}, and this stack does not "
                    "know its region. Give it an `env`, or keep a file for each region."
                )
        elif elsewhere := [
            region for region in regions if region not in (self._stack.region, *settings.regions)
        ]:
            Annotations.of(scope).add_warning_v2(
                "redrive:otherRegion",
                f"{self._stack.node.path} is in {self._stack.region}, and leaves out the queues and rules in "
                f"{' and '.join(elsewhere)}. Deploy there too, and list each in `regions`.",
            )
        self.queues, self.rules = self._in_this_region(settings.queue), self._in_this_region(settings.rule)
        if self.queues or self.rules:
            scope.node.add_validation(self)

    def validate(self) -> list[str]:
        stack = self._stack
        count = sum(
            isinstance(each, CfnResource) and each.stack.node.path == stack.node.path
            for each in stack.node.find_all()
        )
        if count <= _MAX_RESOURCES:
            return []
        return [
            f"With the settings' queues and rules, {stack.node.path} has {count} resources, and AWS "
            f"allows {_MAX_RESOURCES}. Set alarms = false on some queues, which saves one resource for the "
            "queue and two for each rule, or move some to a second deployment, with another `name`."
        ]

    def _in_this_region(self, sections: Sequence[Section]) -> list[Section]:
        region = self._stack.region
        return [
            section for section in sections if Token.is_unresolved(region) or section.region in ("", region)
        ]
