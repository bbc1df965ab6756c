"""Whether a target exists, as far as the caller's own credentials can tell."""

from collections.abc import Callable
from typing import Any

from redrive.aws.clients import Clients
from redrive.aws.errors import AWS_ERRORS, failure_of
from redrive.core import arn as arns
from redrive.core.arn import Arn
from redrive.core.letters.enums import Cause
from redrive.core.target_types import target_type_of

# For each type: the service, and a read-only call that fails if the target is not there.
_PROBES: dict[str, tuple[str, Callable[[Any, Arn], object]]] = {
    "sqs": (
        "sqs",
        lambda c, arn: c.get_queue_url(QueueName=arn.resource, QueueOwnerAWSAccountId=arn.account),
    ),
    "lambda": ("lambda", lambda c, arn: c.get_function_configuration(FunctionName=str(arn))),
    "sns": ("sns", lambda c, arn: c.get_topic_attributes(TopicArn=str(arn))),
    "states": ("stepfunctions", lambda c, arn: c.describe_state_machine(stateMachineArn=str(arn))),
    "kinesis": ("kinesis", lambda c, arn: c.describe_stream_summary(StreamARN=str(arn))),
    "firehose": ("firehose", lambda c, arn: c.describe_delivery_stream(DeliveryStreamName=arn.name)),
    "logs": (
        "logs",
        lambda c, arn: c.describe_log_streams(logGroupName=arn.name.removesuffix(":*"), limit=1),
    ),
    "bus": ("events", lambda c, arn: c.describe_event_bus(Name=str(arn))),
    "api-destination": ("events", lambda c, arn: c.describe_api_destination(Name=arn.name.partition("/")[0])),
    "codepipeline": ("codepipeline", lambda c, arn: c.get_pipeline(name=arn.resource)),
}


def exists(clients: Clients, account: str, target: str) -> bool | None:
    """None if it cannot be told. `account` is the caller's own."""
    if (kind := target_type_of(target).name) not in _PROBES:
        return None
    arn, (service, probe) = arns.of(target), _PROBES[kind]
    client = clients(service, arn.region)
    try:
        try:
            probe(client, arn)
        except AWS_ERRORS as error:
            if failure_of(error).cause is not Cause.MISSING or arn.account != account:
                return None
            if kind == "sqs":
                # SQS calls a queue missing when it is only forbidden, but still lists it.
                urls = client.list_queues(QueueNamePrefix=arn.resource).get("QueueUrls", ())
                return any(url.endswith(f"/{arn.resource}") for url in urls)
            return False
    except AWS_ERRORS:
        return None
    return True
