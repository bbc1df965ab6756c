"""`redrive show`."""

import sys
import time
from typing import Any

import click

from redrive.api.jobs import Job
from redrive.aws.operator import evidence
from redrive.aws.operator.deployment import Deployment
from redrive.aws.operator.explain_errors import explained
from redrive.cli import job_runner, options, output
from redrive.cli.many_deployments import Deployments, many_deployments
from redrive.core.errors import InputError, RedriveError
from redrive.core.letters.letter import Letter
from redrive.core.util import units
from redrive.flows import audit_trail
from redrive.flows.jobs import reports
from redrive.flows.queries import search, timeline
from redrive.flows.queries.overview import Overview
from redrive.presentation import timeline_text
from redrive.presentation.diagnosis import diagnose
from redrive.presentation.views import (
    control_subject,
    manual_steps_for,
    next_step,
    of_control,
    of_incident,
    of_letter,
)


@click.command()
@click.argument("id_", metavar="ID")
@click.option("--wait/--no-wait", default=None, help="Follow a job to its end [default: unless --json].")
@click.option("--payload", is_flag=True, help="Write a letter's exact payload, and nothing else.")
@many_deployments
@options.as_json
def show(id_: str, wait: bool | None, payload: bool, deployments: Deployments, as_json: bool) -> None:
    """Show one letter, incident or job. The start of an id will do."""
    id_ = id_.strip().lower()
    if payload and (as_json or id_[1:2] == "-"):
        raise InputError("--payload takes a letter's id, and no --json. `redrive list` gives the ids.")
    if wait is None:
        wait = not as_json
    if not (deployment := _deployment_with(id_, deployments)):
        return
    if payload:
        with explained(deployment):
            _write_payload(search.letter(deployment.ledger, id_))
        return
    if deployments.is_several:
        output.say((f"In {deployment.label}\n", "bold"), stderr=as_json)
    with explained(deployment):
        if id_.startswith("i-"):
            _incident(deployment, id_, as_json)
        elif id_.startswith("j-"):
            _job(deployment, id_, as_json, wait=wait)
        elif id_.startswith("c-"):
            _control(deployment, id_, as_json)
        else:
            _letter(deployment, id_, as_json)


def _deployment_with(prefix: str, deployments: Deployments) -> Deployment | None:
    """The deployment that has this id. None if it could only be in one that cannot be read."""

    def whole_id(deployment: Deployment) -> list[str]:
        ledger = deployment.ledger
        if prefix.startswith("i-"):
            return [search.incident(ledger.incidents(), prefix).id]
        if prefix.startswith("j-"):
            return [reports.find(ledger, prefix).id]
        if prefix.startswith("c-"):
            return [search.only("control", prefix, list(audit_trail.controls(ledger, prefix)))]
        return [search.letter(ledger, prefix).id]

    if not deployments.is_several:
        return deployments.found[0]
    found = list(deployments.each(whole_id))
    if len({whole for _, whole in found}) > 1:
        choices = " or ".join(f"{whole} in {deployment.label}" for deployment, whole in found[:3])
        raise InputError(f"{prefix!r} could be {choices}. Give more of the id.")
    return found[0][0] if found else None


def _job(deployment: Deployment, prefix: str, as_json: bool, *, wait: bool) -> None:
    job_runner.watch(
        deployment, Job(deployment, reports.find(deployment.ledger, prefix)), wait=wait, as_json=as_json
    )


def _control(deployment: Deployment, prefix: str, as_json: bool) -> None:
    found = audit_trail.controls(deployment.ledger, prefix)
    control = found[search.only("control", prefix, list(found))]
    if as_json:
        output.emit(of_control(control) | deployment.where)
        return
    output.labelled(
        [
            ("Control", f"{control.id}: {control.verb} {control_subject(control)}"),
            ("By", control.caller),
            ("At", units.iso(control.at)),
            ("Reason", control.reason),
        ]
    )


