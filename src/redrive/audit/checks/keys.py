"""The KMS keys of the queues and topics that EventBridge writes to, as DLQs or as targets."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from redrive.audit import fixes
from redrive.audit.findings import Finding, Fix, listing
from redrive.audit.iam import access, policies
from redrive.audit.snapshot import Key, ScannedQueue, Snapshot, grouped
from redrive.core import arn as arns
from redrive.presentation import policy_statements
from redrive.presentation.policy_statements import EVENTBRIDGE

_ACTIONS = ("kms:Decrypt", "kms:GenerateDataKey")


class _EncryptedWrite(NamedTuple):
    """A rule or bus that writes to an encrypted queue or topic, through a role or as EventBridge itself."""

    sender: str
    role: str
    to: str
    key: str


def _writes(snapshot: Snapshot) -> list[_EncryptedWrite]:
    # A DLQ is written by the service itself, even where its target is reached through a role.
    found = [(sender, "", dlq) for dlq in snapshot.queues for sender in snapshot.dlqs[dlq]]
    found += [(each.rule, each.role, each.arn) for each in snapshot.targets if each.arn in snapshot.resources]
    return [
        _EncryptedWrite(sender, role, to, key)
        for sender, role, to in found
        if (key := snapshot.resources[to].key)
    ]


def _senders(writes: list[_EncryptedWrite]) -> tuple[str, ...]:
    return tuple(sorted({each.sender for each in writes}))


def aws_managed(snapshot: Snapshot) -> Iterator[Finding]:
    managed = {name for name, key in snapshot.keys.items() if key.aws_managed}
    refused = [each for each in _writes(snapshot) if each.key in managed and not each.role]
    for arn, writes in grouped(refused, lambda each: each.to).items():
        if isinstance(queue := snapshot.resources[arn], ScannedQueue):
            command = fixes.set_attributes(snapshot, queue, KmsMasterKeyId="", SqsManagedSseEnabled="true")
            fix = Fix("Use SQS's own encryption, or a customer managed key:", command)
        else:
            fix = Fix(f"Use a customer managed key whose policy admits {EVENTBRIDGE}.")
        problem = f"The policy of alias/aws/{arns.of(arn).service} cannot admit {listing(_senders(writes))}."
        yield Finding("aws-managed-key", arn, problem, fix, _senders(writes))


def customer_managed(snapshot: Snapshot) -> Iterator[Finding]:
    # By the key itself, since one queue may name it by an alias and another by its id.
    gone = {name: Key(name, state="gone") for name in snapshot.missing}
    keys = gone | {name: key for name, key in snapshot.keys.items() if not key.aws_managed}
    known = [each for each in _writes(snapshot) if each.key in keys]
    for key, writes in grouped(known, lambda each: keys[each.key]).items():
        users = listing([each.to for each in writes])
        if key.state != "Enabled":
            problem = f"It is {key.state}, and encrypts {users}."
            yield Finding("key-unusable", key.arn, problem, _how_to_enable(snapshot, key), _senders(writes))
            continue
        for role, theirs in grouped(writes, lambda each: each.role).items():
            if role and role not in snapshot.roles:
                continue
            rulings = {
                sender: policies.jointly(
                    _ruling(snapshot, key, w, action) for w in its for action in _ACTIONS
                )
                for sender, its in grouped(theirs, lambda each: each.sender).items()
            }
            what = f"use it for {listing([each.to for each in theirs])}"
            yield from access.judge("key-policy", key.arn, what, rulings, partial(_admit, key, role))


def _ruling(snapshot: Snapshot, key: Key, write: _EncryptedWrite, action: str) -> policies.Ruling:
    via = arns.of(write.to).service
    if write.role:
        return access.through_role(snapshot.roles[write.role], (key.policy,), action, key.arn, via)
    return policies.read([key.policy], access.as_service(write.sender, action, key.arn, via))


def _admit(key: Key, role: str, senders: list[str]) -> Fix:
    statement = policy_statements.for_service(EVENTBRIDGE, _ACTIONS[0], key.arn, rules=senders)
    if role:
        statement["Principal"] = {"AWS": role}
    return fixes.add("the key's policy", statement)


def _how_to_enable(snapshot: Snapshot, key: Key) -> Fix:
    steps = {"Disabled": ("enable-key",), "PendingDeletion": ("cancel-key-deletion", "enable-key")}
    if key.state not in steps:
        return Fix("Restore the key, or give whatever it encrypts another.")
    return Fix(
        "Enable it:", "\n".join(fixes.aws(snapshot, f"kms {s}", key_id=key.arn) for s in steps[key.state])
    )
