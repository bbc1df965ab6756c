"""What a rule and a schedule share: targets, each with a DLQ and a retry policy."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import ClassVar

from redrive.cdk import tokens
from redrive.cdk.iam import grants
from redrive.cdk.protect.destinations import Destinations
from redrive.cdk.protect.dlq import Dlq
from redrive.cdk.protect.properties import Properties, is_intrinsic
from redrive.cdk.protect.protections.base import Protection
from redrive.cdk.protect.sources import DefinedTarget
from redrive.core.deployment import limits
from redrive.core.target_types import TargetType

_RETRY_PROPERTIES = {"retry_attempts": "MaximumRetryAttempts", "max_event_age": "MaximumEventAgeInSeconds"}


class TargetsProtection(Protection):
    """Gives targets the DLQ, and lets its delivery role reach them."""

    is_sender = True
    takes: ClassVar = {"retry_attempts": limits.RETRY_ATTEMPTS, "max_event_age": limits.EVENT_AGE}

    def cover(
        self, properties: Properties, targets: Sequence[DefinedTarget], dlq: Dlq, destinations: Destinations
    ) -> bool:
        """Returns whether any target now writes to the DLQ."""
        any_writes = False
        for path, group in groupby(targets, key=lambda target: target.path):
            first, *_ = forms = list(group)
            if not first.arn:
                self.warn(
                    "notCovered",
                    f"{'.'.join(map(str, path))} is not written out, so Redrive cannot give it a dead-letter "
                    "queue, and its failed events are lost. Write each target out, or in an Fn::If.",
                )
                continue
            subject = f"target {first.id}" if first.id else self.noun
            any_writes |= self.point(properties, dlq, (*path, "DeadLetterConfig", "Arn"), subject)
            self._set_retries(properties, forms, subject)
            for form in forms:
                self._reach(form, dlq, destinations)
        return any_writes

    def outline_of(self, properties: Properties, targets: Iterable[DefinedTarget]) -> list[str]:
        return [
            f"{each.path} {each.arn} {properties.text(*each.path, 'DeadLetterConfig', 'Arn')}"
            for each in targets
        ]

    def refuses_retry_policy(self, properties: Properties, target: DefinedTarget) -> bool | None:
        """None where that cannot be known."""
        return False

    def _set_retries(self, properties: Properties, forms: Sequence[DefinedTarget], subject: str) -> None:
        if not self.options:
            return
        path = (*forms[0].path, "RetryPolicy")
        refusals = {self.refuses_retry_policy(properties, form) for form in forms}
        present = properties.get(*path)
        if isinstance(present, str) or is_intrinsic(present):
            reason = "its retry policy is an expression"
        elif refusals == {False}:
            for option, value in self.options.items():
                properties.set((*path, _RETRY_PROPERTIES[option]), value)
            return
        elif refusals == {True}:
            return
        else:
            reason = "it may be a bus, on which EventBridge refuses a retry policy"
        self.warn(
            "retryAttempts",
            f"{' and '.join(self.options)} {'is' if len(self.options) == 1 else 'are'} not applied to the "
            f"{subject}, since {reason}. Set it on the target itself.",
        )

    def _reach(self, target: DefinedTarget, dlq: Dlq, destinations: Destinations) -> None:
        with dlq.delivery_role.only(target.when):
            dlq.delivery_role.allow_target(target.arn, target.definition)
        target_types, name = grants.target_types_of(target.arn), tokens.readable(target.arn)
        if target_types == [TargetType.LAMBDA]:
            self.catch_handler_errors(target.arn, dlq, destinations)
        elif not target_types:
            self.warn_of_undeliverable(f"Redrive cannot deliver to a target of the type of {name}")
        elif len(target_types) > 1 and not dlq.delivery_role.reaches_destination(target.arn):
            self.warn(
                "unknownTarget",
                f"The ARN of the target {target.id or name} is known only after deployment. If it is a "
                "function, Redrive will not see the errors that its handler throws. If it is an API "
                "destination, its letters will be kept, but not delivered, unless it is in api_destinations.",
            )
