"""What `doctor` can find. A check's id is a public name."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from redrive.core import arn as arns


class Severity(StrEnum):
    """How grave a finding is. The gravest comes first."""

    ERROR = "error"
    WARNING = "warning"
    CANNOT_TELL = "cannot tell"


class Check(NamedTuple):
    """One kind of finding, and what is lost while it stands."""

    severity: Severity
    title: str
    loss: str


_FAILURES = "Every event that fails is lost, with only a metric to show it."
_DELIVERIES = "No event reaches the target. Each is lost, unless a DLQ takes it."
_WRITES = "Nothing that EventBridge sends there arrives. What a DLQ misses is lost."

CHECKS = {
    "no-dlq": Check(Severity.ERROR, "Targets with no DLQ", _FAILURES),
    "dlq-missing": Check(Severity.ERROR, "The DLQ does not exist", _FAILURES),
    "dlq-fifo": Check(Severity.ERROR, "The DLQ is a FIFO queue", _FAILURES),
    "dlq-region": Check(Severity.ERROR, "The DLQ is in another region", _FAILURES),
    "dlq-policy": Check(Severity.ERROR, "The DLQ's policy must admit the rule", _FAILURES),
    "aws-managed-key": Check(Severity.ERROR, "An AWS managed key shuts EventBridge out", _WRITES),
    "key-unusable": Check(Severity.ERROR, "The key is gone or disabled", _WRITES),
    "key-policy": Check(Severity.ERROR, "The key must admit EventBridge", _WRITES),
    "bus-no-dlq": Check(
        Severity.ERROR, "An encrypted bus has no DLQ", "Events are lost whenever the bus cannot use its key."
    ),
    "dlq-expiring": Check(
        Severity.ERROR,
        "Letters must leave the DLQ before they expire",
        "SQS deletes them when their retention ends.",
    ),
    "target-missing": Check(Severity.ERROR, "The target is gone", _DELIVERIES),
    "target-deduplication": Check(
        Severity.ERROR, "A FIFO target needs content-based deduplication", _DELIVERIES
    ),
    "target-policy": Check(Severity.ERROR, "The target's policy must admit the rule", _DELIVERIES),
    "target-role": Check(Severity.ERROR, "The rule's role must reach the target", _DELIVERIES),
    "delivery-role": Check(
        Severity.ERROR,
        "The delivery role must serve what writes to its DLQ",
        "Those letters are stored, but cannot be delivered.",
    ),
    "letters-without-role": Check(
        Severity.ERROR, "Stored letters have no delivery role", "They are kept, but no retry can send them."
    ),
    "alerts-unheard": Check(
        Severity.ERROR, "Alerts reach nobody", "Held and parked letters wait, and nobody is told."
    ),
    "dlq-retention": Check(
        Severity.WARNING,
        "The DLQ's retention is under 14 days",
        "Letters that nobody reads in time are deleted.",
    ),
    "dlq-visibility": Check(
        Severity.WARNING,
        "The visibility timeout is too short for triage",
        "Lambda refuses to connect triage to the queue, so it cannot be adopted.",
    ),
    "dlq-unread": Check(Severity.WARNING, "Nothing reads the DLQ", "Letters wait unseen, and then expire."),
    "lambda-no-destination": Check(
        Severity.WARNING,
        "A function has no on-failure destination",
        "Events on which its handler throws are lost. They never reach the rule's DLQ.",
    ),
    "default-retry": Check(
        Severity.WARNING,
        "The default retry policy hides an outage for a day",
        "Time: the first letter arrives after 24 hours, and by then is stale.",
    ),
    "target-unchecked": Check(
        Severity.CANNOT_TELL,
        "Targets that cannot be checked from here",
        "If one is gone or refuses, its deliveries.",
    ),
    "unreadable": Check(
        Severity.CANNOT_TELL, "A call failed", "Whatever the checks that needed it would have found."
    ),
}


class Fix(NamedTuple):
    """What to do about a finding."""

    words: str
    code: str = ""  # A command to run, or a statement to add.


@dataclass(frozen=True)
class Finding:
    """One problem that a check found with one resource."""

    check: str
    resource: str
    problem: str
    fix: Fix
    affects: tuple[str, ...] = ()  # The rules, buses or other resources that share this cause.
    lowered: Severity | None = None  # In place of its check's own severity.
    problem_names_resource: bool = False

    @property
    def severity(self) -> Severity:
        return self.lowered or CHECKS[self.check].severity

    @property
    def loss(self) -> str:
        return CHECKS[self.check].loss

    def record(self) -> dict[str, object]:
        return {
            "check": self.check,
            "severity": self.severity,
            "resource": self.resource,
            "problem": self.problem,
            "loss": self.loss,
            "fix": "\n".join(filter(None, self.fix)),
            "code": self.fix.code or None,
            "affects": list(self.affects),
        }


def label(arn: str) -> str:
    """`rule shop/orders` and `bus shop`, or an ARN's short form."""
    parsed = arns.parse(arn)
    nouns = {"rule": "rule", "event-bus": "bus"}
    if parsed and (noun := nouns.get(parsed.resource.partition("/")[0])) and parsed.service == "events":
        return f"{noun} {parsed.name}"
    return arns.short(arn)


def listing(resources: Sequence[str], most: int = 3) -> str:
    names = [label(each) for each in dict.fromkeys(resources)]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
