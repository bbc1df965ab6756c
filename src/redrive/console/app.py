"""Puts the console together, and turns every error into a page."""

import time
from collections.abc import Mapping, Sequence

from flask import Flask, abort, g, render_template, request
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException

from redrive.aws.operator.deployment import Deployment
from redrive.console import context, forms, markup
from redrive.console.connections import NUMBER, Connection, mounted, root_of
from redrive.console.guard import Guard, harden
from redrive.console.views import actions, controls, incidents, jobs, letters, overview
from redrive.core.errors import InputError
from redrive.core.incidents.alert_state import AlertType
from redrive.core.incidents.incident import URGENCY
from redrive.core.jobs.outcomes import JobStatus
from redrive.core.jobs.verbs import Verb

_TITLES = {400: "That cannot be done", 403: "Not allowed", 404: "Not found", 502: "That did not work"}
_BUG = "This is a bug in Redrive. The terminal that runs the console has the details."


def create(deployments: Sequence[Deployment], unread: Mapping[str, str], guard: Guard) -> Flask:
    app = Flask(__name__)
    app.config["MAX_FORM_MEMORY_SIZE"] = None  # The server limits the whole body.
    app.jinja_options = {
        "finalize": markup.shown,
        "undefined": StrictUndefined,
        "trim_blocks": True,
        "lstrip_blocks": True,
    }
    app.jinja_env.filters.update(markup.FILTERS)
    app.jinja_env.globals.update(
        guard=guard, now=lambda: time.time(), label_of=context.label, URGENCY=URGENCY
    )
    app.jinja_env.globals.update(AlertType=AlertType, JobStatus=JobStatus, Verb=Verb)
    connections = [Connection(each) for each in deployments]
    roots = {root_of(guard.root, number): each for number, each in enumerate(connections)}
    app.jinja_env.globals.update(roots=roots, unread=unread, is_several=len(roots) + len(unread) > 1)
    for view in (overview, incidents, letters, jobs, actions, controls):
        app.register_blueprint(view.pages)
    app.wsgi_app = mounted(app.wsgi_app, guard.root)  # type: ignore[method-assign,assignment]

    app.url_defaults(forms.hide_search_texts)
    app.before_request(guard.admit)
    app.after_request(harden)

    @app.before_request
    def admitted() -> None:
        if request.endpoint != "static":
            g.connection = (
                connections[number] if (number := request.environ[NUMBER]) < len(roots) else abort(404)
            )

    @app.errorhandler(Exception)
    def problem(error: Exception) -> tuple[str, int]:
        if isinstance(error, HTTPException):
            status, message = error.code or 500, error.description
        elif explained := context.explained(error):
            status = 400 if isinstance(explained, InputError) else 502
            message = context.error_text(explained)
        else:
            # The endpoint and not the URL, which may hold the token or text that was searched for.
            app.logger.error("%s failed", request.endpoint, exc_info=error)
            status, message = 500, _BUG
        title = _TITLES.get(status, "Something went wrong")
        return render_template("problem.html", title=title, message=message, status=status), status

    return app
