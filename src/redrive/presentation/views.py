"""What is said of an incident, a letter and a job: as JSON by the CLI, and on the console's pages."""

from dataclasses import replace
from typing import Any

from redrive.core.incidents.incident import Incident, totals
from redrive.core.jobs.controls import EVERYTHING, Control
from redrive.core.jobs.outcomes import JobStatus, Outcome, OutcomeType
from redrive.core.jobs.records import Job
from redrive.core.letters.letter import Letter
from redrive.core.letters.message import size_of
from redrive.core.origins import ParsedLetter, invocation
from redrive.core.util import units
from redrive.flows.jobs import reports
from redrive.flows.jobs.reports import Report
from redrive.flows.queries.overview import Overview
from redrive.presentation import manual_steps
from redrive.presentation.diagnosis import Diagnosis
from redrive.presentation.manual_steps import Location

_TREND_STEP, _TREND_STEPS = 600, 6

LIST_IN_DOUBT = "Letters kept arriving or moving, so this list may lack some. An export misses none."


def of_incident(overview: Overview, incident: Incident, now: float) -> dict[str, Any]:
    activity = overview.activity(incident)
    muted_until = overview.muted_until(incident, now)
    return {
        "id": incident.id,
        "target": incident.target or None,
        "cause": incident.cause,
        "count": incident.unfinished,
        "state": incident.state,
        "phase": overview.phase(incident),
        "signature": incident.signature,
        "reason": incident.reason,
        "origin": incident.origin,
        "sender": incident.sender or None,
        "teams": incident.owners,
        "queue": incident.queue,
        "since": units.iso(activity.open_since(incident)),
        "first_seen": units.iso(incident.first_at),
        "last_seen": units.iso(incident.last_at),
        "trend": [max(0, arrived) for arrived, _ in activity.trend(incident, now, _TREND_STEP, _TREND_STEPS)],
        "looks_mended": activity.looks_mended(incident),
        "muted_until": muted_until and units.iso(muted_until),
        "lane": overview.lane_health(incident, now).text or None,
        **totals([incident]),
    }


def next_step(overview: Overview, incident: Incident, diagnosis: Diagnosis) -> str:
    """The words of the command to run after the fix; empty if the incident needs nobody."""
    if not incident.held_or_parked:
        return ""
    mended = overview.activity(incident).looks_mended(incident)
    return f"retry --incident {incident.id}" if mended else diagnosis.command(incident)


def of_letter(letter: Letter, location: Location) -> dict[str, Any]:
    content = letter.content
    parsed = content.parse() if content else None
    return {
        "id": letter.id,
        "state": letter.state,
        "cause": letter.cause,
        "signature": letter.signature,
        "incident": letter.incident,
        "origin": letter.origin,
        "target": letter.target or None,
        "delivered_to": letter.delivered_to or None,
        "sender": letter.sender or None,
        "team": letter.team or None,
        "queue": letter.queue,
        "time": units.iso(letter.since),
        "reason": letter.reason,
        "attempts": letter.attempts,
        "duplicate_of": letter.duplicate_of or None,
        "history": [
            {"at": units.iso(step.at), "state": step.state, "note": step.note, "times": step.times}
            for step in letter.history
        ],
        "deliverable": bool(parsed and parsed.deliverable),
        "undeliverable_because": (parsed and parsed.undeliverable) or None,
        "error": (parsed and parsed.failure.text) or None,
        "last_error": (content and content.error) or None,
        "attributes": {name: each.value for name, each in content.message.attributes.items()}
        if content
        else {},
        "payload": parsed.payload if parsed else None,
        "payload_bytes": size_of(parsed.payload) if parsed else 0,
        "original_payload": replace(content, patched=None).parse().payload
        if content and content.patched
        else None,
        "erased": letter.erased,
        "recovery": manual_steps_for(parsed, letter.id, location),
        "invocation": _of_invocation(letter, parsed, location) if parsed else None,
    }


def _of_invocation(letter: Letter, parsed: ParsedLetter, location: Location) -> dict[str, Any] | None:
    if (found := invocation.of(parsed)) is None:
        return None
    logs = manual_steps.request_logs(letter.target, found.request_id, found.ended_at or letter.sent, location)
    return {
        "request_id": found.request_id or None,
        "invoke_count": found.invoke_count,
        "version": found.version or None,
        "stack_trace": found.stack_trace or None,
        "logs": logs or None,
    }


def manual_steps_for(
    parsed: ParsedLetter | None, letter_id: str, location: Location
) -> dict[str, Any] | None:
    if not (parsed and (advice := manual_steps.steps_for(parsed, letter_id, location))):
        return None
    steps = [step._asdict() for step in advice.steps]
    deadline = advice.deadline and units.iso(advice.deadline)
    return {"what": advice.what, "steps": steps, "by_when": advice.by_when, "deadline": deadline}


def of_job(report: Report) -> dict[str, Any]:
    job = report.job
    return {
        "id": job.id,
        "verb": job.verb,
        "status": report.status,
        "queued": report.is_queued,
        "letters": job.size,
        "handled": report.handled,
        "delivered": report.delivered,
        "copied": report.outcomes[Outcome(OutcomeType.COPIED)],
        "handed_over": report.handed_over,
        "failed": report.failed,
        "outcomes": {str(outcome): count for outcome, count in report.outcomes.items()},
        "stopped_because": report.stops,
        "caller": job.caller,
        "reason": job.reason,
        "selection": job.selection,
        "to": job.to or None,
        "group_id": job.group or None,
        "incidents": job.incidents,
        "rate": job.rate,
        "repaired": job.repaired,
        "created": units.iso(job.created_at),
        "cancelled_by": job.cancelled_by or None,
    }


def of_control(control: Control) -> dict[str, Any]:
    """With every key of a job, since the two are listed together."""
    job = Job(control.id, caller=control.caller, reason=control.reason, created_at=control.at)
    return of_job(reports.report(job, [])) | {
        "verb": control.verb,
        "status": JobStatus.DONE,
        "selection": control.subject,
        "rate": control.rate or None,
        "until": units.iso(control.until) if control.until else None,
    }


def control_subject(control: Control) -> str:
    subject = "every target" if control.subject == EVERYTHING else control.subject
    subject += f" to {control.rate:g} a second" if control.rate else ""
    return f"{subject} until {units.iso(control.until)}" if control.until else subject
