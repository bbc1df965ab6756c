"""What an alert says, as e-mail and as chat. It is made from counters alone, so it holds no payload."""

import json
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from redrive.core import arn as arns
from redrive.core.deployment.names import Names
from redrive.core.incidents.alert_state import AlertCondition, AlertType, DueAlert
from redrive.core.incidents.incident import Incident
from redrive.core.util import units
from redrive.presentation.commands import command_line
from redrive.presentation.diagnosis import diagnose

_DIGEST_ROWS = 40
_SITUATIONS = {
    AlertCondition.HELD: "They stay held until someone retries or discards them.",
    AlertCondition.PARKED: "They stay parked until someone retries or discards them.",
    AlertCondition.EXPIRING: "The oldest are near their max_age, and will then be parked.",
    AlertCondition.OUTAGE: "Redrive keeps trying, and nothing has got through for some time.",
}
# Slack and Teams read these as mentions and links, even inside a code block.
_INERT = str.maketrans({"<": "\u2039", ">": "\u203a", "`": "'", "@": "@\u200b", "&": "&\u200b"})


@dataclass(frozen=True)
class Alert:
    """A worded alert, ready to publish."""

    title: str  # Holds no name of the user's.
    target: str
    paragraphs: list[str]
    steps: list[tuple[str, str]]  # What each command is for, and the command.
    facts: list[str]
    attributes: dict[str, str | list[str]]

    @property
    def subject(self) -> str:
        """SNS takes under 100 characters, and no control characters."""
        text = f"[{self.attributes['severity']}] {self.title}{self.target and f' for {self.target}'}"
        text = re.sub(r"[^ -~]", "?", text)
        return text if len(text) < 100 else f"{text[:96]}..."

    @property
    def text(self) -> str:
        wrapped = (
            textwrap.fill(each, 76, break_long_words=False, break_on_hyphens=False)
            for each in self.paragraphs
        )
        steps = (f"{purpose}:\n    {command}" for purpose, command in self.steps)
        return "\n\n".join((*wrapped, *steps, "\n".join(self.facts))) + "\n"

    @property
    def chat(self) -> str:
        """A custom notification for Amazon Q Developer in chat applications."""
        description = "\n\n".join((*self.paragraphs, "\n".join(self.facts))).translate(_INERT)[:7900]
        content = {
            "textType": "client-markdown",
            "title": f"[{self.attributes['severity']}] {self.title}",
            "description": f"```\n{description}\n```",
            "nextSteps": [f"{purpose}: `{command}`" for purpose, command in self.steps],
        }
        thread = self.attributes["incident"]
        metadata = {"summary": self.title, **({"threadId": thread} if isinstance(thread, str) else {})}
        return json.dumps({"version": "1.0", "source": "custom", "content": content, "metadata": metadata})


def compose(dues: Sequence[DueAlert], names: Names) -> Alert:
    return about(dues[0], names) if len(dues) == 1 else digest(dues, names)


def about(due: DueAlert, names: Names) -> Alert:
    alert_type, incident = due.type, due.incident
    target, diagnosis = arns.short(incident.target), diagnose(incident)
    steps = [("See more", f"show {incident.id}")]
    if alert_type is AlertType.RESOLVED:
        paragraphs = [f"The incident for {target} is resolved: none of its letters is left to deal with."]
    elif incident.is_drill:
        paragraphs = [f"This is a drill, and there is nothing to do. {diagnosis.reason}"]
    elif alert_type is AlertType.MENDED:
        paragraphs = [
            f"Delivery to {target} looks mended: for five minutes every attempt of the rule has succeeded, "
            f"and no new letter has come. {_headline(due).capitalize()}."
        ]
        if due.released:
            paragraphs.append("Redrive is releasing those within max_age, canary first.")
        steps.insert(
            0, ("Send any that remain" if due.released else "Send them", f"retry --incident {incident.id}")
        )
    else:
        paragraphs = [
            f"{_headline(due).capitalize()} for {target}: {incident.reason}. {_SITUATIONS[due.condition]}",
            f"Likely reason: {diagnosis.reason}",
            f"Fix: {diagnosis.fix}",
        ]
        if incident.held_or_parked:
            steps.append(("Then", diagnosis.command(incident)))
    facts = {
        "Letters": incident.breakdown,
        "Since": units.iso(due.since),
        "Cause": f"{incident.cause} ({incident.signature})",
        "Target": incident.target,
        "Sender": incident.sender,
        "Incident": incident.id,
    }
    update = "" if alert_type is AlertType.OPEN else f"{alert_type}, "
    return Alert(
        f"Redrive: {update}{_headline(due)} ({incident.cause})",
        target,
        paragraphs,
        [(purpose, command_line(names, _region(incident), words)) for purpose, words in steps],
        [f"{label + ':':10}{value}" for label, value in facts.items() if value],
        {
            "severity": due.severity,
            "cause": incident.cause,
            "target": incident.target or "none",
            "news": alert_type,
            "incident": incident.id,
        },
    )


def digest(dues: Sequence[DueAlert], names: Names) -> Alert:
    """One alert for a storm. Its attributes are lists, so that a filter on any one value still matches."""
    dues = sorted(dues, key=lambda due: (due.severity == "info", -due.condition, -due.incident.unfinished))
    incidents = [due.incident for due in dues]
    rows = [
        f"{due.incident.id}  {due.type}: {_headline(due)} ({due.incident.cause}) "
        f"for {arns.short(due.incident.target)[:80]}"
        for due in dues[:_DIGEST_ROWS]
    ]
    if rest := len(dues) - len(rows):
        rows.append(f"and {rest:,} more")
    first, letters = dues[0], units.count(sum(each.unfinished for each in incidents))
    diagnosis, region = diagnose(first.incident), _region(first.incident)
    paragraphs = [f"There is news of {len(dues):,} incidents, with {letters} unfinished in all."]
    if first.severity != "info":
        paragraphs.append(
            f"The most urgent began at {units.iso(first.since)}. {diagnosis.reason} {diagnosis.fix}"
        )
    return Alert(
        f"Redrive: {len(dues):,} incidents, {letters}",
        "",
        paragraphs,
        [
            ("See them all", command_line(names, region, "status")),
            ("Start with", command_line(names, region, f"show {first.incident.id}")),
        ],
        rows,
        {
            "severity": first.severity,
            "cause": sorted({each.cause for each in incidents}),
            "target": sorted({each.target or "none" for each in incidents}),
            "news": sorted({due.type for due in dues}),
            "incident": [each.id for each in incidents],
        },
    )


def _headline(due: DueAlert) -> str:
    if due.incident.is_drill:
        return "this is a drill"
    state = due.incident.state
    return "no letters left" if state.finished else f"{units.count(due.incident.counts[state])} {state}"


def _region(incident: Incident) -> str:
    # A DLQ and the function that reads it share a region.
    return arns.of(incident.queue).region
