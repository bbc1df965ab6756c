"""One incident. What needs its letters is loaded apart, so that the page does not wait for the index."""

import time

from flask import Blueprint, render_template

from redrive.aws.operator import evidence
from redrive.console import charts, context, forms
from redrive.core.config import validators
from redrive.core.incidents.incident import Incident
from redrive.core.util import units
from redrive.flows.queries import search
from redrive.flows.queries.overview import Overview
from redrive.presentation import views
from redrive.presentation.diagnosis import diagnose

pages = Blueprint("incidents", __name__)


@pages.get("/incidents/<prefix>")
def show(prefix: str) -> str:
    overview, incident = _find(prefix)
    now = time.time()
    window = forms.one("window", validators.one_of(charts.WINDOWS)) or "1h"
    return render_template(
        "incident.html",
        incident=incident,
        view=views.of_incident(overview, incident, now),
        chart=charts.chart(overview, [incident], window, now),
        timeline=_timeline(overview, incident),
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
        mended=overview.activity(incident).looks_mended(incident),
        advice=views.manual_steps_for(found.sample, "LETTER"),
        command=words and deployment.command(words),
    )


def _find(prefix: str) -> tuple[Overview, Incident]:
    overview = Overview.read(context.deployment().ledger)
    with context.or_not_found():
        return overview, search.incident(overview.incidents, prefix)


def _timeline(overview: Overview, incident: Incident) -> list[tuple[float, str]]:
    events = [(incident.first_at, "First letter arrived")]
    if incident.received > 1:
        events.append((incident.last_at, "Latest letter arrived"))
    events += (
        (at, f"Alert sent: {alert_type}, with {units.count(count)}")
        for at, alert_type, count in overview.last_alerted(incident).timeline
    )
    events += (
        (at, f"A letter was last {state}" + ("" if reason == state else f": {reason}"))
        for state, (at, reason) in incident.reasons.items()
        if at > incident.last_at
    )
    return sorted(events, key=lambda event: event[0])
