"""What rules and buses themselves lack."""

from collections.abc import Iterator

from redrive.audit import fixes
from redrive.audit.findings import Finding, Fix, listing
from redrive.audit.snapshot import ScannedTarget, Snapshot, grouped
from redrive.core.target_types import TargetType

_DEFAULT_RETRY = {"MaximumRetryAttempts": 185, "MaximumEventAgeInSeconds": 86400}
_ATTEMPTS = 3


def without_dlq(snapshot: Snapshot) -> Iterator[Finding]:
    fix = Fix(
        "Add the lines that this prints, with --format terraform, sam or cdk:",
        f"redrive init --no-file --region {snapshot.region}",
    )
    for rule, targets in grouped(snapshot.writing_to(""), lambda each: each.rule).items():
        yield Finding("no-dlq", rule, f"None for {listing([each.arn for each in targets], 5)}.", fix, (rule,))


def default_retry(snapshot: Snapshot) -> Iterator[Finding]:
    for rule, targets in grouped(filter(_hides_outage, snapshot.targets), lambda each: each.rule).items():
        change = {"RetryPolicy": {**_DEFAULT_RETRY, "MaximumRetryAttempts": _ATTEMPTS}}
        fix = Fix(
            f"Once the DLQ works and is read, retry {_ATTEMPTS} times:",
            fixes.amend_targets(snapshot, targets, change),
        )
        yield Finding(
            "default-retry", rule, f"For {listing([each.arn for each in targets], 5)}.", fix, (rule,)
        )


def _hides_outage(target: ScannedTarget) -> bool:
    # With no DLQ, a day of retries is all that a target has. A bus takes no retry policy.
    return (
        bool(target.dlq)
        and target.target_type is not TargetType.BUS
        and {**_DEFAULT_RETRY, **target.retry} == _DEFAULT_RETRY
    )


def encrypted_buses(snapshot: Snapshot) -> Iterator[Finding]:
    for bus in snapshot.buses:
        if bus.settings.get("KmsKeyIdentifier") and not bus.dlq:
            request = {**bus.settings, "DeadLetterConfig": {"Arn": "QUEUE_ARN"}}
            fix = Fix(
                "Make a standard queue that admits the bus's ARN and does not use the bus's key. Then:",
                fixes.aws(snapshot, "events update-event-bus", cli_input_json=request),
            )
            yield Finding(
                "bus-no-dlq", bus.arn, "Its targets' DLQs do not catch what it cannot decrypt.", fix
            )
