"""`redrive ui`."""

import signal
import sys
from contextlib import suppress
from importlib.util import find_spec

import click

from redrive import extras
from redrive.aws.operator.deployment import Deployment
from redrive.cli import deployment_options, options, output
from redrive.core.errors import RedriveError


def require_extra() -> None:
    if not all(map(find_spec, ("flask", "waitress"))):
        raise RedriveError(extras.missing("The console", "ui"))


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: any free port.")
@click.option("--read-only", is_flag=True, help="Offer no action, and refuse any.")
@deployment_options.one_deployment
@options.as_json
def ui(deployment: Deployment, port: int, read_only: bool, as_json: bool) -> None:
    """Serve a web console on 127.0.0.1, until Ctrl-C.

    It acts with your credentials, for whoever has the address that it prints.
    """
    require_extra()
    from redrive.console.server import listening

    # Wrong credentials or a wrong region should be one line here, and not an error on every page.
    deployment.ledger.incidents()
    with suppress(KeyboardInterrupt), listening(deployment, port, read_only=read_only) as server:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if as_json:
            output.emit({"url": server.url, "read_only": read_only, **deployment.where})
        else:
            where = f"{deployment.names.deployment!r} in {deployment.region}"
            console = "read-only console" if read_only else "console"
            output.verbatim(f"The {console} for {where}, as {deployment.caller}:\n")
            output.verbatim((f"  {server.url}\n", "bold"))
            output.say("Whoever has this address can use it. Ctrl-C stops it; jobs go on.")
        sys.stdout.flush()
        server.serve()
