"""What the scan itself could not see."""

from collections.abc import Iterable, Iterator

from redrive.audit.findings import Finding, Fix, listing
from redrive.audit.snapshot import Gap, Snapshot, grouped

# A bus's key also encrypts its rules, which EventBridge decrypts as whoever reads them.
_DECRYPTING = ("events:ListRules", "events:ListTargetsByRule")
_ALSO_THE_KEY = " On a bus with a customer managed key, also allow kms:Decrypt on that key."


def unchecked_targets(snapshot: Snapshot) -> Iterator[Finding]:
    accounted = {*snapshot.resources, *snapshot.missing, *(gap.resource for gap in snapshot.gaps)}
    unseen = sorted({target.arn for target in snapshot.targets} - accounted)
    for ours, found in grouped(unseen, snapshot.owns).items():
        why = "of a type that cannot be looked up, or looking was refused" if ours else "in another account"
        fix = Fix("See that it exists and admits the rule, or watch the rule's FailedInvocations metric.")
        problem = f"{listing(found)}: {why}."
        yield Finding("target-unchecked", found[0], problem, fix, tuple(found), problem_names_resource=True)


def failed_calls(snapshot: Snapshot) -> Iterator[Finding]:
    return findings_for(snapshot.gaps)


def findings_for(gaps: Iterable[Gap]) -> Iterator[Finding]:
    """One for each call that failed in the same way, whatever it was for."""
    alike = grouped(gaps, lambda gap: (gap.action, gap.code, gap.denied))
    for (action, code, denied), found in alike.items():
        resources = tuple(gap.resource for gap in found)
        key = _ALSO_THE_KEY if action in _DECRYPTING else ""
        fix = Fix(f"Allow {action} to the caller, and run this again.{key}" if denied else "Run this again.")
        problem = f"{action} failed with {code} for {listing(resources)}."
        yield Finding("unreadable", resources[0], problem, fix, resources, problem_names_resource=True)
