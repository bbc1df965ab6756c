"""`redrive local` and `redrive demo`. They import the emulator late, so that --help stays fast."""

import json
import shutil
import signal
import sys
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from redrive.cli import options

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@click.command()
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Deploy with the settings in this file, not the defaults.",
)
@options.port
@click.option("--json", "as_json", is_flag=True, help="Once ready, print one JSON object.")
def local(config: Path | None, port: int, as_json: bool) -> None:
    """Run the real stacks on an emulator, until Ctrl-C.

    The emulator listens on 127.0.0.1 only. Your AWS credentials and settings are not used.
    """
    from redrive.core.arn import short
    from redrive.local.deployment import deployed
    from redrive.local.isolation import REGION, shell_lines

    with _supervised(status=0), deployed(config, port, _progress) as deployment:
        endpoint, targets = deployment.emulator.endpoint, deployment.targets
        shell = shell_lines(endpoint, deployment.names.deployment)
        if as_json:
            _emit(
                endpoint=endpoint,
                region=REGION,
                alerts_queue_url=deployment.alerts.url,
                team_alerts_queue_urls={team: queue.url for team, queue in deployment.team_alerts.items()},
                vendors_queue_url=deployment.vendor_alerts and deployment.vendor_alerts.url,
                routes=[vars(target) for target in targets],
                deployment=deployment.names.deployment,
                bus_name=deployment.bus_name,
                receipts_queue_url=deployment.receipts.url,
                log=str(deployment.emulator.server.stderr),
                shell="\n".join(shell),
            )
        else:
            click.secho(f"\nRedrive is running at {endpoint}\n", bold=True)
            for dlq in dict.fromkeys(target.dlq_url for target in targets):
                click.echo(f"DLQ     {dlq}")
                for target in (each for each in targets if each.dlq_url == dlq):
                    click.echo(f"          {short(target.rule_arn)} -> {short(target.target_arn)}")
            click.echo(f"Alerts  {deployment.alerts.url}")
            for team, queue in deployment.team_alerts.items():
                click.echo(f"          team {team}: {queue.url}")
            if deployment.vendor_alerts:
                click.echo(f"          PagerDuty and Slack: {deployment.vendor_alerts.url}")
            click.echo(f"Log     {deployment.emulator.server.stderr}")
            click.echo("\nTo point the CLI at it, paste this into another terminal:\n")
            click.echo(textwrap.indent("\n".join([*shell, "redrive status"]), "  "))
            click.echo("\nCtrl-C stops the emulator and deletes everything in it.")
        deployment.emulator.serve()


@click.command()
@click.option("--ui", is_flag=True, help="Then keep it running, with the console open.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per step.")
def demo(ui: bool, as_json: bool) -> None:
    """Play a short outage on an emulator, and watch Redrive handle it.

    It writes the dead letters itself, and fails if anything it would tell you is not so.
    Your AWS credentials and settings are not used.
    """
    from redrive.cli.commands.ui import require_extra
    from redrive.local.demo import NOTICE, console, play
    from redrive.local.deployment import deployed

    def announce(scene: str) -> None:
        click.secho(f"\n{scene}", bold=True, err=as_json)

    if ui:
        require_extra()
    started = time.monotonic()
    click.echo(f"{NOTICE}\n", err=as_json)
    with _supervised(status=1), deployed(None, 0, _progress) as deployment:
        for step in play(deployment, announce):
            if as_json:
                _emit(step=step.name, claims=step.claims, exhibit=step.exhibit, **step.fields)
                continue
            for claim in step.claims:
                click.echo(f"   {click.style('ok', fg='green')}  {claim}")
            if step.exhibit:
                click.echo(
                    "\n" + "\n".join(f"       | {line}".rstrip() for line in step.exhibit.splitlines())
                )

        announce(f"That took {time.monotonic() - started:.0f} s. This is what `redrive status` says now:\n")
        if as_json:
            _emit(step="status", **deployment.records("status")[0])
        else:
            click.echo(deployment.redrive("status", **_terminal()), nl=False)
        if ui:
            # The story is told, so from here on Ctrl-C is how it ends well.
            with suppress(KeyboardInterrupt):
                _offer(console(deployment), as_json)
                deployment.emulator.serve()


def _offer(url: str, as_json: bool) -> None:
    if as_json:
        _emit(step="ui", url=url)
        return
    click.echo(f"\nThe console is at\n\n  {click.style(url, bold=True)}\n")
    click.echo("Try retrying the held letters. Ctrl-C stops the emulator and deletes everything in it.")
    if sys.stdout.isatty():
        click.launch(url)


def _progress(doing: str) -> None:
    click.secho(f"{doing} ...", dim=True, err=True)


def _emit(**record: object) -> None:
    click.echo(json.dumps(record))


def _terminal() -> dict[str, str]:
    """Lets a child whose output we relay draw it for our terminal."""
    if not sys.stdout.isatty():
        return {}
    return {"COLUMNS": str(shutil.get_terminal_size().columns)}


@contextmanager
def _supervised(status: int) -> Iterator[None]:
    """Exit with `status` on Ctrl-C or SIGTERM, and show the last output of a child that fails."""

    def stop(*_: object) -> None:
        # A second signal must not cut the clean-up short.
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    previous = {number: signal.signal(number, stop) for number in _SIGNALS}
    try:
        yield
    except KeyboardInterrupt:
        click.echo("Stopped. The emulator and its files are gone.", err=True)
        sys.exit(status)
    except Exception as error:
        for output in getattr(error, "__notes__", ()):
            click.secho(output, dim=True, err=True)
        raise
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
