"""How each type of target is called, and how it answers. The limits are AWS's own."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from tests.support.messages import arn, event

KIB, MIB = 1 << 10, 1 << 20
TEXT = "Zürich & 19.90"
TRANSFORMED = {"InputPath": "$.detail"}


@dataclass(frozen=True)
class Case:
    """What the contract tests need to know about one type of target."""

    service: str
    resource: str
    operation: str
    accept: Callable  # The reply to a request that succeeds.
    carried: Callable  # What a request holds of each of its letters.
    throttled: tuple[str, int]
    max_bytes: int
    parameters: dict = field(default_factory=dict)
    look_ups: Callable = lambda address: {}  # The answers to its check.
    body: Callable = lambda text: event(f'{{"text": "{text}", "sum": 1.10}}')
    expected: Callable = lambda body: body  # What `carried` should find of a body.
    batch: tuple[int, int] | None = None  # The most entries and bytes in one call.
    refuse_first: Callable | None = None  # A 200 in which the first entry failed.
    token: Callable | None = None
    denied: str = "AccessDeniedException"

    def arn(self, **where):
        return arn(self.service, self.resource, **where)


def by_id(entries, refused=0, **more):
    return {
        "Successful": [{"Id": each["Id"], "MessageId": "m", **more} for each in entries[refused:]],
        "Failed": [
            {"Id": each["Id"], "Code": "InternalError", "SenderFault": False} for each in entries[:refused]
        ],
    }


def in_order(entries, accepted, refused=0):
    return [{"ErrorCode": "InternalFailure"}] * refused + [accepted] * (len(entries) - refused)


def sent(entries, name):
    return [each[name].decode() if isinstance(each[name], bytes) else each[name] for each in entries]


def execution(status, **more):
    return {"executionArn": "execution", "startDate": 0, "stopDate": 0, "status": status, **more}


RECORD = {"SequenceNumber": "1", "ShardId": "shard"}
TOPIC_ENTRIES = "PublishBatchRequestEntries"

# By the name of the `TargetType`, in lower case and with hyphens.
CASES = {
    "sqs": Case(
        *("sqs", "orders", "SendMessageBatch"),
        accept=lambda r: by_id(r["Entries"], MD5OfMessageBody="0"),
        refuse_first=lambda r: by_id(r["Entries"], 1, MD5OfMessageBody="0"),
        carried=lambda r: sent(r["Entries"], "MessageBody"),
        throttled=("RequestThrottled", 400),
        max_bytes=MIB,
        batch=(10, MIB),
    ),
    "lambda": Case(
        *("lambda", "function:charge:live", "Invoke"),
        accept=lambda r: {"StatusCode": 202, "ResponseMetadata": {"RequestId": "request-1"}},
        carried=lambda r: sent([r], "Payload"),
        throttled=("TooManyRequestsException", 429),
        max_bytes=MIB,
    ),
    "sns": Case(
        *("sns", "orders", "PublishBatch"),
        accept=lambda r: by_id(r[TOPIC_ENTRIES]),
        refuse_first=lambda r: by_id(r[TOPIC_ENTRIES], 1),
        carried=lambda r: sent(r[TOPIC_ENTRIES], "Message"),
        throttled=("Throttled", 429),
        denied="AuthorizationError",
        max_bytes=MIB,
        batch=(10, 256 * KIB),
    ),
    "states": Case(
        *("states", "stateMachine:ship", "StartExecution"),
        accept=lambda r: {"executionArn": "execution", "startDate": 0},
        carried=lambda r: [r["input"]],
        token=lambda r: r["name"],
        throttled=("ExecutionLimitExceeded", 400),
        max_bytes=256 * KIB,
    ),
    "kinesis": Case(
        *("kinesis", "stream/orders", "PutRecords"),
        accept=lambda r: {"Records": in_order(r["Records"], RECORD)},
        refuse_first=lambda r: {"Records": in_order(r["Records"], RECORD, 1)},
        carried=lambda r: sent(r["Records"], "Data"),
        throttled=("ProvisionedThroughputExceededException", 400),
        max_bytes=10 * MIB,
        batch=(500, 10 * MIB),
    ),
    "firehose": Case(
        *("firehose", "deliverystream/orders", "PutRecordBatch"),
        accept=lambda r: {"FailedPutCount": 0, "RequestResponses": in_order(r["Records"], {"RecordId": "r"})},
        refuse_first=lambda r: {
            "FailedPutCount": 1,
            "RequestResponses": in_order(r["Records"], {"RecordId": "r"}, 1),
        },
        carried=lambda r: sent(r["Records"], "Data"),
        throttled=("ServiceUnavailableException", 503),
        max_bytes=1000 * KIB,
        batch=(500, 4 * MIB),
    ),
    "logs": Case(
        *("logs", "log-group:/aws/events/orders:*", "PutLogEvents"),
        accept=lambda r: {},
        refuse_first=lambda r: {"rejectedLogEventsInfo": {"tooOldLogEventEndIndex": 1}},
        carried=lambda r: sent(r["logEvents"], "message"),
        body=lambda text: event(f'{{"text": "{text}"}}', at=1_800_000_000),
        throttled=("ThrottlingException", 400),
        max_bytes=MIB,
        batch=(10_000, MIB),
    ),
    "api-gateway": Case(
        *("execute-api", "a1b2c3/prod/POST/orders", "HTTP"),
        accept=lambda r: {},
        carried=lambda r: sent([r], "body"),
        throttled=("", 429),
        max_bytes=10 * MIB,
    ),
    "api-destination": Case(
        *("events", "api-destination/crm/7f3c", "StartSyncExecution"),
        look_ups=lambda address: {
            "DescribeConnection": lambda r: {"ConnectionState": "AUTHORIZED"},
            "DescribeApiDestination": lambda r: {
                "ApiDestinationArn": address,
                "ApiDestinationState": "ACTIVE",
                "ConnectionArn": arn("events", "connection/login/9a1d"),
                "InvocationEndpoint": "https://crm.test/orders",
                "HttpMethod": "POST",
            },
        },
        accept=lambda r: execution("SUCCEEDED"),
        refuse_first=lambda r: execution("FAILED", error="States.Http.StatusCode.503"),
        carried=lambda r: [json.loads(r["input"])["body"]],
        throttled=("ThrottlingException", 400),
        max_bytes=256 * KIB,
    ),
    "bus": Case(
        *("events", "event-bus/central", "PutEvents"),
        look_ups=lambda address: {"DescribeEventBus": lambda r: {}},
        accept=lambda r: {"Entries": in_order(r["Entries"], {"EventId": "new-id"})},
        refuse_first=lambda r: {"Entries": in_order(r["Entries"], {"EventId": "new-id"}, 1)},
        carried=lambda r: sent(r["Entries"], "Detail"),
        expected=lambda body: body.partition('"detail":')[2][:-1],
        throttled=("ThrottlingException", 400),
        max_bytes=MIB,
        batch=(10, MIB),
    ),
    "ecs": Case(
        *("ecs", "cluster/jobs", "RunTask"),
        parameters={"EcsParameters": {"TaskDefinitionArn": "report:3"}, **TRANSFORMED},
        accept=lambda r: {"tasks": [{"taskArn": "task/jobs/1"}]},
        refuse_first=lambda r: {"failures": [{"reason": "RESOURCE:MEMORY"}]},
        body=lambda text: f'{{"containerOverrides": [{{"name": "app", "command": ["{text}"]}}]}}',
        carried=lambda r: [r["overrides"]],
        expected=json.loads,
        token=lambda r: r["clientToken"],
        throttled=("ThrottlingException", 400),
        max_bytes=8192,
    ),
    "batch": Case(
        *("batch", "job-queue/jobs", "SubmitJob"),
        parameters={"BatchParameters": {"JobDefinition": "report:3", "JobName": "report"}, **TRANSFORMED},
        accept=lambda r: {"jobName": "report", "jobId": "1"},
        body=lambda text: f'{{"Parameters": {{"City": "{text}"}}}}',
        carried=lambda r: [{"Parameters": r["parameters"]}],
        expected=json.loads,
        throttled=("TooManyRequestsException", 429),
        max_bytes=30 * KIB,
    ),
    "codebuild": Case(
        *("codebuild", "project/site", "StartBuild"),
        parameters=TRANSFORMED,
        accept=lambda r: {"build": {"id": "site:1"}},
        body=lambda text: f'{{"sourceVersion": "{text}"}}',
        carried=lambda r: [{"sourceVersion": r["sourceVersion"]}],
        expected=json.loads,
        token=lambda r: r["idempotencyToken"],
        throttled=("AccountLimitExceededException", 400),
        max_bytes=MIB,
    ),
    "codepipeline": Case(
        *("codepipeline", "release", "StartPipelineExecution"),
        parameters=TRANSFORMED,
        accept=lambda r: {"pipelineExecutionId": "1"},
        body=lambda text: f'{{"variables": [{{"name": "city", "value": "{text}"}}]}}',
        carried=lambda r: [{"variables": r["variables"]}],
        expected=json.loads,
        token=lambda r: r["clientRequestToken"],
        throttled=("ConcurrentPipelineExecutionsLimitExceededException", 400),
        max_bytes=MIB,
    ),
}
