"""Puts the console together, and turns every error into a page."""

import time

from flask import Flask, g, render_template, request
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException

from redrive.aws.errors import AWS_ERRORS
from redrive.aws.operator import explain_errors
from redrive.aws.operator.deployment import Deployment
from redrive.aws.operator.functions_check import FunctionsCheck
from redrive.console import markup
from redrive.console.guard import Guard, harden
from redrive.console.pending import PendingProposals
from redrive.console.searches import OpenSearches
from redrive.console.views import actions, incidents, jobs, letters, overview
from redrive.core.errors import InputError, RedriveError
from redrive.core.incidents.alert_state import AlertType
from redrive.core.incidents.incident import URGENCY
from redrive.core.jobs.outcomes import JobStatus
from redrive.core.jobs.verbs import Verb
from redrive.presentation.commands import error_text

_TITLES = {400: "That cannot be done", 403: "Not allowed", 404: "Not found", 502: "That did not work"}
_BUG = "This is a bug in Redrive. The terminal that runs the console has the details."


def create(deployment: Deployment, guard: Guard) -> Flask:
    app = Flask(__name__)
    app.config["MAX_FORM_MEMORY_SIZE"] = None  # The server limits the whole body.
    app.jinja_options = {
        "finalize": markup.shown,
        "undefined": StrictUndefined,
        "trim_blocks": True,
        "lstrip_blocks": True,
    }
    app.jinja_env.filters.update(markup.FILTERS)
    app.jinja_env.globals.update(guard=guard, now=lambda: time.time(), URGENCY=URGENCY)
    app.jinja_env.globals.update(AlertType=AlertType, JobStatus=JobStatus, Verb=Verb)
    # Asked now, since the page that says that credentials have expired names the caller too.
    app.jinja_env.globals.update(caller_arn=deployment.caller, account=deployment.identity["Account"])
    app.jinja_env.globals.update(functions=FunctionsCheck(deployment))
    for view in (overview, incidents, letters, jobs, actions):
        app.register_blueprint(view.pages)

    proposals, searches = PendingProposals(), OpenSearches()
    app.before_request(guard.admit)
    app.after_request(harden)

    @app.before_request
    def admitted() -> None:
        g.deployment, g.proposals, g.searches = deployment, proposals, searches

    @app.errorhandler(Exception)
    def problem(error: Exception) -> tuple[str, int]:
        if isinstance(error, AWS_ERRORS):
            error = explain_errors.explain(error, deployment)
        if isinstance(error, HTTPException):
            status, message = error.code or 500, error.description
        elif isinstance(error, RedriveError):
            status = 400 if isinstance(error, InputError) else 502
            message = error_text(error)
        else:
            # The endpoint and not the URL, which may hold the token or text that was searched for.
            app.logger.error("%s failed", request.endpoint, exc_info=error)
            status, message = 500, _BUG
        title = _TITLES.get(status, "Something went wrong")
        return render_template("problem.html", title=title, message=message, status=status), status

    return app
