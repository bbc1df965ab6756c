"""Everything that changes something, or prepares to. A read-only console refuses all of it."""

import time
from dataclasses import replace

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from redrive.api import planning
from redrive.api.jobs import Job, Plan
from redrive.console import context, forms
from redrive.console.pending import PendingProposal
from redrive.core.config import operator_input, validators
from redrive.core.errors import InputError, RedriveError
from redrive.core.jobs.repairs import Repair
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.selectors import Selectors
from redrive.flows import controls
from redrive.flows.jobs import reports
from redrive.flows.jobs.proposal import Proposal
from redrive.flows.queries import search
from redrive.presentation import preview_text
from redrive.presentation.commands import error_text

pages = Blueprint("actions", __name__)

_SEE_OTHER = 303


@pages.get("/retry")
def options() -> str:
    return _form(Verb.RETRY)


@pages.get("/letters/<letter>/edit")
def edit(letter: str) -> str:
    with context.or_not_found():
        proposal = Proposal.select(context.deployment().services, Verb.RETRY, Selectors(), [letter])
    if not proposal.selection:
        raise InputError(proposal.nothing_matches)
    return _form(Verb.RETRY, letter, proposal.text_to_edit())


@pages.post("/<any(retry, discard, restore):verb>")
def propose(verb: str) -> ResponseReturnValue:
    letter = request.args.get("letter")
    try:
        plan = _plan(Verb(verb), letter)
        pending = PendingProposal(
            plan, plan.preview, context.deployment().caller, time.time(), _back(letter), forms.selecting()
        )
    except RedriveError as error:
        # The form again, so that nothing typed is lost.
        return _form(Verb(verb), letter, request.form.get("payload"), error_text(error)), 400
    return redirect(url_for(".preview", key=context.proposals().keep(pending)), _SEE_OTHER)


@pages.get("/previews/<key>")
def preview(key: str) -> ResponseReturnValue:
    pending = _pending(key)
    job, left_out = pending.proposal.job, pending.proposal.duplicates_left_out
    return render_template(
        "preview.html",
        pending=pending,
        summary=preview_text.summary(job, pending.preview, time.time()),
        warnings=preview_text.warnings(job, pending.preview),
        left_out=left_out and preview_text.duplicates_left_out(left_out),
    )


@pages.post("/previews/<key>")
def confirm(key: str) -> ResponseReturnValue:
    job = _pending(key).plan.start(forms.one("reason", operator_input.reason) or "")
    return redirect(url_for("jobs.show", prefix=job.id), _SEE_OTHER)


@pages.post("/jobs/<prefix>/cancel")
def cancel(prefix: str) -> ResponseReturnValue:
    deployment = context.deployment()
    with context.or_not_found():
        job = Job(deployment, reports.find(deployment.ledger, prefix))
    job.cancel()
    return redirect(url_for("jobs.show", prefix=job.id), _SEE_OTHER)


@pages.post("/incidents/<prefix>/mute")
def mute(prefix: str) -> ResponseReturnValue:
    deployment = context.deployment()
    with context.or_not_found():
        incident = search.incident(deployment.ledger.incidents(), prefix)
    seconds = forms.one("for", operator_input.mute_length)
    reason = forms.one("reason", operator_input.reason)
    off = "off" in request.form
    if (off and seconds) or not (off or seconds):
        raise InputError("Say for how long to mute it, such as 2h.")
    controls.mute(deployment.services, incident, seconds or 0, deployment.caller, reason or "")
    return redirect(url_for("incidents.show", prefix=incident.id), _SEE_OTHER)


def _plan(verb: Verb, letter: str | None) -> Plan:
    # A copy has nothing cached, and so obeys today's residency policy, not that of the launch.
    deployment = replace(context.deployment())
    selectors = forms.selectors()
    rate = forms.one("rate", validators.rate)
    to = forms.one("to", validators.arn())
    repair = forms.one("patch", Repair.of_patch)
    if verb != Verb.RETRY and (rate or to or repair or "payload" in request.form):
        raise InputError(
            f"Only a retry can be paced, redirected or repaired. {verb.title()} them as they are."
        )
    ids = [letter] if letter else []
    if verb != Verb.RETRY:
        duplicates = "duplicates" in request.args
        return planning.plan(deployment, verb, selectors, ids, everything=True, duplicates=duplicates)
    repair_of: planning.RepairOf | None = (lambda proposal: repair) if repair else None
    sending = planning.Sending(rate, to or "", repair_of=_edited if "payload" in request.form else repair_of)
    return planning.plan_retry(deployment, selectors, ids, sending)


def _edited(proposal: Proposal) -> Repair:
    try:
        return proposal.edit_of(request.form["payload"])
    except ValueError as error:
        raise InputError(f"Nothing was sent: {error}.") from None


def _pending(key: str) -> PendingProposal:
    with context.or_not_found():
        return context.proposals().find(key, time.time())


def _form(verb: Verb, letter: str | None = None, payload: str | None = None, problem: str = "") -> str:
    letter = letter or request.args.get("letter")
    return render_template(
        "options.html",
        verb=verb,
        selecting=forms.selecting() | ({"letter": [letter]} if letter else {}),
        payload=payload,
        problem=problem,
        back=_back(letter),
    )


def _back(letter: str | None) -> str:
    selecting = forms.selecting()
    if letter:
        return url_for("letters.show", prefix=letter)
    if list(selecting) == ["incident"] and len(selecting["incident"]) == 1:
        return url_for("incidents.show", prefix=selecting["incident"][0])
    return url_for("letters.search", **selecting)
