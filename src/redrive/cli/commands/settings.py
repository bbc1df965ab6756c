"""`redrive settings`."""

from pathlib import Path

import click

from redrive import config_file
from redrive.aws.operator.explain_errors import explained
from redrive.cli import deployment_options, options, output
from redrive.core.config import differences
from redrive.core.config.differences import Difference


@click.command()
@click.option(
    "--config",
    "path",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The settings file to compare [default: ./redrive.toml].",
)
@options.location
@options.as_json
def settings(
    path: Path | None, as_json: bool, profile: str | None, region: str | None, deployment: str | None
) -> None:
    """Print the settings that are deployed, and how the local file differs from them."""
    found = deployment_options.locate(profile, region, deployment, options.read_config(path))
    with explained(found):
        found.ledger.incidents(lane="none")  # Says so plainly if there is no such deployment.
        deployed = found.settings_file
    local = path or (config_file.DEFAULT_PATH if config_file.DEFAULT_PATH.exists() else None)
    changes = differences.between(deployed, config_file.read(local)) if local else []
    if as_json:
        listed = [{"key": key, "deployed": before, "local": after} for key, before, after in changes]
        local_file = str(local) if local else None
        output.emit({"settings": deployed.decode(), "file": local_file, "differences": listed, **found.where})
        return
    # The settings alone go to standard output, so that they can be saved as a file.
    click.echo(output.printable(deployed.decode(), keep="\r\n\t"), nl=False)
    if not deployed.strip():
        output.say("It was deployed with no settings, so every default applies.", stderr=True)
    if changes:
        output.say((f"\n{local} differs:", "bold yellow"), stderr=True)
        print_differences(changes)
    elif local:
        output.say(f"\n{local} sets the same.", stderr=True)


def print_differences(changes: list[Difference]) -> None:
    for key, before, after in changes:
        output.verbatim(
            f"  {key}: ", (before or "not set", "red"), " → ", (after or "not set", "green"), stderr=True
        )
