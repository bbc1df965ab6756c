"""The lines that give targets a DLQ, in the language that already defines their rules."""

import json
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

from redrive.audit.adoption import comment
from redrive.audit.findings import label
from redrive.audit.snapshot import ScannedTarget, Snapshot, grouped
from redrive.core import arn as arns
from redrive.core.deployment import limits
from redrive.presentation import policy_statements
from redrive.presentation.policy_statements import EVENTBRIDGE

_NAME = "eventbridge-dlq"
_ROOM_FOR_RULES = 7000  # Of a queue policy's 8,192 bytes.


@dataclass(frozen=True)
class NewQueue:
    """A DLQ that `init` proposes, and the targets that would use it."""

    arn: str
    targets: tuple[ScannedTarget, ...]

    @property
    def name(self) -> str:
        return arns.of(self.arn).resource

    @property
    def snake(self) -> str:
        return self.name.replace("-", "_")

    @property
    def pascal(self) -> str:
        return self.name.title().replace("-", "")

    @property
    def statement(self) -> dict[str, Any]:
        rules = sorted({each.rule for each in self.targets})
        return policy_statements.for_service(EVENTBRIDGE, "sqs:SendMessage", self.arn, rules=rules)

    @property
    def policy(self) -> dict[str, Any]:
        return {"Version": "2012-10-17", "Statement": [self.statement]}


def new_queues(snapshot: Snapshot) -> list[NewQueue]:
    """As few as can admit every target whose DLQ is absent, or can never work."""
    wanting = [each for each in snapshot.targets if not each.dlq or snapshot.unfit(each.dlq)]
    targets_by_queue: list[list[ScannedTarget]] = []
    room = 0
    for rule, targets in grouped(wanting, lambda each: each.rule).items():
        size = len(rule) + 16  # With quotes, and perhaps an indent.
        if size > room:
            targets_by_queue.append([])
            room = _ROOM_FOR_RULES
        targets_by_queue[-1] += targets
        room -= size
    names = (snapshot.arn("sqs", _NAME if n == 1 else f"{_NAME}-{n}") for n in count(1))
    free = (arn for arn in names if arn not in snapshot.dlqs and arn not in snapshot.resources)
    return [NewQueue(next(free), tuple(targets)) for targets in targets_by_queue]


def _json(value: object, indent: int) -> str:
    """JSON is also an expression in HCL, YAML and, with no true or null in it, Python."""
    return textwrap.indent(json.dumps(value, indent=2), " " * indent).lstrip()


def _terraform(queue: NewQueue) -> str:
    policy = _json(queue.policy, 2).replace("${", "$${").replace("%{", "%%{")
    return f"""\
resource "aws_sqs_queue" "{queue.snake}" {{
  name                       = "{queue.name}"
  message_retention_seconds  = {limits.RETENTION}
  visibility_timeout_seconds = {limits.VISIBILITY_TIMEOUT}
  sqs_managed_sse_enabled    = true
}}

resource "aws_sqs_queue_policy" "{queue.snake}" {{
  queue_url = aws_sqs_queue.{queue.snake}.id
  policy = jsonencode({policy})
}}"""


def _sam(queue: NewQueue) -> str:
    return f"""\
# Under Resources:
{queue.pascal}:
  Type: AWS::SQS::Queue
  DeletionPolicy: Retain
  UpdateReplacePolicy: Retain
  Properties:
    QueueName: {queue.name}
    MessageRetentionPeriod: {limits.RETENTION}
    VisibilityTimeout: {limits.VISIBILITY_TIMEOUT}
    SqsManagedSseEnabled: true
{queue.pascal}Policy:
  Type: AWS::SQS::QueuePolicy
  Properties:
    Queues:
      - Ref: {queue.pascal}
    PolicyDocument:
      {_json(queue.policy, 6)}"""


def _cdk(queue: NewQueue) -> str:
    return f"""\
# triage.protect(rule) does all of this. Without it, in a stack:
queue = sqs.Queue(
    self,
    "{queue.pascal}",
    queue_name="{queue.name}",
    retention_period=Duration.seconds({limits.RETENTION}),
    visibility_timeout=Duration.seconds({limits.VISIBILITY_TIMEOUT}),
    encryption=sqs.QueueEncryption.SQS_MANAGED,
    removal_policy=RemovalPolicy.RETAIN,
)
queue.add_to_resource_policy(iam.PolicyStatement.from_json({_json(queue.statement, 0)}))
# By ARN, or CDK would add a statement for each rule, and SQS allows 20.
{queue.snake} = sqs.Queue.from_queue_arn(
    self, "{queue.pascal}ByArn", "{queue.arn}"
)"""


class SnippetFormat(NamedTuple):
    """How one language defines a queue, and gives it to a target."""

    queue: Callable[[NewQueue], str]
    place: str  # What the user's code calls a target.
    setting: Callable[[NewQueue], str]


FORMATS = {
    "terraform": SnippetFormat(
        _terraform,
        "aws_cloudwatch_event_target",
        lambda queue: f"dead_letter_config {{ arn = aws_sqs_queue.{queue.snake}.arn }}",
    ),
    "sam": SnippetFormat(_sam, "target or event", lambda queue: f'DeadLetterConfig: {{Arn: "{queue.arn}"}}'),
    "cdk": SnippetFormat(_cdk, "target", lambda queue: f"dead_letter_queue={queue.snake},"),
}


def lines(queue: NewQueue, format: SnippetFormat) -> Iterator[str]:
    yield from (format.queue(queue), "")
    yield from comment(f"Then add to each {format.place}:")
    for target in queue.targets:
        instead = f", in place of {label(target.dlq)}" if target.dlq else ""
        yield from comment(f"{label(target.rule)}, target {target.id} ({label(target.arn)}){instead}")
        yield format.setting(queue)
