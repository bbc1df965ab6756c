"""One region, as plain data. What is neither here nor in `missing` could not be read, and has a gap."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from redrive.core import arn as arns
from redrive.core.deployment.names import Names
from redrive.core.target_types import TargetType, target_type_of

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

_QUEUE = re.compile(r"arn:[^:]+:sqs:[^:]+:\d{12}:[\w-]{1,80}(\.fifo)?")
_LISTING_RULES = ("events:ListEventBuses", "events:ListRules", "events:ListTargetsByRule")


@dataclass(frozen=True)
class ScannedTarget:
    """One target of one rule."""

    rule: str
    id: str
    arn: str
    enabled: bool = True
    role: str = ""
    dlq: str = ""
    retry: Mapping[str, int] = field(default_factory=dict)
    definition: str = ""  # The ARN of the ECS task definition or Batch job definition that it starts.

    @property
    def target_type(self) -> TargetType:
        return target_type_of(self.arn)


@dataclass(frozen=True)
class ScannedBus:
    """An event bus, with its own DLQ if it has one."""

    arn: str
    dlq: str
    settings: Mapping[str, Any]  # Those that an update must repeat, by the API's names.


@dataclass(frozen=True)
class Resource:
    """Something that exists, and that EventBridge writes to."""

    policies: tuple[str, ...] = ()
    key: str = ""  # An ARN, perhaps an alias's.
    needs_deduplication_id: bool = False  # It is FIFO, and makes none from the content.


@dataclass(frozen=True, kw_only=True)
class ScannedQueue(Resource):
    """An SQS queue: a DLQ or a target."""

    url: str
    retention: int
    visibility: int
    messages: int
    age: float  # Of the queue itself, which no message can exceed.


@dataclass(frozen=True, kw_only=True)
class ScannedFunction(Resource):
    """A Lambda function, alias or version that is a target."""

    dlq: str
    destinations: Mapping[str, str] | None  # By OnFailure and OnSuccess. None: never configured.

    @property
    def failures_go_to(self) -> list[str]:
        return [arn for arn in (self.dlq, (self.destinations or {}).get("OnFailure")) if arn]


@dataclass(frozen=True, kw_only=True)
class ScannedDestination(Resource):
    """An API destination that is a target."""

    connection: str
    endpoint: str = field(repr=False)  # It may hold a secret.


@dataclass(frozen=True)
class ScannedTask:
    """An ECS task definition."""

    roles: tuple[str, ...]


@dataclass(frozen=True)
class Delivery:
    """What a DLQ's parameter names. Each is empty if it does not."""

    role: str
    relay: str


@dataclass(frozen=True)
class ScannedDeployment:
    """A deployment of Redrive, or the ledger that one has left."""

    names: Names
    reads: tuple[str, ...]  # The queues, of those that the scan knows.
    deliveries: Mapping[str, Delivery]  # By queue, for those with a parameter.
    unfinished: Mapping[str, int]  # The letters of each queue that has any.


@dataclass(frozen=True)
class Key:
    """A KMS key that encrypts a queue or topic."""

    arn: str
    aws_managed: bool = False
    state: str = "Enabled"
    policy: str = ""


@dataclass(frozen=True)
class Role:
    """An IAM role, such as that through which a rule reaches a target, with its policies as JSON."""

    arn: str
    trust: str
    policies: tuple[str, ...]
    boundary: str


@dataclass(frozen=True)
class Traffic:
    """What CloudWatch shows of a DLQ in the last day."""

    oldest: float | None  # The age of the oldest message, if CloudWatch has it.
    polled: bool


@dataclass(frozen=True)
class Gap:
    """A call of the scan that failed, and so left something out of the snapshot."""

    action: str
    code: str
    resource: str
    denied: bool


