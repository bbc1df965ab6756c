"""Takes the snapshot of a region, with calls that only read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from redrive.audit import deployments, describe, own_resources
from redrive.audit.client import Calls
from redrive.audit.snapshot import ScannedTarget, Snapshot
from redrive.aws.clients import Clients
from redrive.core import arn as arns
from redrive.core.config.alerts import Channels
from redrive.core.target_types import TargetType
from redrive.core.util import exact_json


def scan(clients: Clients, channels: Sequence[Channels] = ()) -> Snapshot:
    caller = arns.of(clients("sts").get_caller_identity()["Arn"])
    snapshot = Snapshot(caller.partition, caller.account, clients.session.region_name)
    calls = Calls(clients, snapshot.account, snapshot.region)
    snapshot = _with_rules(calls, snapshot)

    dlqs = [dlq for dlq in snapshot.dlqs if not snapshot.unfit(dlq)]
    targets = [target.arn for target in snapshot.targets if snapshot.owns(target.arn)]
    written_to = dlqs + targets
    resources = calls.each(describe.resource, written_to, probe=True)
    # Only the functions, now that they are read, say where their failures go.
    failure_queues = replace(snapshot, resources=resources).failure_queues
    resources |= calls.each(describe.resource, failure_queues.keys() - targets, probe=True)
    dlqs += failure_queues
    ours = [dlq for dlq in dlqs if dlq in resources and snapshot.owns(dlq)]
    parameters = calls.each(deployments.parameters, [snapshot.region]).get(snapshot.region)
    deployed = _alert_topics(parameters or {})
    readers = _readers(calls, dlqs)
    # Without the parameters, every delivery role would seem to be gone.
    found = () if parameters is None else deployments.read(calls, parameters, readers)
    deliveries = [each for deployment in found for each in deployment.deliveries.values()]
    relay_roles = calls.each(
        describe.role_of_relay, filter(snapshot.owns, (each.relay for each in deliveries))
    )
    roles = [
        *(each.role for each in snapshot.targets),
        *(each.role for each in deliveries),
        *(snapshot.dispatch_role(each.names) for each in found if each.reads),
        *relay_roles.values(),
    ]
    tasks = [each.definition for each in snapshot.targets if each.dlq and each.target_type is TargetType.ECS]
    topics = tuple(sorted({*deployed, *(topic for each in channels for topic in each.topics)}))
    secrets = (secret for each in channels for secret in each.secrets)
    return replace(
        snapshot,
        resources=resources,
        keys=calls.each(describe.key, (resources[arn].key for arn in written_to if arn in resources)),
        roles=calls.each(describe.role, filter(snapshot.owns, roles)),
        readers=readers,
        tasks=calls.each(describe.task, filter(snapshot.owns, tasks)),
        deployments=found,
        relay_roles=relay_roles,
        traffic=calls.each(describe.traffic, ours),
        alert_topics=topics,
        subscribers=calls.each(describe.subscribers, topics),
        secrets=calls.each(describe.secret_exists, secrets),
        missing=frozenset(calls.missing),
        gaps=tuple(sorted(calls.gaps, key=lambda gap: (gap.action, gap.resource))),
    )


def _with_rules(calls: Calls, snapshot: Snapshot) -> Snapshot:
    # Whoever may not list the buses may still be able to read the one that always exists.
    buses = calls.each(_buses, [snapshot.region]).get(
        snapshot.region, [snapshot.arn("events", "event-bus/default")]
    )
    rules = {
        rule["Arn"]: rule.get("State") != "DISABLED"
        for listed in calls.each(_rules, buses).values()
        for rule in listed
        if not rule.get("ManagedBy")
    }
    theirs = {
        rule: targets
        for rule, targets in calls.each(_targets, rules).items()
        if not own_resources.is_rule(targets)
    }
    return replace(
        snapshot,
        rules=len(theirs),
        buses=tuple(calls.each(describe.bus, buses).values()),
        targets=tuple(replace(each, enabled=rules[rule]) for rule in theirs for each in theirs[rule]),
    )


def _buses(calls: Calls, _region: str) -> list[str]:
    return [bus["Arn"] for bus in calls.pages("events:ListEventBuses", "EventBuses")]


def _rules(calls: Calls, bus: str) -> list[dict[str, Any]]:
    return calls.pages("events:ListRules", "Rules", EventBusName=arns.of(bus).name)


def _targets(calls: Calls, rule: str) -> list[ScannedTarget]:
    bus, name = arns.bus_and_rule(rule)
    return [
        ScannedTarget(
            rule,
            each["Id"],
            each["Arn"],
            role=each.get("RoleArn", ""),
            dlq=exact_json.text_at(each, "DeadLetterConfig", "Arn"),
            retry=each.get("RetryPolicy", {}),
            definition=_definition(each),
        )
        for each in calls.pages("events:ListTargetsByRule", "Targets", Rule=name, EventBusName=bus)
    ]


def _definition(target: dict[str, Any]) -> str:
    task = exact_json.text_at(target, "EcsParameters", "TaskDefinitionArn")
    given, arn = (
        task or exact_json.text_at(target, "BatchParameters", "JobDefinition"),
        arns.parse(target["Arn"]),
    )
    if not given or arn is None:
        return ""
    # A name means a definition beside the cluster or the job queue.
    by_name = arn._replace(resource=f"{'task' if task else 'job'}-definition/{given}")
    return str(arns.parse(given) or arns.parse(str(by_name)) or "")


def _alert_topics(parameters: dict[str, str]) -> list[str]:
    return [value for name, value in parameters.items() if own_resources.is_topic(name) and arns.parse(value)]


def _readers(calls: Calls, dlqs: list[str]) -> dict[str, tuple[str, ...]]:
    """A queue that has no reader is listed only if every kind of reader was looked for."""
    if not dlqs:
        return {}
    kinds = [calls.each(read, [calls.region]).get(calls.region) for read in (_mappings, _pipes)]
    pairs = [pair for kind in kinds for pair in kind or ()]
    found = {dlq: tuple(sorted(reader for queue, reader in pairs if queue == dlq)) for dlq in dlqs}
    return {dlq: readers for dlq, readers in found.items() if readers or None not in kinds}


def _mappings(calls: Calls, _region: str) -> list[tuple[str, str]]:
    return [
        (each.get("EventSourceArn", ""), each["FunctionArn"])
        for each in calls.pages("lambda:ListEventSourceMappings", "EventSourceMappings")
        if each["State"] not in ("Disabled", "Disabling", "Deleting")
    ]


def _pipes(calls: Calls, _region: str) -> list[tuple[str, str]]:
    pipes = calls.pages("pipes:ListPipes", "Pipes")
    return [(each["Source"], each["Arn"]) for each in pipes if each["DesiredState"] == "RUNNING"]
