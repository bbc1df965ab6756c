"""What every type of protection provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Generic, TypeVar

from aws_cdk import Annotations, CfnResource

from redrive.cdk import tokens
from redrive.cdk.protect.destinations import Destinations
from redrive.cdk.protect.dlq import Dlq
from redrive.core.errors import InputError

R = TypeVar("R", bound=CfnResource)


class Protection(ABC, Generic[R]):
    """Points one source at a DLQ, and lets that DLQ's delivery role take its letters back."""

    noun: ClassVar[str]
    service: ClassVar[str]
    takes: ClassVar[Mapping[str, range]] = {}
    """The options of protect() that apply, with the values that the service allows."""

    def __init__(self, resource: R, options: Mapping[str, int]) -> None:
        self.resource, self.options = resource, options
        for name, value in options.items():
            if (allowed := self.takes.get(name)) is None:
                raise InputError(
                    f"{resource.node.path} is a {self.noun}, which takes no {name}. Leave {name} out."
                )
            if value not in allowed:
                raise InputError(f"{name} is {value}. {self.service} allows {allowed[0]} to {allowed[-1]}.")

    @property
    def fifo(self) -> bool:
        """Whether the source can write only to a FIFO queue. Any other needs a standard one."""
        return False

    def begin(self, dlq: Dlq) -> None:
        """Do what can be refused, while the user's call is still in the traceback."""

    @abstractmethod
    def finish(self, dlq: Dlq, destinations: Destinations) -> None:
        """Do the rest. This waits for synthesis, so that no later change to the source is missed."""

    def point(self, dlq: Dlq, path: str, present: str | None, subject: str = "") -> bool:
        """Set a property to the DLQ's ARN, unless it names another queue. Returns whether it did."""
        if present is None or present == dlq.queue.queue_arn:
            self.resource.add_property_override(path, dlq.queue.queue_arn)
            return True
        self.warn(
            "ownDeadLetterQueue",
            f"The {subject or self.noun} keeps its own dead-letter queue, {tokens.readable(present)}, which "
            "Redrive does not read. Remove it there, or pass it to protect() as dead_letter_queue.",
        )
        return False

    def warn(self, id: str, message: str) -> None:
        Annotations.of(self.resource).add_warning_v2(f"redrive:{id}", message)
