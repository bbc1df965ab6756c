"""`redrive ui`."""

import signal
import sys
from contextlib import suppress
from importlib.util import find_spec

import click

from redrive import extras
from redrive.cli import options, output
from redrive.cli.many_deployments import Deployments, many_deployments
from redrive.core.errors import RedriveError
from redrive.presentation.commands import error_text


def require_extra() -> None:
    if not all(map(find_spec, ("flask", "waitress"))):
        raise RedriveError(extras.missing("The console", "ui"))


@click.command()
@options.port
@click.option("--read-only", is_flag=True, help="Offer no action, and refuse any.")
@many_deployments
@options.as_json
def ui(deployments: Deployments, port: int, read_only: bool, as_json: bool) -> None:
    """Serve a web console on 127.0.0.1, until Ctrl-C.

    It acts with your credentials, for whoever has the address that it prints. Given several profiles or
    regions, it shows all of their deployments.
    """
    require_extra()
    from redrive.console.server import listening

    # Wrong credentials or a wrong region should be one line here, and not an error on every page.
    found = [each for each, _ in deployments.each(lambda each: [(each.ledger.incidents(), each.caller)])]
    if not found:
        return
    deployment, unread = found[0], {label: error_text(error) for label, error in deployments.failures}
    with suppress(KeyboardInterrupt), listening(found, unread, port, read_only=read_only) as server:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if as_json:
            output.emit({"url": server.url, "read_only": read_only, **deployment.where})
        else:
            where = f"{deployment.names.deployment!r} in {deployment.region}"
            where += f" and {len(found) - 1} more" if found[1:] else ""
            console = "read-only console" if read_only else "console"
            output.verbatim(f"The {console} for {where}, as {deployment.caller}:\n")
            output.verbatim((f"  {server.url}\n", "bold"))
            output.say("Whoever has this address can use it. Ctrl-C stops it; jobs go on.")
        sys.stdout.flush()
        server.serve()
