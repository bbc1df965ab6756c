"""Jobs: their forms, their previews, and starting and cancelling them. A read-only console refuses all."""

import time
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import NoReturn

from flask import Blueprint, abort, render_template, request, url_for
from flask.typing import ResponseReturnValue

from redrive.api import planning
from redrive.api.jobs import Job, Plan
from redrive.aws.errors import AWS_ERRORS
from redrive.aws.operator.deployment import Deployment
from redrive.console import context, forms
from redrive.console.drafts import Draft
from redrive.console.pending import PendingProposal
from redrive.console.rows import Row, rows_of
from redrive.core.config import operator_input, validators
from redrive.core.errors import InputError, UnknownId
from redrive.core.files.templates import templates_in
from redrive.core.jobs.outcomes import JobStatus
from redrive.core.jobs.repairs import Repair
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.selectors import Selectors
from redrive.flows.jobs import reports
from redrive.flows.jobs.proposal import Proposal
from redrive.flows.queries.scan import SearchResult
from redrive.presentation import preview_text

pages = Blueprint("actions", __name__)

_EXAMPLES = 5
_EXPIRED = "The preview had expired, and nothing was started. Preview it again."


@pages.get("/<any(retry, discard, restore):verb>")
def options(verb: str) -> ResponseReturnValue:
    letter, drafts = request.args.get("letter"), context.connection().drafts
    if "afresh" in request.args:
        drafts.forget(_form_url(verb))
        return forms.see(_form_url(verb))
    _forget_draft_if_done(verb)
    draft = drafts.of(_form_url(verb))
    payload = draft.fields.get("payload")
    if "edit" in request.args and payload is None:
        with context.or_not_found():
            proposal = Proposal.select(context.deployment().services, Verb.RETRY, Selectors(), [letter or ""])
        if not proposal.selection:
            raise InputError(proposal.nothing_matches)
        payload = proposal.text_to_edit()
    return forms.page(
        "options.html", draft, verb=Verb(verb), selecting=_selecting(), payload=payload, back=_back()
    )


@pages.post("/<any(retry, discard, restore):verb>")
def propose(verb: str) -> ResponseReturnValue:
    _forget_draft_if_done(verb)
    with forms.keeping(_form_url(verb)) as draft:
        # A copy has nothing cached, and so obeys today's residency policy, not that of the launch.
        deployment, selectors = replace(context.deployment()), forms.selectors()
        plan = _plan(deployment, Verb(verb), selectors)
        shown, back = plan.preview, draft.url if len(request.form) > 1 else _back()
        examples = _examples(deployment, plan, selectors)
        pending = PendingProposal(
            plan, _selecting(), shown, deployment.caller, time.time(), draft, back, examples
        )
    return forms.see(url_for(".preview", key=context.connection().proposals.keep(pending)))


@pages.get("/previews/<key>")
def preview(key: str) -> ResponseReturnValue:
    pending = _pending(key)
    job, left_out = pending.proposal.job, pending.proposal.duplicates_left_out
    page = render_template(
        "preview.html",
        pending=pending,
        summary=preview_text.summary(job, pending.preview, time.time()),
        warnings=preview_text.warnings(job, pending.preview),
        left_out=left_out and preview_text.duplicates_left_out(left_out),
    )
    return page, 400 if pending.problem and not pending.started else 200


@pages.post("/previews/<key>")
def confirm(key: str) -> ResponseReturnValue:
    if draft := _draft_of(key):
        draft.reason = request.form.get("reason", "")
    pending = _pending(key)
    if "back" in request.form:
        return forms.see(pending.back)
    try:
        # This renews the credentials that the plan has too, and a copy asks whose they are now.
        caller = replace(context.deployment()).caller
        if caller != pending.caller and not pending.started:
            _back_to_form(
                pending.draft,
                f"The credentials are now those of {caller}, so nothing was started. Preview it again.",
            )
        job = pending.plan.start(forms.one("reason", operator_input.reason) or "")
    except Exception as error:
        if not (explained := context.explained(error)):
            raise
        pending.problem = context.error_text(explained)
        return forms.see(url_for(".preview", key=key))
    pending.draft.job = job.id
    return forms.see(url_for("jobs.show", prefix=job.id))


