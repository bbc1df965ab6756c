"""The `redrive` command."""

import io
import os
import sys
from importlib import import_module
from typing import Any

import click

from redrive.cli import examples
from redrive.core.errors import InputError, RedriveError

# Each command's module and summary. They stand here so that --help need not import boto3.
SECTIONS: dict[str, dict[str, tuple[str, str]]] = {
    "Look": {
        "status": ("commands.status", "Totals, and the incidents that are open."),
        "list": ("commands.list_", "Letters, one to a line."),
        "show": ("commands.show", "One letter, incident or job, in full."),
        "replay": ("commands.replay", "Give payloads to your own code on this machine."),
        "settings": ("commands.settings", "The deployed settings, and how the local file differs."),
        "residency": ("commands.residency", "Where payloads may be, and where they are."),
        "ui": ("commands.ui", "A web console on this machine, with your credentials."),
    },
    "Act": {
        "retry": ("commands.jobs", "Send letters again, as they are, repaired or redirected."),
        "discard": ("commands.jobs", "Give up on letters."),
        "restore": ("commands.jobs", "Bring discarded letters back."),
        "erase": ("commands.jobs", "Remove payloads for good."),
        "cancel": ("commands.jobs", "End a running job."),
        "pause": ("commands.controls", "Stop delivery to a target, or to all."),
        "resume": ("commands.controls", "Lift a pause."),
        "limit": ("commands.controls", "Slow delivery to a target, with no deployment."),
        "mute": ("commands.controls", "Silence an incident's alerts for a while."),
        "export": ("commands.export", "Write letters as JSON Lines or CSV."),
        "import": ("commands.import_", "Bring in exported letters, or a producer's failed sends."),
        "drill": ("commands.drill", "Make a harmless delivery fail, and follow it until it arrives."),
    },
    "Set up": {
        "deploy": ("commands.deploy", "Deploy or update Redrive, or write it as a plain template."),
        "destroy": ("commands.destroy", "Remove Redrive's stack. The letters are kept."),
        "connect": ("commands.connect", "Write a template, module or construct that connects your rules."),
        "init": ("commands.init", "Write settings that adopt a region's DLQs."),
        "doctor": ("commands.doctor", "Find where a region's rules would lose events."),
    },
    "With nothing deployed": {
        "peek": ("commands.peek", "What is in any DLQ. It deletes nothing."),
        "drain": ("commands.drain", "Send any DLQ's letters to their own targets."),
        "explain": ("commands.explain", "What Redrive would do with the messages in a file, and why."),
        "policy": ("commands.policy", "Check the settings, try a change, or see the retry budget."),
    },
    "Try it": {
        "demo": ("commands.local", "Play an outage on an emulator on this machine."),
        "local": ("commands.local", "Run the real stacks on an emulator on this machine."),
    },
}
COMMANDS = {name: entry for section in SECTIONS.values() for name, entry in section.items()}


class _Main(click.Group):
    """The root command. It imports a command's module only to run it, and prints each error as one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        members = vars(import_module(f"redrive.cli.{COMMANDS[name][0]}")).values()
        command = next(each for each in members if isinstance(each, click.Command) and each.name == name)
        examples.add_to(command, name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:9}", summary) for name, (_, summary) in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        _set_output_encoding()
        try:
            try:
                return super().invoke(ctx)
            finally:
                _flush()
        except click.UsageError as error:
            command = error.ctx.command_path if error.ctx else "redrive"
            if isinstance(error, click.exceptions.NoArgsIsHelpError):
                raise
            problem: RedriveError = InputError(
                f"{error.format_message().rstrip('.')}. See `{command} --help`."
            )
        except BrokenPipeError:
            ctx.exit(0)  # The reader, such as `head`, has all it wants.
        except RedriveError as error:
            problem = error
        except OSError as error:  # Such as a full disk, under standard output or a temporary file.
            place = f" ({error.filename})" if error.filename else ""
            problem = RedriveError(f"{error.strerror or error}{place}. The command did not finish.")
        from redrive.cli.output import printable
        from redrive.presentation.commands import error_text

        click.echo(f"redrive: {printable(error_text(problem))}", err=True)
        raise click.exceptions.Exit(2 if isinstance(problem, InputError) else 1)


def _set_output_encoding() -> None:
    """A file or a pipe gets UTF-8 in every locale. A terminal gets an escape for what it cannot show."""
    if not isinstance(sys.stdout, io.TextIOWrapper):
        return
    if sys.stdout.isatty():
        sys.stdout.reconfigure(errors="backslashreplace")
    else:
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")


def _flush() -> None:
    """On exit, Python's own flush would complain of a closed pipe or a full disk, with its own status."""
    try:
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise


@click.group(cls=_Main, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="redrive")
def main() -> None:
    """Triage and redrive for Amazon EventBridge dead-letter queues (DLQs).

    A letter is one failed delivery. An incident is the letters of one target that failed in the same way.
    If you were paged, start with `redrive status`. Each command's --help ends with an example.
    """
