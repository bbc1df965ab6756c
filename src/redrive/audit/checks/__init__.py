"""The checks: each a pure function from a snapshot to its findings."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from redrive.audit.checks import alerts, delivery, dlqs, gaps, keys, rules, targets
from redrive.audit.findings import CHECKS, Finding, Severity
from redrive.audit.snapshot import Snapshot

_FINDERS: tuple[Callable[[Snapshot], Iterator[Finding]], ...] = (
    rules.without_dlq,
    rules.default_retry,
    rules.encrypted_buses,
    dlqs.unfit,
    dlqs.policy,
    dlqs.settings,
    dlqs.expiring,
    dlqs.unread,
    dlqs.missing_failure_queues,
    keys.aws_managed,
    keys.customer_managed,
    targets.missing,
    targets.deduplication,
    targets.policy,
    targets.role_trust,
    targets.role_permissions,
    targets.destinations,
    delivery.unserved,
    delivery.stranded,
    alerts.unheard,
    gaps.unchecked_targets,
    gaps.failed_calls,
)


def examine(snapshot: Snapshot) -> list[Finding]:
    """Every finding, the gravest first."""
    disabled = {target.rule for target in snapshot.targets if not target.enabled}
    found = [_lowered_if_disabled(finding, disabled) for find in _FINDERS for finding in find(snapshot)]
    severities, checks = list(Severity), list(CHECKS)
    return sorted(
        found, key=lambda each: (severities.index(each.severity), checks.index(each.check), each.resource)
    )


def _lowered_if_disabled(finding: Finding, disabled: set[str]) -> Finding:
    if finding.severity is Severity.ERROR and finding.affects and disabled.issuperset(finding.affects):
        problem = f"{finding.problem} Nothing is lost while the rule is disabled."
        return replace(finding, problem=problem, lowered=Severity.WARNING)
    return finding
