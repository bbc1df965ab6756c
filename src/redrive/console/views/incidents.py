"""One incident. What needs its letters is loaded apart, so that the page does not wait for the index."""

import time

from flask import Blueprint, render_template

from redrive.aws.operator import evidence
from redrive.console import charts, context, forms
from redrive.core.config import validators
from redrive.core.incidents.incident import Incident
from redrive.flows.queries import search, timeline
from redrive.flows.queries.overview import Overview
from redrive.presentation import timeline_text, views
from redrive.presentation.diagnosis import diagnose

pages = Blueprint("incidents", __name__)


@pages.get("/incidents/<prefix>")
def show(prefix: str) -> str:
    overview, incident = _find(prefix)
    now = time.time()
    entries = timeline.of(context.deployment().ledger, overview, incident, now)
    window = forms.one("window", validators.one_of(charts.WINDOWS)) or "1h"
    return render_template(
        "incident.html",
        incident=incident,
        view=views.of_incident(overview, incident, now),
        chart=charts.chart(overview, [incident], window, now),
        timeline=[timeline_text.of_entry(each) | {"at": each.at} for each in entries],
        moved_from=timeline.moved_from(overview, incident),
        holds=overview.holds_in_effect(incident),
        pause=overview.pause(incident.target),
        limit=limit if (limit := overview.limits.get(incident.target)) and limit.is_in_force(now) else None,
        mute=overview.mutes[incident.id] if overview.muted_until(incident, now) else None,
    )


@pages.get("/parts/incidents/<prefix>/diagnosis")
def diagnosis(prefix: str) -> str:
    deployment = context.deployment()
    overview, incident = _find(prefix)
    found = evidence.gather(deployment, incident)
    answer = diagnose(incident, found)
    words = views.next_step(overview, incident, answer)
    return render_template(
        "parts/diagnosis.html",
        diagnosis=answer,
        fix=context.with_fields(answer.fix),
        mended=overview.activity(incident).looks_mended(incident),
        advice=not answer.advises_rerender and views.manual_steps_for(found.sample, "LETTER", deployment),
        incident=incident,
        command=words and deployment.command(words),
    )


def _find(prefix: str) -> tuple[Overview, Incident]:
    overview = Overview.read(context.deployment().ledger)
    with context.or_not_found():
        return overview, search.incident(overview.incidents, prefix)
