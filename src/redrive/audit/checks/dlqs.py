"""DLQs that receive nothing, or do not keep what they receive."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from redrive.audit import fixes
from redrive.audit.findings import Finding, Fix, Severity, listing
from redrive.audit.iam import access, policies
from redrive.audit.snapshot import ScannedQueue, Snapshot
from redrive.core import arn as arns
from redrive.core.deployment import limits
from redrive.core.util import units
from redrive.presentation import policy_statements
from redrive.presentation.policy_statements import EVENTBRIDGE

_SEND = "sqs:SendMessage"
_NOTICE = 2 * 86400  # Before letters expire: enough to span a weekend.


def unfit(snapshot: Snapshot) -> Iterator[Finding]:
    for dlq, senders in snapshot.dlqs.items():
        if check := snapshot.unfit(dlq):
            fix = Fix(
                f"Name a standard queue in {snapshot.region} instead. This prints one, with its policy:",
                f"redrive init --no-file --region {snapshot.region}",
            )
            yield Finding(check, dlq, f"It is the DLQ of {listing(senders)}.", fix, tuple(senders))


def policy(snapshot: Snapshot) -> Iterator[Finding]:
    for dlq, queue in snapshot.queues.items():
        rulings = {sender: _ruling(queue, dlq, sender) for sender in snapshot.dlqs[dlq]}
        for finding in access.judge("dlq-policy", dlq, "write to it", rulings, partial(_admit, dlq)):
            if any(_ruling(queue, dlq, _without_bus(each)).admits is True for each in finding.affects):
                hint = "The policy leaves the bus out of the ARN, which must end rule/BUS/NAME."
                finding = replace(finding, problem=f"{finding.problem} {hint}")
            yield finding


def _ruling(queue: ScannedQueue, dlq: str, sender: str) -> policies.Ruling:
    return policies.read(queue.policies, access.as_service(sender, _SEND, dlq))


def _admit(dlq: str, senders: list[str]) -> Fix:
    return fixes.add(
        "the queue's policy", policy_statements.for_service(EVENTBRIDGE, _SEND, dlq, rules=senders)
    )


def _without_bus(sender: str) -> str:
    arn = arns.of(sender)
    is_rule = arn.resource.startswith("rule/")
    return str(arn._replace(resource=f"rule/{arns.bus_and_rule(sender)[1]}")) if is_rule else sender


def settings(snapshot: Snapshot) -> Iterator[Finding]:
    for dlq, queue in snapshot.queues_with_letters.items():
        if queue.retention < limits.RETENTION:
            fix = Fix("Keep them for 14 days:", _keep_longer(snapshot, queue))
            yield Finding("dlq-retention", dlq, f"It keeps letters for {units.span(queue.retention)}.", fix)
        if queue.visibility < limits.TRIAGE_TIMEOUT:
            problem = f"It is {queue.visibility} s, and triage needs {limits.TRIAGE_TIMEOUT}."
            command = fixes.set_attributes(snapshot, queue, VisibilityTimeout=limits.VISIBILITY_TIMEOUT)
            yield Finding("dlq-visibility", dlq, problem, Fix("Raise it:", command))


def _keep_longer(snapshot: Snapshot, queue: ScannedQueue) -> str:
    return fixes.set_attributes(snapshot, queue, MessageRetentionPeriod=limits.RETENTION)


def expiring(snapshot: Snapshot) -> Iterator[Finding]:
    for dlq, queue in snapshot.queues_with_letters.items():
        late = queue.retention - min(_NOTICE, queue.retention / 2)
        if not queue.messages or not (traffic := snapshot.traffic.get(dlq)):
            continue
        holds = f"It holds {units.count(queue.messages)}"
        commands = [_keep_longer(snapshot, queue)] if queue.retention < limits.RETENTION else []
        fix = Fix("Act on them now:", "\n".join([*commands, f"redrive drain {shlex.quote(dlq)}"]))
        if traffic.oldest is None and queue.age >= late:
            problem = f"{holds}, and CloudWatch has no age for the oldest."
            yield Finding("dlq-expiring", dlq, problem, fix, lowered=Severity.CANNOT_TELL)
        elif traffic.oldest is not None and traffic.oldest >= late:
            left = units.span(queue.retention - traffic.oldest)
            yield Finding("dlq-expiring", dlq, f"{holds}, and the oldest expires in {left}.", fix)


def unread(snapshot: Snapshot) -> Iterator[Finding]:
    for dlq, queue in snapshot.queues_with_letters.items():
        if snapshot.readers.get(dlq):
            continue
        functions = tuple(snapshot.failure_queues.get(dlq, ()))
        fix = _adopt(snapshot, dlq, functions)
        if not snapshot.owns(dlq):
            problem = "It is another account's, whose readers cannot be seen from here."
            yield Finding("dlq-unread", dlq, problem, fix, lowered=Severity.CANNOT_TELL)
        elif dlq in snapshot.readers and dlq in snapshot.traffic and not snapshot.traffic[dlq].polled:
            whose = f"It takes the failures of {listing(functions)}. " if functions else ""
            yield Finding(
                "dlq-unread", dlq, f"{whose}It holds {units.count(queue.messages)}.", fix, functions
            )


def _adopt(snapshot: Snapshot, dlq: str, functions: tuple[str, ...]) -> Fix:
    if not functions:
        command = f"redrive init --region {snapshot.region}"
        return Fix("Adopt it, and deploy. This writes the [[queue]] lines:", command)
    # What Lambda writes to a function's own DLQ does not name the function, and a queue has one owner.
    if len(functions) == 1:
        senders = f"function = {json.dumps(functions[0])}"
    else:
        senders = f"targets = {json.dumps(functions)}"
    return Fix("Add this to redrive.toml, and deploy:", f"[[queue]]\narn = {json.dumps(dlq)}\n{senders}")


def missing_failure_queues(snapshot: Snapshot) -> Iterator[Finding]:
    fix = Fix("Put it back, or give the function another on-failure destination.")
    for queue, functions in snapshot.failure_queues.items():
        if queue in snapshot.missing:
            problem = f"It takes the failures of {listing(functions)}."
            yield Finding("dlq-missing", queue, problem, fix, tuple(functions))
