"""One module for each type of target. A new type is one file, and one line here."""

from redrive.aws.delivery.targets import (
    api_destination,
    api_gateway,
    batch,
    bus,
    codebuild,
    codepipeline,
    ecs,
    firehose,
    kinesis,
    lambda_,
    logs,
    sns,
    sqs,
    states,
)
from redrive.aws.delivery.targets.base import Target

# By the names in core.kinds.
TARGETS: dict[str, type[Target]] = {
    "sqs": sqs.Queue,
    "lambda": lambda_.Function,
    "sns": sns.Topic,
    "states": states.StateMachine,
    "kinesis": kinesis.Stream,
    "firehose": firehose.DeliveryStream,
    "logs": logs.LogGroup,
    "api-gateway": api_gateway.Api,
    "api-destination": api_destination.ApiDestination,
    "bus": bus.Bus,
    "ecs": ecs.Cluster,
    "batch": batch.JobQueue,
    "codebuild": codebuild.Project,
    "codepipeline": codepipeline.Pipeline,
}
