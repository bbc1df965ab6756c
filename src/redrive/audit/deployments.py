"""Reads what the region's deployments of Redrive say of each DLQ, and how many letters they keep for it."""

from collections import Counter

from redrive.audit import own_resources
from redrive.audit.client import Calls, Failed, as_call
from redrive.audit.snapshot import Delivery, ScannedDeployment
from redrive.aws import dlq_parameters
from redrive.aws.operator import discovery
from redrive.aws.operator.deployment import Deployment
from redrive.core import arn as arns
from redrive.core.config.schema import Config
from redrive.core.deployment.names import Names
from redrive.core.errors import RedriveError
from redrive.core.letters.enums import Cause


def parameters(calls: Calls, _region: str) -> dict[str, str]:
    found = calls.pages(
        "ssm:GetParametersByPath", "Parameters", Path=own_resources.PARAMETERS, Recursive=True
    )
    return {each["Name"]: each["Value"] for each in found}


def read(
    calls: Calls, parameters: dict[str, str], readers: dict[str, tuple[str, ...]]
) -> tuple[ScannedDeployment, ...]:
    """The deployments that have a ledger, which outlives its stack, or whose triage reads a queue."""
    reading: dict[Names, list[str]] = {}
    for queue, functions in readers.items():
        for names in filter(None, map(own_resources.deployment_of_triage, functions)):
            reading.setdefault(names, []).append(queue)
    with_ledger = calls.each(_with_ledger, [calls.region]).get(calls.region, [])
    unfinished = calls.each(_unfinished, (names.deployment for names in with_ledger))
    found = []
    for names in sorted({*reading, *with_ledger}, key=lambda each: each.deployment):
        reads, letters = tuple(reading.get(names, ())), unfinished.get(names.deployment, {})
        values = {queue: parameters.get(dlq_parameters.name_of(names, queue)) for queue in (*reads, *letters)}
        deliveries = {queue: _delivery(value) for queue, value in values.items() if value is not None}
        found.append(ScannedDeployment(names, reads, deliveries, letters))
    return tuple(found)


def _with_ledger(calls: Calls, _region: str) -> list[Names]:
    with as_call("dynamodb:ListTables"):
        return discovery.with_ledgers(calls.clients)


def _unfinished(calls: Calls, deployment: str) -> dict[str, int]:
    """The number of unfinished letters from each DLQ. It reads only the counters, which hold no payload."""
    try:
        with as_call("dynamodb:Query"):
            incidents = Deployment(calls.clients, Names(deployment), Config()).ledger.incidents()
    except RedriveError:
        raise Failed("dynamodb:Query", "a busy ledger, or one of a later release", Cause.TRANSIENT) from None
    letters: Counter[str] = Counter()
    for incident in incidents:
        if incident.unfinished > 0 and not incident.is_drill and arns.parse(incident.queue):
            letters[incident.queue] += incident.unfinished
    return dict(letters)


def _delivery(value: str) -> Delivery:
    parameter = dlq_parameters.parse(value)
    return Delivery(parameter.role, parameter.relay)
