"""Gathers what sharpens a diagnosis. Whatever the operator may not read is left out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from redrive.aws.errors import AWS_ERRORS
from redrive.aws.events import rules
from redrive.aws.operator import probes
from redrive.aws.operator.deployment import Deployment
from redrive.core.incidents.incident import Incident
from redrive.core.letters.enums import Cause, Origin
from redrive.core.origins import ParsedLetter
from redrive.presentation.diagnosis import Evidence


def gather(deployment: Deployment, incident: Incident) -> Evidence:
    return Evidence(
        sample=_newest_letter(deployment, incident),
        exists=_target_exists(deployment, incident),
        listed=_targets_of_rule(deployment, incident),
    )


def _newest_letter(deployment: Deployment, incident: Incident) -> ParsedLetter | None:
    ledger = deployment.ledger
    try:
        newest = next(ledger.entries(incident.id, incident.state, newest_first=True), None)
        letters = ledger.get([newest.id] if newest else [])
    except AWS_ERRORS:
        return None
    if not letters or not (content := letters[0].content):
        return None
    parsed = content.parse()
    # If a redelivery brought it here, that is the error which the incident is about.
    failure = replace(parsed.failure, text=content.error or parsed.failure.text)
    return replace(parsed, failure=failure)


def _target_exists(deployment: Deployment, incident: Incident) -> bool | None:
    if incident.cause is not Cause.MISSING:
        return None
    return probes.exists(deployment.clients, deployment.identity["Account"], incident.target)


def _targets_of_rule(deployment: Deployment, incident: Incident) -> Sequence[Mapping[str, Any]]:
    from_a_rule = incident.origin is Origin.RULE and incident.sender
    if not from_a_rule or incident.cause not in (Cause.MISSING, Cause.REJECTED):
        return ()
    try:
        return rules.targets_of(deployment.clients, incident.sender, deployment.identity["Account"])
    except AWS_ERRORS:
        return ()
