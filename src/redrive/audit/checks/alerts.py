"""Alert channels that reach nobody."""

from collections.abc import Iterator
from dataclasses import replace

from redrive.audit import fixes
from redrive.audit.findings import Finding, Fix
from redrive.audit.snapshot import Snapshot
from redrive.core import arn as arns


def unheard(snapshot: Snapshot) -> Iterator[Finding]:
    for topic in snapshot.alert_topics:
        if topic in snapshot.missing:
            fix = Fix("Put it back, or correct the settings and deploy.")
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
    for secret in (name for name, exists in snapshot.secrets.items() if not exists):
        command = fixes.aws(snapshot, "secretsmanager create-secret", name=secret, secret_string="YOUR_VALUE")
        words = "Store the routing key or webhook address in it, and then run `redrive drill`"
        fix = Fix(f"{words}.") if arns.parse(secret) else Fix(f"{words}:", command)
        yield Finding("alerts-unheard", secret, "The secret is gone, or has no value.", fix)
