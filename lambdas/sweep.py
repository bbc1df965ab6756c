"""Runs every minute, and whenever there may be an alert to send."""

import gc
import os
from functools import partial
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from redrive.aws.alerts.publishers import Publishers
from redrive.aws.events import rule_metrics
from redrive.core import arn as arns
from redrive.flows.queries.overview import Overview
from redrive.flows.sweep import alerts
from redrive.flows.sweep.run import sweep

from .runtime import clients, ledger, logger, metrics, names, services

# A sweep builds an object or more for every incident, and Python would search them all for cycles many times.
gc.set_threshold(20_000)


@logger.inject_lambda_context(log_event=False)
@metrics.log_metrics
def handler(event: dict[str, Any], context: LambdaContext) -> None:
    function = arns.of(context.invoked_function_arn)
    channels = Publishers(clients(), names(), os.environ["REDRIVE_TOPIC_ARN"], function).of(services().config)
    if event.get("only") == "alerts":
        alerts.send_due(services(), Overview.read(services().ledger), channels, early=True)
    else:
        sweep(
            services(),
            channels,
            partial(rule_metrics.measure, clients(), function.account),
            ledger().retention,
        )
