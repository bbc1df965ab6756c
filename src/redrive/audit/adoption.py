"""Which DLQs to adopt, and the redrive.toml that does."""

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from redrive.audit import own_resources, target_details
from redrive.audit.findings import CHECKS, Finding, Severity, label, listing
from redrive.audit.snapshot import Snapshot, grouped
from redrive.core.config.queue import target_arn
from redrive.core.config.target_details import TargetDetails
from redrive.core.target_types import target_type_of

_HEAD = """\
# Redrive's settings, for the DLQs of account {account} in {region}.
# `redrive doctor` checks those queues; docs/reference/settings.md describes every key.

# The name by which other apps and the command line find this deployment.
name = "default"

[alerts]
# email = ["oncall@example.com"]

# Each [[queue]] has Redrive read a DLQ, and lets it deliver to the targets
# listed. The queue, its policy and its rules stay yours. Letters are parked
# until you retry them, unless mode is "auto".
"""
_UNFIT = {
    "dlq-missing": "no such queue exists",
    "dlq-fifo": "EventBridge cannot write to a FIFO queue",
    "dlq-region": "EventBridge cannot write to another region",
}


@dataclass(frozen=True)
class Candidate:
    """A DLQ that `init` found, and either adopts or leaves out. Its fields are keys of `init --json`."""

    arn: str
    rules: tuple[str, ...]
    targets: tuple[str, ...]
    left_out: str  # Why, if it is.
    warnings: tuple[str, ...]
    details: tuple[TargetDetails, ...] = ()
    undescribed: tuple[str, ...] = ()  # The targets that need a table, and could not be given one.


def candidates(snapshot: Snapshot, findings: Sequence[Finding]) -> list[Candidate]:
    found = []
    for dlq in (*snapshot.dlqs, *snapshot.failure_queues):
        writing = snapshot.writing_to(dlq)
        targets = sorted({*(each.arn for each in writing), *snapshot.functions_failing_to(dlq)})
        fit = tuple(each for each in targets if each != dlq and _can_be_listed(each))
        warnings = [f"{label(each)} cannot be listed as a target." for each in targets if each not in fit]
        needing = [each for each in writing if each.arn in fit and each.target_type.spec.details_table]
        tables = [(each.arn, target_details.of(snapshot, each)) for each in needing]
        details = tuple(target_details.merged(table for _, table in tables if table))
        undescribed = tuple(sorted({arn for arn, table in tables if table is None}))
        warnings += map(needs_table, undescribed)
        warnings += _warnings(snapshot, dlq, findings)
        rules = tuple(sorted({each.rule for each in writing}))
        why = _left_out(snapshot, dlq)
        found.append(Candidate(dlq, rules, fit, why, () if why else tuple(warnings), details, undescribed))
    return found


def needs_table(target: str) -> str:
    spec = target_type_of(target).spec
    return (
        f"{label(target)} could not be described, and its ARN does not name {spec.arn_lacks}. "
        f"Write its [[queue.{spec.details_table}]] yourself."
    )


def _can_be_listed(target: str) -> bool:
    try:
        return bool(target_arn(target))
    except ValueError:
        return False


def _left_out(snapshot: Snapshot, dlq: str) -> str:
    triage = [each for each in snapshot.readers.get(dlq, ()) if own_resources.is_function(each, "triage")]
    if triage:
        return f"Redrive's {listing(triage)} is reading already"
    if dlq in snapshot.failure_queues and not snapshot.unfit(dlq):
        return "only functions write to it, for which `redrive doctor` prints the [[queue]]"
    return _UNFIT.get(snapshot.unfit(dlq), "")


def _warnings(snapshot: Snapshot, dlq: str, findings: Sequence[Finding]) -> Iterator[str]:
    readers, traffic = snapshot.readers.get(dlq), snapshot.traffic.get(dlq)
    if readers or (traffic and traffic.polled):
        who = listing(readers) if readers else "Something"
        yield f"{who} consumes it already, and Redrive would compete for its letters. Keep only one of them."
    elif readers is None or traffic is None:
        yield "Whether something consumes it already could not be told."
    if dlq not in snapshot.queues:
        yield "It could not be read, so see that it exists."
    for each in findings:
        if each.resource == dlq and (each.severity is Severity.ERROR or each.check == "dlq-visibility"):
            yield f"{CHECKS[each.check].title}. `redrive doctor` has the fix."


def toml(snapshot: Snapshot, found: Sequence[Candidate]) -> str:
    head = _HEAD.format(account=snapshot.account, region=snapshot.region)
    parts = [list(section(each)) for each in found if not each.left_out]
    for why, queues in left_out(found).items():
        parts.append([line for text in (f"Left out, since {why}:", *queues) for line in comment(text)])
    return "\n".join([head, *("\n".join(lines) + "\n" for lines in parts)])


def left_out(found: Sequence[Candidate]) -> dict[str, list[str]]:
    """The queues, by the reason."""
    reasons = grouped(found, lambda each: each.left_out)
    return {why: [each.arn for each in queues] for why, queues in reasons.items() if why}


def section(queue: Candidate, key: str = "queue") -> Iterator[str]:
    for warning in queue.warnings:
        yield from comment(f"Warning: {warning}")
    yield from _table(key, {"arn": queue.arn, "rules": queue.rules, "targets": queue.targets})
    yield '# mode = "auto"'
    for details in queue.details:
        yield from ("", *details_table(details, f"{key}.{target_details.table_name(details)}"))


def details_table(details: TargetDetails, header: str) -> Iterator[str]:
    return _table(header, target_details.values(details))


def _table(header: str, values: Mapping[str, Sequence[str]]) -> Iterator[str]:
    yield f"[[{header}]]"
    # These values are printable ASCII, in which JSON's strings are also TOML's.
    for key, value in values.items():
        if isinstance(value, str):
            yield f"{key} = {json.dumps(value)}"
        elif value:
            yield from (f"{key} = [", *(f"    {json.dumps(each)}," for each in value), "]")


def comment(text: str) -> list[str]:
    """Lines of a # comment, which no name can end early."""
    plain = "".join(each if " " <= each <= "~" else ascii(each)[1:-1] for each in text)
    return [f"# {line}" for line in textwrap.wrap(plain, 78, break_long_words=False, break_on_hyphens=False)]
