"""The options that commands share."""

import functools
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NoReturn, TypeVar

import click

from redrive import config_file
from redrive.cli import output
from redrive.core.config import alerts, operator_input, validators
from redrive.core.errors import InputError, RedriveError
from redrive.core.files import json_stream
from redrive.core.letters.enums import Cause, State
from redrive.core.letters.selectors import Selectors
from redrive.core.util import units

T = TypeVar("T")
Command = Callable[..., Any]

_DRY_RUN = "redrive.dry_run"


class Parsed(click.ParamType[Any]):
    """The type of an option whose value is read by the same function as in redrive.toml."""

    def __init__(self, name: str, read: Callable[[str], object]) -> None:
        self.name, self._read = name, read

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._read(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(f"{value[:80]!r}: {error}", param, ctx)


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """One decorator that does what these would, written one above another."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


read_config = config_file.settings


def one_of(argument: T | None, option: T | None, names: str) -> T | None:
    """The value that a command takes either as an argument or as an option. `names` names the two."""
    if argument is not None and option is not None and argument != option:
        raise InputError(f"Give only one of {names}.")
    return option if argument is None else argument


def records_in(file: IO[bytes]) -> Iterator[json_stream.FileRecord]:
    return json_stream.records(file, name_of(file))


def name_of(file: IO[bytes]) -> str:
    return str(getattr(file, "name", "<stdin>"))


def is_dry_run() -> bool:
    return bool(click.get_current_context().meta.get(_DRY_RUN))


def marked_if_dry_run(record: Mapping[str, Any]) -> dict[str, Any]:
    """For a command that ends before it would have asked."""
    return {"dry_run": True, **record} if is_dry_run() else dict(record)


def confirm(question: str, yes: bool, preview: Mapping[str, Any] | None = None) -> None:
    """Ask before changing anything. A dry run ends here, and under --json prints the `preview`."""
    if is_dry_run() and preview is not None:
        end_dry_run(question, preview)
    if yes:
        return
    click.echo(f"{output.printable(question)} [y/N] ", err=True, nl=False)
    if not (answer := sys.stdin.readline()):
        click.echo(err=True)
        raise InputError("Nothing was changed, since there was no answer. Pass --yes to go ahead unasked.")
    if answer.strip().lower() not in ("y", "yes"):
        raise RedriveError("Nothing was changed.")


def end_dry_run(question: str, preview: Mapping[str, Any]) -> NoReturn:
    print_dry_run(question, preview)
    raise click.exceptions.Exit(0)


def print_dry_run(question: str, preview: Mapping[str, Any]) -> None:
    if click.get_current_context().params.get("as_json"):
        output.emit({"dry_run": True, **preview})
    output.say(
        f"Dry run, so nothing was changed. It would {question[0].lower()}{question[1:-1]}.", stderr=True
    )


yes = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
dry_run = click.option(
    "--dry-run",
    is_flag=True,
    expose_value=False,
    callback=lambda ctx, _, value: ctx.meta.update({_DRY_RUN: value}),
    help="Show what would be done, and change nothing.",
)
confirmation = together(yes, dry_run)  # For a command that gives `confirm` a preview.
reason = click.option(
    "--reason",
    default="",
    type=Parsed("TEXT", operator_input.reason),
    help="Why you are doing this, for the audit trail.",
)
group_id = click.option(
    "--group-id", type=Parsed("ID", operator_input.message_group), help="With --to: the FIFO message group."
)
to = click.option(
    "--to", type=Parsed("ARN", validators.arn()), help="Send here instead of to their own target."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Write one JSON object to a line.")
port = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The port to listen on [default: any free one].",
)
config = click.option(
    "--config",
    type=click.Path(path_type=Path),
    callback=lambda ctx, _, path: None if ctx.resilient_parsing else read_config(path),
    metavar="FILE",
    help="The settings file [default: ./redrive.toml, if there is one].",
)

profile = functools.partial(click.option, "--profile", metavar="NAME", help="The AWS profile.")
region = functools.partial(click.option, "--region", metavar="NAME", help="The AWS region.")
_deployment = click.option(
    "--deployment",
    envvar="REDRIVE_DEPLOYMENT",
    metavar="NAME",
    help="The deployment's name [default: the name in the settings].",
)
location = together(profile(), region(), _deployment)
locations = together(
    profile(multiple=True, help="One AWS profile or several, with commas between them."),
    region(multiple=True, help="One AWS region or several, with commas between them."),
    _deployment,
)

team = click.option(
    "--team",
    "teams",
    multiple=True,
    type=Parsed("NAME", operator_input.team),
    help=f"Only those of this team, or of `{alerts.NO_TEAM}`.",
)

_selectors = together(
    click.option(
        "--incident",
        "incidents",
        multiple=True,
        type=Parsed("ID", operator_input.incident_prefix),
        help="Only letters of this incident.",
    ),
    click.option(
        "--state",
        "states",
        multiple=True,
        type=click.Choice(State, case_sensitive=False),
        help="Only letters in this state.",
    ),
    click.option(
        "--cause",
        "causes",
        multiple=True,
        type=click.Choice(Cause, case_sensitive=False),
        help="Only letters that failed for this cause.",
    ),
    click.option(
        "--target",
        "targets",
        multiple=True,
        type=Parsed("NAME", validators.text),
        help="Only letters for this target: a name, an ARN or a pattern.",
    ),
    team,
    click.option(
        "--rule",
        "rules",
        multiple=True,
        type=Parsed("NAME", validators.text),
        help="Only letters from this rule: a name, an ARN or a pattern.",
    ),
    click.option(
        "--job",
        type=Parsed("ID", operator_input.job_prefix),
        help="Only letters that this job was the last to deal with.",
    ),
    click.option(
        "--since",
        type=Parsed("TIME", lambda text: units.moment(text, time.time())),
        help="Only events since this time: 2h, a date, or ISO 8601 (UTC).",
    ),
    click.option(
        "--until",
        type=Parsed("TIME", lambda text: units.moment(text, time.time(), end_of_day=True)),
        help="Only events up to this time.",
    ),
    click.option(
        "--contains",
        type=Parsed("TEXT", operator_input.some_text),
        help="Only letters with this text in their payload.",
    ),
    click.option("--ignore-case", is_flag=True, help="With --contains: also the text in other capitals."),
    click.option(
        "--where",
        type=Parsed("JMESPATH", validators.expression),
        help="Only letters of whose payload this expression is true.",
    ),
    click.option("--limit", type=click.IntRange(1, 10**12), metavar="N", help="At most this many letters."),
)


def selectors(command: Command) -> Command:
    """Adds the selecting options, and passes them on as one `selectors`."""

    @functools.wraps(command)
    def with_selectors(**options: Any) -> Any:
        given = {name: options.pop(name, None) for name in Selectors.__dataclass_fields__}
        chosen = Selectors(**{name: value for name, value in given.items() if value is not None})
        if hint := operator_input.where_hint(chosen.where or ""):
            output.say((hint, "yellow"), stderr=True)
        return command(selectors=chosen, **options)

    return _selectors(with_selectors)
