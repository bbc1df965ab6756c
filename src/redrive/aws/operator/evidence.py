"""Gathers what sharpens a diagnosis. Whatever the operator may not read is left out."""

from contextlib import suppress
from dataclasses import replace

from redrive.aws.errors import AWS_ERRORS
from redrive.aws.operator import probes
from redrive.aws.operator.deployment import Deployment
from redrive.core import arn as arns
from redrive.core.incidents.incident import Incident
from redrive.core.letters.enums import Cause, Origin
from redrive.presentation.diagnosis import Evidence


def gather(deployment: Deployment, incident: Incident) -> Evidence:
    evidence, ledger = Evidence(), deployment.ledger
    with suppress(*AWS_ERRORS):
        newest = next(ledger.entries(incident.id, incident.state, newest_first=True), None)
        for letter in ledger.get([newest.id] if newest else []):
            if content := letter.content:
                parsed = content.parse()
                # If a redelivery brought it here, that is the error which the incident is about.
                failure = replace(parsed.failure, text=content.error or parsed.failure.text)
                evidence = replace(evidence, sample=replace(parsed, failure=failure))
    if incident.cause is Cause.MISSING:
        account = deployment.identity["Account"]
        evidence = replace(evidence, exists=probes.exists(deployment.clients, account, incident.target))
    if (
        incident.origin is Origin.RULE
        and incident.sender
        and incident.cause in (Cause.MISSING, Cause.REJECTED)
    ):
        bus, rule = arns.bus_and_rule(incident.sender)
        with suppress(*AWS_ERRORS):
            reply = deployment.clients("events").list_targets_by_rule(Rule=rule, EventBusName=bus)
            evidence = replace(evidence, listed=reply["Targets"])
    return evidence
