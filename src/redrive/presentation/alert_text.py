"""What an alert says, as e-mail and as chat. It is made from counters alone, so it holds no payload."""

import json
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from redrive.core import arn as arns
from redrive.core.config.alerts import NO_TEAM
from redrive.core.deployment.names import Names
from redrive.core.incidents.alert_state import AlertCondition, AlertType, DueAlert
from redrive.core.incidents.channels import FailingChannel
from redrive.core.incidents.incident import Incident
from redrive.core.letters.enums import Severity, State
from redrive.core.util import units
from redrive.presentation.commands import command_line
from redrive.presentation.diagnosis import Diagnosis, diagnose

_DIGEST_ROWS = 40
_PAUSED = "Delivery to this target is paused, so nothing is sent, even by a retry, until someone resumes it."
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
    severity: Severity

    @property
    def summary(self) -> str:
        return f"{self.title} for {self.target}" if self.target else self.title

    @property
    def subject(self) -> str:
        """SNS takes under 100 characters, and no control characters."""
        text = re.sub(r"[^ -~]", "?", f"[{self.severity}] {self.summary}")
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
            "title": f"[{self.severity}] {self.title}",
            "description": f"```\n{description}\n```",
            "nextSteps": [f"{purpose}: `{command}`" for purpose, command in self.steps],
        }
        thread = self.attributes.get("incident")
        metadata = {"summary": self.title, **({"threadId": thread} if isinstance(thread, str) else {})}
        return json.dumps({"version": "1.0", "source": "custom", "content": content, "metadata": metadata})


def compose(dues: Sequence[DueAlert], names: Names) -> Alert:
    return about(dues[0], names) if len(dues) == 1 else digest(dues, names)


def about(due: DueAlert, names: Names) -> Alert:
    alert_type, incident = due.type, due.incident
    target, diagnosis = arns.short(incident.target), _diagnosis(due)
    steps = [("See more", f"show {incident.id}")]
    if alert_type is AlertType.RESOLVED and incident.unfinished:
        paragraphs = [
            f"In the incident for {target}, none of the letters of {_whose(due.teams)} is left to deal with. "
            f"It stays open for {units.count(incident.unfinished)} of {_whose(incident.teams)}."
        ]
    elif alert_type is AlertType.RESOLVED:
        paragraphs = [f"The incident for {target} is resolved: none of its letters is left to deal with."]
    elif incident.is_drill:
        paragraphs = [f"This is a drill, and there is nothing to do. {diagnosis.reason}"]
    elif alert_type is AlertType.MENDED:
        paragraphs = [
            f"Delivery to {target} seems to work again: for five minutes every attempt of the rule has "
            f"succeeded, and no new letter has come. {_headline(due).capitalize()}."
        ]
        if due.obstacles.paused:
            paragraphs.append(_PAUSED)
        elif due.released:
            paragraphs.append(
                "Redrive is sending those that are within max_age, starting with one as a test."
            )
            steps.insert(0, ("Send any that remain", f"retry --incident {incident.id}"))
        else:
            steps.insert(0, ("Send them", f"retry --incident {incident.id}"))
    else:
        paragraphs = [*_situation(due), f"Likely reason: {diagnosis.reason}", f"Fix: {diagnosis.fix}"]
        steps += _next_steps(due, diagnosis)
    facts = {
        "Letters": incident.breakdown,
        "Since": units.iso(due.since),
        "Cause": f"{incident.cause} ({incident.signature})",
        "Target": incident.target,
        "Sender": incident.sender,
        "Team": due.named_teams,
        "Incident": incident.id,
    }
    update = "" if alert_type is AlertType.OPEN else f"{news_in_words(alert_type)}, "
    return Alert(
        f"Redrive: {update}{_headline(due)} ({incident.cause})",
        target,
        paragraphs,
        [(purpose, command_line(names, _region(incident), words)) for purpose, words in steps],
        [f"{label + ':':10}{value}" for label, value in facts.items() if value],
        {
            "severity": _severities([due]),
            "team": _one_or_list({team or NO_TEAM for team in due.teams}),
            "rule": _one_or_list({sender or "none" for sender in due.senders}),
            "cause": incident.cause,
            "target": incident.target or "none",
            "news": alert_type,
            "incident": incident.id,
        },
        due.severity,
    )


def news_in_words(news: str) -> str:
    """For people. Subscribers filter on the type's own value, which therefore stays as it is."""
    return "working again" if news == AlertType.MENDED else news


def digest(dues: Sequence[DueAlert], names: Names) -> Alert:
    """One alert for a storm. Its attributes are lists, so that a filter on any one value still matches."""
    dues = sorted(dues, key=_urgency)
    incidents = [due.incident for due in dues]
    rows = [
        f"{due.incident.id}  {news_in_words(due.type)}: {_headline(due)} ({due.incident.cause}) "
        f"for {arns.short(due.incident.target)[:80]}"
        + (f", holding up {due.obstacles.stuck_behind_it:,} more" if due.obstacles.stuck_behind_it else "")
        for due in dues[:_DIGEST_ROWS]
    ]
    if rest := len(dues) - len(rows):
        rows.append(f"and {rest:,} more")
    first, letters = dues[0], units.count(sum(each.unfinished for each in incidents))
    diagnosis, region = _diagnosis(first), _region(first.incident)
    paragraphs = [f"There is news of {len(dues):,} incidents, with {letters} unfinished in all."]
    if first.severity is not Severity.INFO:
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
            "severity": _severities(dues),
            "team": sorted({team or NO_TEAM for due in dues for team in due.teams}),
            "rule": sorted({sender or "none" for due in dues for sender in due.senders}),
            "cause": sorted({each.cause for each in incidents}),
            "target": sorted({each.target or "none" for each in incidents}),
            "news": sorted({due.type for due in dues}),
            "incident": [each.id for each in incidents],
        },
        first.severity,
    )


