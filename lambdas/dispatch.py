"""Works one lane. For the CLI, it also says what a retry would do, and which settings are deployed."""

from functools import cache
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from redrive.aws.delivery.roles import DeliveryRoles
from redrive.aws.delivery.target_client import AwsTargetClient
from redrive.core.jobs.forecast import ForecastRequest
from redrive.flows.dispatch.run import dispatch
from redrive.flows.jobs import forecasts

from .runtime import clients, logger, metrics, names, services, settings_file


@cache
def roles() -> DeliveryRoles:
    return DeliveryRoles(clients(), names())


def target_client(queue: str, target: str) -> AwsTargetClient:
    timeout = services().config.for_target(target).retry.attempt_timeout
    return AwsTargetClient(lambda: roles().clients(queue, timeout), services().clock)


@logger.inject_lambda_context(log_event=False)
@metrics.log_metrics
def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any] | None:
    if "settings" in event:
        return {"settings": settings_file().decode("utf-8-sig")}
    if "forecast" in event:
        request = ForecastRequest.load(event["forecast"])
        client = target_client(request.queue, request.target)
        return forecasts.of_retry(services(), request, client, roles().reach).dump()
    deadline = services().clock.now() + context.get_remaining_time_in_millis() / 1000
    dispatch(services(), event["lane"], target_client, deadline)
    return None