@dataclass(frozen=True)
class Snapshot:
    """A region's rules and all that they depend on, as the scan read them."""

    partition: str
    account: str
    region: str
    rules: int = 0
    buses: tuple[ScannedBus, ...] = ()
    targets: tuple[ScannedTarget, ...] = ()
    resources: Mapping[str, Resource] = field(default_factory=dict)
    keys: Mapping[str, Key] = field(default_factory=dict)  # By `Resource.key`.
    roles: Mapping[str, Role] = field(default_factory=dict)
    readers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # A DLQ's functions and pipes.
    traffic: Mapping[str, Traffic] = field(default_factory=dict)
    alert_topics: tuple[str, ...] = ()
    subscribers: Mapping[str, int] = field(default_factory=dict)  # Confirmed, of each alert topic.
    secrets: Mapping[str, bool] = field(default_factory=dict)  # Whether each channel's exists.
    tasks: Mapping[str, ScannedTask] = field(default_factory=dict)  # By `ScannedTarget.definition`.
    deployments: tuple[ScannedDeployment, ...] = ()
    relay_roles: Mapping[str, str] = field(default_factory=dict)
    missing: frozenset[str] = frozenset()
    gaps: tuple[Gap, ...] = ()

    @cached_property
    def dlqs(self) -> dict[str, list[str]]:
        """Each DLQ that is named, with the rules and buses that name it."""
        pairs = [(each.dlq, each.rule) for each in self.targets]
        pairs += [(bus.dlq, bus.arn) for bus in self.buses]
        senders: dict[str, list[str]] = {}
        for dlq, sender in sorted(set(pairs)):
            if dlq:
                senders.setdefault(dlq, []).append(sender)
        return senders

    @cached_property
    def queues(self) -> dict[str, ScannedQueue]:
        """The DLQs that could work, and were read."""
        found = {dlq: self.resources.get(dlq) for dlq in self.dlqs if not self.unfit(dlq)}
        return {dlq: queue for dlq, queue in found.items() if isinstance(queue, ScannedQueue)}

    @cached_property
    def failure_queues(self) -> dict[str, list[str]]:
        """Each queue that takes the failures of functions and is no rule's DLQ, with those functions."""
        return {queue: found for queue, found in self._functions_by_queue.items() if queue not in self.dlqs}

    @cached_property
    def _functions_by_queue(self) -> dict[str, list[str]]:
        functions: dict[str, list[str]] = {}
        for arn, function in sorted(self.resources.items()):
            if isinstance(function, ScannedFunction):
                for queue in dict.fromkeys(function.failures_go_to):
                    if _QUEUE.fullmatch(queue):
                        functions.setdefault(queue, []).append(arn)
        return functions

    @cached_property
    def queues_with_letters(self) -> dict[str, ScannedQueue]:
        """The DLQs and the failure queues that were read."""
        found = {arn: self.resources.get(arn) for arn in self.failure_queues}
        return self.queues | {arn: queue for arn, queue in found.items() if isinstance(queue, ScannedQueue)}

    @cached_property
    def unread(self) -> frozenset[str]:
        """What is gone, or could not be read."""
        return self.missing | {gap.resource for gap in self.gaps}

    @property
    def gaps_hiding_every_rule(self) -> list[Gap]:
        """If no target was seen, the failed calls that could have listed some."""
        return [] if self.targets else [gap for gap in self.gaps if gap.action in _LISTING_RULES]

    def unfit(self, dlq: str) -> str:
        """The check that rules a queue out as a DLQ whatever its settings, if one does."""
        arn = arns.parse(dlq)
        if arn is None or not _QUEUE.fullmatch(dlq) or dlq in self.missing:
            return "dlq-missing"
        if arn.region != self.region:
            return "dlq-region"
        return "dlq-fifo" if dlq.endswith(".fifo") else ""

    def owns(self, arn: str) -> bool:
        parsed = arns.parse(arn)
        return parsed is not None and parsed.account == self.account

    def writing_to(self, dlq: str) -> list[ScannedTarget]:
        return list(self._targets_by_dlq.get(dlq, ()))

    @cached_property
    def _targets_by_dlq(self) -> dict[str, list[ScannedTarget]]:
        return grouped(self.targets, lambda target: target.dlq)

    def functions_failing_to(self, queue: str) -> list[str]:
        return list(self._functions_by_queue.get(queue, ()))

    def dispatch_role(self, names: Names) -> str:
        return f"arn:{self.partition}:iam::{self.account}:role/{names.function_role('dispatch', self.region)}"

    def arn(self, service: str, resource: str) -> str:
        return str(arns.Arn(self.partition, service, self.region, self.account, resource))


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