def about_channel(news: FailingChannel, names: Names, home: arns.Arn) -> Alert:
    """`home` is any ARN of the deployment, since several may send to one channel."""
    channel, failure = news
    attributes: dict[str, str | list[str]] = {"team": channel.team or NO_TEAM, "rule": "none"}
    facts = [f"From:     {names.prefix} in {home.region}, account {home.account}"]
    if failure.is_over:
        return Alert(
            "Redrive: resolved, alerts are no longer failing",
            str(channel),
            [f"Alerts to {channel} no longer fail: it has taken one, or is no longer in the settings."],
            [],
            facts,
            attributes | {"severity": [Severity.CRITICAL, Severity.INFO], "news": AlertType.RESOLVED},
            Severity.INFO,
        )
    paragraphs = [
        f"Since {units.iso(failure.since)}, no alert has reached {channel}: {failure.problem}.",
        "Redrive tries again each minute, and sends what is due once it works. While none of a team's "
        "channels works, its incidents come here too.",
    ]
    return Alert(
        "Redrive: alerts are not getting through",
        str(channel),
        paragraphs,
        [("Once it is fixed, prove it", command_line(names, home.region, "drill"))],
        facts,
        attributes | {"severity": Severity.CRITICAL, "news": "channel failing"},
        Severity.CRITICAL,
    )


def _one_or_list(values: set[str]) -> str | list[str]:
    return min(values) if len(values) == 1 else sorted(values)


def _whose(teams: Sequence[str]) -> str:
    return " and ".join(f"team {team}" if team else "no team" for team in teams)


def _severities(dues: Sequence[DueAlert]) -> str | list[str]:
    """A filter on any one of a list's values matches it."""
    found: list[str] = [each for each in Severity if any(each in due.audience for due in dues)]
    return found[0] if len(found) == 1 else found


def _urgency(due: DueAlert) -> tuple[int, int, int]:
    return list(Severity).index(due.severity), -max(due.conditions, default=0), -due.incident.unfinished


def _state(due: DueAlert) -> State:
    """That of the letters which the alert is chiefly about."""
    return due.conditions[0].state if due.conditions else due.incident.state


def _headline(due: DueAlert) -> str:
    if due.incident.is_drill:
        return "this is a drill"
    if due.type is AlertType.RESOLVED and due.incident.unfinished:
        return "only others' letters left"
    state = _state(due)
    return "no letters left" if state.finished else f"{units.count(due.incident.counts[state])} {state}"


def _diagnosis(due: DueAlert) -> Diagnosis:
    """Of what has to be mended: for letters that are stuck behind a hold, that is the hold."""
    if due.obstacles.holds and _state(due) is State.WAITING:
        return diagnose(due.obstacles.holds[0].by)
    return diagnose(due.incident, state=_state(due))


def _situation(due: DueAlert) -> list[str]:
    """A paragraph for each state that the alert is about, and one for each obstacle."""
    incident, paragraphs = due.incident, []
    for state in dict.fromkeys(condition.state for condition in due.conditions):
        letters = f"{units.count(incident.counts[state])} {state} for {arns.short(incident.target)}"
        if state is State.WAITING:
            paragraphs.append(" ".join([f"{letters}.", *_about_waiting(due)]))
        else:
            outlook = f"A letter stays {state} until someone retries or discards it."
            paragraphs.append(f"{letters}: {incident.reason_for(state)}. {outlook}")
    if stuck := due.obstacles.stuck_behind_it:
        paragraphs.append(f"Stuck behind them, and not being sent: {units.count(stuck, 'waiting letter')}.")
    if due.obstacles.paused:
        paragraphs.append(_PAUSED)
    if others := [team for team in incident.teams if team not in due.teams]:
        own = " ".join(f"--team {team or NO_TEAM}" for team in due.teams)
        paragraphs.append(
            f"The counts include letters of {_whose(others)}. To retry or discard only yours, add {own}."
        )
    return paragraphs


def _about_waiting(due: DueAlert) -> list[str]:
    sentences = [
        f"Redrive is not sending {hold.stuck:,} of them until {hold.by.id} is retried."
        for hold in due.obstacles.holds
    ]
    if not sentences and AlertCondition.STALLED in due.conditions:
        trying = "Redrive keeps trying, and nothing" if due.obstacles.probing else "Nothing"
        sentences.append(f"{trying} has got through for some time.")
    if AlertCondition.EXPIRING in due.conditions:
        sentences.append("The oldest are near their max_age, and will then be parked.")
    return sentences


def _next_steps(due: DueAlert, diagnosis: Diagnosis) -> list[tuple[str, str]]:
    if due.obstacles.paused:
        return [("See the pause", "status")]
    if _state(due) is not State.WAITING:
        return [("Then", diagnosis.command(due.incident))]
    return [("Then", diagnose(hold.by).command(hold.by)) for hold in due.obstacles.holds]


def _region(incident: Incident) -> str:
    # A DLQ and the function that reads it share a region.
    return arns.of(incident.queue).region