@pages.post("/jobs/<prefix>/cancel")
def cancel(prefix: str) -> ResponseReturnValue:
    deployment = context.deployment()
    with context.or_not_found():
        job = Job(deployment, reports.find(deployment.ledger, prefix))
    return forms.see(url_for("jobs.show", prefix=job.cancel().id))


def _plan(deployment: Deployment, verb: Verb, selectors: Selectors) -> Plan:
    ids = request.args.getlist("letter")
    sending = planning.Sending(
        forms.one("rate", validators.rate),
        forms.one("to", validators.arn()) or "",
        forms.one("group", operator_input.message_group) or "",
        again="again" in request.args,
        copy="copy" in request.form,
        repair_of=_repair_of(deployment),
    )
    if verb is Verb.RETRY:
        return planning.plan_retry(deployment, selectors, ids, sending, everything=True)
    if sending != planning.Sending():
        raise InputError(
            f"Only a retry can be paced, redirected or repaired. {verb.title()} them as they are."
        )
    return planning.plan(
        deployment, verb, selectors, ids, everything=True, duplicates="duplicates" in request.args
    )


def _repair_of(deployment: Deployment) -> planning.RepairOf | None:
    patch, template = forms.one("patch", Repair.of_patch), request.form.get("template", "").strip()
    if "rerender" in request.form or template:
        if patch:
            raise InputError("Give a JSON Patch or have the text rendered again, not both.")
        return planning.rewriting(planning.rerenderer(deployment, templates_in(template) if template else ()))
    if "payload" in request.form:
        return _edited
    return (lambda proposal: patch) if patch else None


def _edited(proposal: Proposal) -> Repair:
    try:
        return proposal.edit_of(request.form["payload"])
    except ValueError as error:
        raise InputError(f"Nothing was sent: {error}.") from None


def _examples(deployment: Deployment, plan: Plan, selectors: Selectors) -> list[Row]:
    selection = plan.proposal.selection
    incidents = ((selection.incidents[selection.incident_of[each.id]], each) for each in selection)
    results = [
        SearchResult(incident, incident.state, entry) for incident, entry in islice(incidents, _EXAMPLES)
    ]
    return rows_of(deployment.ledger, results, selectors)


def _forget_draft_if_done(verb: str) -> None:
    """The reason, patch or target of a job that is done must not slip into the next one."""
    drafts = context.connection().drafts
    if job_id := drafts.of(_form_url(verb)).job:
        with suppress(*AWS_ERRORS, UnknownId):  # In doubt, what was typed is kept.
            ledger = context.deployment().ledger
            if reports.follow(ledger, reports.find(ledger, job_id)).status is JobStatus.DONE:
                drafts.forget(_form_url(verb))


def _pending(key: str) -> PendingProposal:
    if found := context.connection().proposals.find(key, time.time()):
        return found
    if draft := _draft_of(key):
        _back_to_form(draft, _EXPIRED)
    return abort(404, "This preview has expired. See Jobs for what has run, or select the letters again.")


def _back_to_form(draft: Draft, problem: str) -> NoReturn:
    drafts = context.connection().drafts
    latest = drafts.find(draft.url) or draft  # The form may have been sent again since.
    latest.problem, latest.reason = problem, draft.reason or latest.reason
    drafts.keep(latest)
    abort(forms.see(draft.url))


def _draft_of(key: str) -> Draft | None:
    """A preview's own form names its draft, since drafts outlast previews."""
    connection = context.connection()
    return connection.proposals.draft_of(key) or connection.drafts.find(request.form.get("draft", ""))


def _selecting() -> dict[str, list[str]]:
    """With the parts of a job's URL that are no selectors."""
    others = {name: request.args.getlist(name) for name in ("letter", "edit", "again", "duplicates")}
    return forms.selecting() | {name: values for name, values in others.items() if values}


def _form_url(verb: str) -> str:
    return url_for("actions.options", verb=verb, **_selecting())  # type: ignore[arg-type]


def _back() -> str:
    selecting = forms.selecting()
    if letter := request.args.get("letter"):
        return url_for("letters.show", prefix=letter)
    if job := forms.one("job", operator_input.job_prefix):
        return url_for("jobs.show", prefix=job)
    if list(selecting) == ["incident"] and len(selecting["incident"]) == 1:
        return url_for("incidents.show", prefix=forms.one("incident", operator_input.incident_prefix))
    return url_for("letters.search", **selecting)
