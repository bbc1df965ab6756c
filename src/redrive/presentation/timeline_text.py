"""An incident's timeline, as JSON and in sentences that can be pasted into a post-mortem."""

from typing import Any

from redrive.core.incidents.channels import Channel
from redrive.core.jobs.controls import Control
from redrive.core.util import units
from redrive.flows.jobs.reports import Report
from redrive.flows.queries.timeline import Alerted, Counted, Entry
from redrive.presentation import views
from redrive.presentation.alert_text import news_in_words


def of_entry(entry: Entry) -> dict[str, Any]:
    """`id` is that of a job or a control."""
    event, about = entry.event, {"at": units.iso(entry.at), "id": None, "caller": None, "reason": None}
    if isinstance(event, Counted):
        what = "arrived" if event.what == "received" else event.what
        until = f", until {units.iso(event.until)}" if event.until >= entry.at + 60 else ""
        return about | {"type": what, "text": f"{units.count(event.letters)} {what}{until}"}
    if isinstance(event, Alerted):
        channels = ", ".join(str(Channel.with_id(each)) for each in event.channels)
        text = f"Alert to {channels}: {news_in_words(event.news)}, {units.count(event.letters)} unfinished"
        return about | {"type": "alert", "text": text}
    act = event if isinstance(event, Control) else event.job
    what = f"{act.verb} {views.control_subject(event)}" if isinstance(event, Control) else _of_job(event)
    text = f"{act.id} by {act.caller}{act.reason and f' ({act.reason})'}: {what}"
    return about | {
        "type": act.verb,
        "text": text,
        "id": act.id,
        "caller": act.caller,
        "reason": act.reason or None,
    }


def _of_job(report: Report) -> str:
    job = report.job
    how = (", repaired" if job.repaired else "") + (f", to {job.to}" if job.to else "")
    outcomes = (f"{count:,} {outcome}" for outcome, count in report.outcomes.most_common())
    return f"{job.verb} {units.count(job.size)}{how}; " + "; ".join((report.phase, *report.stops, *outcomes))
