"""What every type of protection provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from aws_cdk import Annotations, CfnResource

from redrive.cdk import tokens
from redrive.cdk.deployment.monitoring import Alarms
from redrive.cdk.protect import conditions
from redrive.cdk.protect.destinations import Destinations, FunctionDlq
from redrive.cdk.protect.dlq import Dlq
from redrive.cdk.protect.properties import Path, Properties
from redrive.core.errors import InputError


class Protection(ABC):
    """Points one source at a DLQ, and lets that DLQ's delivery role take its letters back."""

    noun: ClassVar[str]
    service: ClassVar[str]
    resource_class: ClassVar[type[CfnResource]] = CfnResource
    is_sender: ClassVar[bool] = False
    """Whether its letters name `arn` as their sender. Otherwise they name it as their target."""
    takes: ClassVar[Mapping[str, range]] = {}
    """The options of protect() that apply, with the values that the service allows."""

    # What only the deployment can provide.
    alarms: Alarms | None = None
    function_dlq: FunctionDlq
    team: str = ""  # The one that protect() was given.
    owner: str = ""  # That, or else the one whose patterns are already known to match the source.

    def __init__(self, resource: CfnResource, options: Mapping[str, int]) -> None:
        self.resource, self.options = resource, options
        self.check_options(options, f"{resource.node.path} is a {self.noun}")

    @classmethod
    def check_options(cls, options: Mapping[str, int], subject: str) -> None:
        for name, value in options.items():
            if (allowed := cls.takes.get(name)) is None:
                raise InputError(f"{subject}, which takes no {name}. Leave {name} out.")
            if value not in allowed:
                given = f"{value} seconds" if name == "max_event_age" else value
                raise InputError(f"{name} is {given}. {cls.service} allows {allowed[0]} to {allowed[-1]}.")

    @property
    def fifo(self) -> bool:
        """Whether the source can write only to a FIFO queue. Any other needs a standard one."""
        return False

    @property
    def arn(self) -> str:
        """What its letters name as their sender or, failing that, their target."""
        return self.resource.get_att("Arn").to_string()

    def begin(self, dlq: Dlq) -> None:
        """Do what can be refused, while the user's call is still in the traceback."""
        return

    @abstractmethod
    def finish(self, dlq: Dlq, destinations: Destinations) -> None:
        """Do the rest. This waits for synthesis, so that no later change to the source is missed."""

    def outline(self) -> list[str]:
        """What finish() relied on, or set. An aspect that changes any of it leaves the source uncovered."""
        return []

    def watch(self, alarms: Alarms) -> None:
        """Add the source's own alarms. They get its CloudFormation condition, if it has one."""
        alarms.watch_source(self.resource)

    def catch_handler_errors(self, arn: str, dlq: Dlq, destinations: Destinations) -> None:
        def claim(in_dlq: Dlq) -> None:
            # A handler's failure names no rule, so no pattern of `rules` could match it.
            in_dlq.team_claims.add(self.owner, conditions.guarded(arn, Properties(self.resource).when))

        destinations.add(
            arn,
            source=self.resource,
            dlq=dlq,
            function_dlq=self.function_dlq,
            claim=claim,
            alarms=self.alarms,
        )

    def require_own_account(self, dlq: Dlq) -> None:
        if tokens.differ(account := dlq.queue.env.account, self.resource.stack.account):
            raise InputError(
                f"The dead-letter queue {dlq.queue.node.path} is in account {account}, and {self.service} "
                f"writes only to one in the {self.noun}'s own. Use a queue in "
                f"{self.resource.stack.account}, or leave dead_letter_queue out."
            )

    def point(self, properties: Properties, dlq: Dlq, path: Path, subject: str = "") -> bool:
        """Set a property to the DLQ's ARN, unless it names another queue. Returns whether it did."""
        present = properties.text(*path)
        if not present or tokens.is_same(present, dlq.queue.queue_arn):
            properties.set(path, dlq.queue.queue_arn)
            return True
        self.warn(
            "ownDeadLetterQueue",
            f"The {subject or self.noun} keeps its own dead-letter queue, {tokens.readable(present)}, which "
            "Redrive does not read. Remove it there, or pass it to protect() as dead_letter_queue.",
        )
        return False

    def warn_of_undeliverable(self, reason: str) -> None:
        self.warn(
            "targetRights",
            f"{reason}, so this {self.noun}'s letters for it will be kept, but not delivered. "
            "Recover them with redrive export.",
        )

    def warn(self, id: str, message: str) -> None:
        Annotations.of(self.resource).add_warning_v2(f"redrive:{id}", message)
