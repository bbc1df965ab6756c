"""Consumes the DLQs."""

from typing import Any

from aws_lambda_powertools.utilities.data_classes import SQSEvent
from aws_lambda_powertools.utilities.typing import LambdaContext

from redrive.core.letters.message import Message
from redrive.flows.triage import triage

from .runtime import logger, metrics, services


@logger.inject_lambda_context(log_event=False)
@metrics.log_metrics
def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    unstored = triage(services(), (Message.from_wire(record.raw_event) for record in SQSEvent(event).records))
    return {"batchItemFailures": [{"itemIdentifier": message.id} for message in unstored]}
