"""Alerts that nobody hears, and what the survey itself could not see."""

from collections.abc import Iterator
from dataclasses import replace

from redrive.audit import fixes
from redrive.audit.findings import Finding, Fix, listing
from redrive.audit.snapshot import Snapshot, grouped
from redrive.core import arn as arns


def alerts(snapshot: Snapshot) -> Iterator[Finding]:
    for topic in snapshot.alert_topics:
        if topic in snapshot.missing:
            fix = Fix("Put it back, or correct [alerts] in the settings and deploy.")
            yield Finding("alerts-unheard", topic, "The topic is gone.", fix)
        elif snapshot.subscribers.get(topic) == 0:
            command = fixes.aws(
                replace(snapshot, region=arns.of(topic).region),
                "sns subscribe",
                topic_arn=topic,
                protocol="email",
                notification_endpoint="YOUR_ADDRESS",
            )
            fix = Fix("Follow the link in SNS's confirmation email, or subscribe:", command)
            yield Finding("alerts-unheard", topic, "The topic has no confirmed subscriber.", fix)


def unchecked(snapshot: Snapshot) -> Iterator[Finding]:
    accounted = {*snapshot.resources, *snapshot.missing, *(gap.resource for gap in snapshot.gaps)}
    unseen = sorted({target.arn for target in snapshot.targets} - accounted)
    for ours, found in grouped(unseen, snapshot.owns).items():
        why = "of a type that cannot be looked up, or looking was refused" if ours else "in another account"
        fix = Fix("See that it exists and admits the rule, or watch the rule's FailedInvocations metric.")
        yield Finding("target-unchecked", found[0], f"{listing(found)}: {why}.", fix, tuple(found))


def gaps(snapshot: Snapshot) -> Iterator[Finding]:
    for (action, code, denied), found in grouped(
        snapshot.gaps, lambda g: (g.action, g.code, g.denied)
    ).items():
        resources = tuple(gap.resource for gap in found)
        fix = Fix(f"Allow {action} to the caller, and run this again." if denied else "Run this again.")
        problem = f"{action} failed with {code} for {listing(resources)}."
        yield Finding("unreadable", resources[0], problem, fix, resources)
