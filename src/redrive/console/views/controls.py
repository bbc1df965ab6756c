"""Pauses, limits and mutes. Each form is a page of its own, so that no refresh can undo what is typed."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from flask import Blueprint, request, url_for
from flask.typing import ResponseReturnValue

from redrive.aws.operator.deployment import Deployment
from redrive.console import context, forms
from redrive.core import arn as arns
from redrive.core.config import operator_input, validators
from redrive.core.errors import InputError
from redrive.core.jobs.controls import ControlVerb, Limit
from redrive.flows import controls
from redrive.flows.queries import search

pages = Blueprint("controls", __name__)


class _Form(NamedTuple):
    """One control. `subject` is an incident's id or a target's ARN, and empty for every target."""

    title: str
    effect: str
    act: Callable[[Deployment, str, str], object]  # Takes the subject and the reason.
    fields: tuple[tuple[str, str, str], ...] = ()  # Each one's label, name and example.


def _targets(deployment: Deployment, subject: str) -> list[str]:
    """An ARN stands for itself alone. That of an API Gateway method may hold a *, which is no pattern."""
    return [subject] if arns.parse(subject) else controls.targets_named(deployment.services, subject or None)


def _pause(deployment: Deployment, subject: str, reason: str) -> None:
    controls.pause(deployment.services, _targets(deployment, subject), deployment.caller, reason)


def _resume(deployment: Deployment, subject: str, reason: str) -> None:
    pauses = controls.pauses_named(deployment.services, subject or None)
    if arns.parse(subject):
        pauses = [each for each in pauses if each.id == subject]
    controls.resume(deployment.services, pauses, deployment.caller, reason)


def _limit(deployment: Deployment, subject: str, reason: str) -> None:
    rate, seconds = forms.one("rate", validators.rate), forms.one("for", operator_input.limit_length)
    if rate is None:
        raise InputError("Give a rate, such as 5.")
    if not subject:
        raise InputError("A limit is for one target. Choose it from that target's incident.")
    targets = _targets(deployment, subject)
    # A copy has nothing cached, and so reads the settings that are deployed now.
    controls.check_limit(replace(deployment).deployed_config, targets, rate)
    controls.limit(deployment.services, targets, rate, seconds, deployment.caller, reason)


def _unlimit(deployment: Deployment, subject: str, reason: str) -> None:
    limits = [each for each in deployment.ledger.read(Limit) if each.id == subject]
    controls.lift_limits(deployment.services, limits, deployment.caller, reason)


def _mute(deployment: Deployment, subject: str, reason: str) -> None:
    if not (seconds := forms.one("for", operator_input.mute_length)):
        raise InputError("Say for how long to mute it, such as 2h.")
    incident = search.incident(deployment.ledger.incidents(), subject)
    controls.mute(deployment.services, incident, seconds, deployment.caller, reason)


def _unmute(deployment: Deployment, subject: str, reason: str) -> None:
    incident = search.incident(deployment.ledger.incidents(), subject)
    controls.mute(deployment.services, incident, 0, deployment.caller, reason)


_FORMS = {
    ControlVerb.PAUSE: _Form(
        "Pause",
        "Nothing is sent there, even by a job, until someone resumes it. Letters still arrive and age.",
        _pause,
    ),
    ControlVerb.RESUME: _Form("Resume", "Waiting letters and jobs are sent again.", _resume),
    ControlVerb.LIMIT: _Form(
        "Limit",
        "Letters are sent there more slowly than the settings allow, also by jobs.",
        _limit,
        (("Rate, in letters a second", "rate", "5"), ("For", "for", "2h; blank for until it is lifted")),
    ),
    ControlVerb.UNLIMIT: _Form("Lift the limit on", "The rate in the settings applies again.", _unlimit),
    ControlVerb.MUTE: _Form(
        "Mute",
        "No alert is sent about it, except that it is resolved. What is due when the mute ends is sent then.",
        _mute,
        (("For", "for", "2h"),),
    ),
    ControlVerb.UNMUTE: _Form("Unmute", "Any alert that is due is sent within a minute.", _unmute),
}


@pages.route(f"/<any({', '.join(_FORMS)}):verb>", methods=("GET", "POST"))
def control(verb: str) -> ResponseReturnValue:
    form, subject = _FORMS[ControlVerb(verb)], request.args.get("subject", "")
    incident = subject if subject.startswith("i-") else request.args.get("incident")
    url = url_for(".control", verb=verb, subject=subject or None, incident=request.args.get("incident"))
    back = url_for("incidents.show", prefix=incident) if incident else url_for("overview.show")
    drafts = context.connection().drafts
    if request.method != "POST":
        name = arns.short(subject) if arns.parse(subject) else subject or "every target"
        if verb == ControlVerb.RESUME and not subject:
            form = form._replace(effect=f"{form.effect} This also lifts any pause on a single target.")
        return forms.page("control.html", drafts.of(url), form=form, name=name, back=back)
    with forms.keeping(url):
        form.act(context.deployment(), subject, forms.one("reason", operator_input.reason) or "")
    drafts.forget(url)
    return forms.see(back)