def _incident(deployment: Deployment, prefix: str, as_json: bool) -> None:
    overview = Overview.read(deployment.ledger)
    incident = search.incident(overview.incidents, prefix)
    found = evidence.gather(deployment, incident)
    diagnosis = diagnose(incident, found)
    view = of_incident(overview, incident, time.time())
    entries = [
        timeline_text.of_entry(each)
        for each in timeline.of(deployment.ledger, overview, incident, time.time())
    ]
    moved = {"moved_to": dict(+incident.moved_to), "moved_from": timeline.moved_from(overview, incident)}
    words = next_step(overview, incident, diagnosis)
    command = words and deployment.command(words)
    if as_json:
        alerts = [
            {"at": units.iso(at), "news": alert_type, "count": count}
            for at, alert_type, count in overview.last_alerted(incident).timeline
        ]
        answer = {"reason": diagnosis.reason, "fix": diagnosis.fix, "exhibits": diagnosis.exhibits}
        more = {
            "next": command or None,
            "alerts": alerts,
            "timeline": entries,
            **moved,
            "recovery": manual_steps_for(found.sample, "LETTER", deployment),
        }
        output.emit(view | {"diagnosis": answer, **more} | deployment.where)
        return
    output.labelled(
        [
            ("Incident", f"{incident.id}, {view['phase']}"),
            ("Letters", (incident.breakdown, output.STYLES[incident.state])),
            ("Because", incident.reason if incident.unfinished else ""),
            ("Cause", f"{incident.cause}: {incident.signature}"),
            ("Target", incident.target),
            ("Sender", incident.sender),
            ("Team", ", ".join(incident.owners)),
            ("DLQ", incident.queue),
            ("Since", view["since"]),
            ("Latest", view["last_seen"]),
            ("Delivery", view["lane"]),
            ("Muted", view["muted_until"] and f"until {view['muted_until']}"),
            ("Moved to", _incidents_with_counts(moved["moved_to"])),
            ("Moved from", _incidents_with_counts(moved["moved_from"])),
        ]
    )
    if entries:
        output.say(("\nTimeline", "bold"))
        output.labelled((each["at"], each["text"]) for each in entries)
    if not incident.unfinished:
        return
    output.say(("\nLikely reason\n", "bold"), diagnosis.reason)
    if view["looks_mended"]:
        output.say(
            ("\nWorking again\n", "bold green"), "For five minutes every attempt of the rule succeeded."
        )
    else:
        output.say(("\nFix\n", "bold"), diagnosis.fix)
    for title, text in diagnosis.exhibits.items():
        output.verbatim((f"\n{title}\n", "bold"), text)
    if not diagnosis.advises_rerender and (advice := manual_steps_for(found.sample, "LETTER", deployment)):
        output.say(
            ("\nCannot be sent\n", "bold"),
            advice["what"],
            " Each letter's `show` says how to recover it, and by when.",
        )
        command = deployment.command(f"list --incident {incident.id}")
    if command:
        output.verbatim(("\nThen\n", "bold"), command)


def _incidents_with_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{incident} ({units.count(count)})" for incident, count in counts.items())


def _write_payload(letter: Letter) -> None:
    if letter.content is None:
        raise RedriveError(
            f"The payload of {letter.id} {'was erased' if letter.erased else 'is missing from S3'}."
        )
    payload = letter.content.parse().payload
    if sys.stdout.isatty():
        output.verbatim(payload)  # Its control characters could otherwise command the terminal.
    else:
        sys.stdout.buffer.write(payload.encode(errors="surrogatepass"))


def _letter(deployment: Deployment, prefix: str, as_json: bool) -> None:
    letter = search.letter(deployment.ledger, prefix)
    record = of_letter(letter, deployment)
    if as_json:
        output.emit(record | deployment.where)
        return
    output.labelled(
        [
            ("Letter", letter.id),
            ("State", output.word(letter.state)),
            ("Cause", f"{letter.cause}: {letter.signature}"),
            ("Incident", letter.incident),
            ("Origin", letter.origin),
            ("Target", letter.target),
            ("Instead to", letter.delivered_to),
            ("Sender", letter.sender),
            ("Team", letter.team),
            ("DLQ", letter.queue),
            ("Time", record["time"]),
            ("Error", record["error"]),
            ("Last error", record["last_error"]),
            ("Cannot send", record["undeliverable_because"]),
        ]
    )
    _print_invocation(record["invocation"])
    _print_advice(record["recovery"])
    output.say(("\nHistory", "bold"))
    output.labelled(
        (f"{units.iso(at)}  {state}", f"{note} ({times} times)" if times > 1 else note)
        for at, state, note, times in letter.history
    )
    if attributes := [
        (name, value) for name, value in record["attributes"].items() if value and value != record["error"]
    ]:
        output.say(("\nAttributes", "bold"))
        output.labelled(attributes)
    output.say((f"\nPayload ({record['payload_bytes']:,} bytes)", "bold"))
    absent = "(erased)" if letter.erased else "(missing from S3)"
    output.verbatim(absent if record["payload"] is None else record["payload"])
    if record["original_payload"] is not None:
        output.verbatim(("\nBefore it was repaired\n", "bold"), record["original_payload"])


def _print_invocation(invocation: dict[str, Any] | None) -> None:
    if not invocation:
        return
    output.say(("\nInvocation", "bold"))
    output.labelled(
        [
            ("Request", invocation["request_id"] or "not recorded"),
            ("Invoked", invocation["invoke_count"] and units.count(invocation["invoke_count"], "time")),
            ("Version", invocation["version"]),
            ("Logs", output.OneLine(invocation["logs"] or "")),
        ]
    )
    if invocation["stack_trace"]:
        output.verbatim(("\nStack trace\n", "bold"), invocation["stack_trace"].expandtabs(4))


def _print_advice(advice: dict[str, Any] | None) -> None:
    if not advice:
        return
    output.say(("\nHow to recover it\n", "bold"), advice["what"])
    for number, step in enumerate(advice["steps"], 1):
        output.say(f"{number}. {step['text']}")
        if step["command"]:
            output.verbatim((f"   {step['command']}", "cyan"))
    output.say(("By when: ", "bold"), advice["by_when"])
