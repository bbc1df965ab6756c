"""The types of target, and what is safe to assume about each."""

import math
from dataclasses import dataclass
from functools import lru_cache

from redrive.core import arn as arns

# Letters a second, unless the target's `rate` says otherwise.
BUFFERS = math.inf
COMPUTES = 100.0
STARTS_WORK = 1.0

NEEDS_STACK = "API destinations need the deployed stack, which reaches them through their connection"


@dataclass(frozen=True)
class TargetType:
    name: str
    service: str
    resource_prefix: str = ""
    rate: float = COMPUTES
    manual: bool = False
    http: bool = False


TARGET_TYPES = (
    TargetType("sqs", "sqs", rate=BUFFERS),
    TargetType("kinesis", "kinesis", "stream/", rate=BUFFERS),
    TargetType("firehose", "firehose", "deliverystream/", rate=BUFFERS),
    TargetType("logs", "logs", "log-group:", rate=BUFFERS),
    TargetType("lambda", "lambda", "function:"),
    TargetType("sns", "sns"),
    TargetType("states", "states", "stateMachine:"),
    TargetType("api-gateway", "execute-api", http=True),
    TargetType("api-destination", "events", "api-destination/", http=True),
    TargetType("bus", "events", "event-bus/", manual=True),
    TargetType("ecs", "ecs", "cluster/", rate=STARTS_WORK, manual=True),
    TargetType("batch", "batch", "job-queue/", rate=STARTS_WORK, manual=True),
    TargetType("codebuild", "codebuild", "project/", rate=STARTS_WORK, manual=True),
    TargetType("codepipeline", "codepipeline", rate=STARTS_WORK, manual=True),
)
OTHER = TargetType("other", "", rate=STARTS_WORK, manual=True)


@lru_cache(maxsize=1024)
def target_type_of(target: str) -> TargetType:
    if arn := arns.parse(target):
        for kind in TARGET_TYPES:
            if arn.service == kind.service and arn.resource.startswith(kind.resource_prefix):
                return kind
    return OTHER
