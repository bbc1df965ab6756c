"""Alert topics that reach nobody."""

from collections.abc import Iterator
from dataclasses import replace

from redrive.audit import fixes
from redrive.audit.findings import Finding, Fix
from redrive.audit.snapshot import Snapshot
from redrive.core import arn as arns


def unheard(snapshot: Snapshot) -> Iterator[Finding]:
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
