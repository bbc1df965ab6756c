"""What the handlers share: the deployment's settings, its ledger, logs and metrics."""

import json
import os
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from aws_lambda_powertools import Logger, Metrics
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

from redrive.aws import dlq_parameters
from redrive.aws.clients import Clients
from redrive.aws.ledger.dynamodb import DynamoLedger
from redrive.aws.ledger.payloads import Payloads
from redrive.aws.nudges import LambdaNudges
from redrive.core.config import load, schema
from redrive.core.config.residency import Residency
from redrive.core.config.validators import build
from redrive.core.deployment.metrics import metrics_of_event, metrics_of_region
from redrive.core.deployment.names import METRIC_NAMESPACE, Names
from redrive.core.incidents.claims import Claims
from redrive.flows.ports import Services
from redrive.presentation.commands import describe_selection

logger = Logger()
metrics = Metrics(namespace=METRIC_NAMESPACE)
warnings.filterwarnings("ignore", "No application metrics")  # A run may well change nothing.

# Powertools prints a line of metrics and its line break apart, and CloudWatch ignores a line that is shared.
_output_lock = threading.Lock()
# Runs triage's lanes and the sweep's duties. A duty submits work of its own and waits for it, so there must
# be more threads than duties. For the same reason this is not the pool of `in_parallel`.
_flow_pool = ThreadPoolExecutor(48)


def log(event: str, /, **fields: Any) -> None:
    with _output_lock:
        logger.info(event, extra=fields)
        for name, value in metrics_of_event(event, fields):
            metrics.add_metric(name, MetricUnit.Count, value)
        if event == "stored":
            _publish_regional_metrics(fields)


def _publish_regional_metrics(fields: dict[str, Any]) -> None:
    regional = EphemeralMetrics(namespace=METRIC_NAMESPACE)
    regional.add_dimension("region", fields["region"])
    for name, unit, value in metrics_of_region(fields):
        regional.add_metric(name, unit, value)
    regional.flush_metrics()


@cache
def clients() -> Clients:
    return Clients()


def names() -> Names:
    return Names(os.environ["REDRIVE_DEPLOYMENT"])


def settings_file() -> bytes:
    return Path(
        os.environ.get("REDRIVE_CONFIG") or Path(__file__).parent.parent / "redrive.toml"
    ).read_bytes()


@cache
def settings() -> schema.Config:
    own = load.parse(settings_file())
    # The policy in force, which synthesis worked out from the file and the organisation's list.
    in_force = json.loads(os.environ.get("REDRIVE_RESIDENCY", "{}"))
    return replace(own, residency=build(Residency, in_force)) if in_force else own


def region() -> str:
    return str(clients().session.region_name)


@cache
def ledger() -> DynamoLedger:
    payloads = Payloads(
        clients(), lambda: os.environ["REDRIVE_BUCKET"], lambda target: settings().elsewhere(target, region())
    )
    return DynamoLedger(clients(), names(), payloads, settings().retain, lenient=True)


@lru_cache(maxsize=1024)
def _claims_of(queue: str, minute: int) -> Claims:
    """Kept for a minute, since Parameter Store takes only 40 reads a second in an account."""
    return dlq_parameters.read_if_any(clients(), names(), queue).claims


@cache
def services() -> Services:
    return Services(
        settings(),
        ledger(),
        LambdaNudges(clients(), names(), log),
        log,
        describe_selection,
        region=region(),
        parallel_map=_flow_pool.map,
        claims_of_dlq=lambda queue: _claims_of(queue, int(time.time()) // 60),
        function_of_dlq=lambda queue: dlq_parameters.read_if_any(clients(), names(), queue).function,
    )
