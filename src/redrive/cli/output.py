"""Writing to a terminal or a pipe. Text from a letter is never markup, nor a control sequence."""

import json
import re
import sys
import textwrap
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any

from redrive.core.letters.enums import Action, State
from redrive.core.util.text import ODD_SPACES
from redrive.core.util.text import printable as printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress
    from rich.text import Text

STYLES: dict[str, str] = {
    State.HELD: "bold red",
    State.PARKED: "yellow",
    State.WAITING: "cyan",
    State.DELIVERED: "green",
    State.DISCARDED: "dim",
}
STYLES |= {action: STYLES[action.state] for action in Action}


def emit(record: dict[str, Any]) -> None:
    sys.stdout.write(json.dumps(record) + "\n")


@cache
def console(*, stderr: bool = False) -> "Console":
    # Imported late, since --json never needs it.
    from rich.console import Console

    class QuietOnBrokenPipe(Console):
        def on_broken_pipe(self) -> None:
            # Rich would exit with 1. The status should say how the command went, whoever is reading.
            self.quiet = True

    return (Console if stderr else QuietOnBrokenPipe)(
        stderr=stderr, markup=False, emoji=False, highlight=False
    )


def styled(*parts: str | tuple[str, str]) -> "Text":
    from rich.text import Text

    pairs = ((part, "") if isinstance(part, str) else part for part in parts)
    assembled = Text.assemble(*((printable(text, keep="\n"), style) for text, style in pairs))
    assembled.highlight_regex(ODD_SPACES, "underline")
    return assembled


def word(state: str) -> tuple[str, str]:
    return state, STYLES[state]


def say(*parts: str | tuple[str, str], stderr: bool = False) -> None:
    """Print a sentence, wrapped to the terminal."""
    console(stderr=stderr).print(styled(*parts))


def verbatim(*parts: str | tuple[str, str], stderr: bool = False) -> None:
    """Print what must survive being copied, such as a command or a payload."""
    console(stderr=stderr).print(styled(*parts), soft_wrap=True)


class OneLine(str):
    """A value, such as a command, that `labelled` keeps on one line so that it can be copied."""


def labelled(rows: Iterable[tuple[str, str | tuple[str, str]]], *, stderr: bool = False) -> None:
    """Print labelled values, leaving out the empty ones."""
    rows = [(label, value) for label, value in rows if value]
    width = max(len(label) for label, _ in rows) + 2
    out = console(stderr=stderr)
    for label, value in rows:
        text = styled(value)
        is_one_word = not re.search(r"\s", text.plain)  # Such as an ARN, which is for copying too.
        if is_one_word or isinstance(value, OneLine):
            lines = [text]
        else:
            lines = list(text.wrap(out, max(20, out.width - width)))
        for number, line in enumerate(lines):
            line.rstrip()
            margin = label if number == 0 else ""
            out.print(styled((margin.ljust(width), "dim")) + line, soft_wrap=True)


def result(record: dict[str, Any], sentence: str, as_json: bool) -> None:
    if as_json:
        emit(record)
    else:
        say(sentence)


def diff(lines: Iterable[str], *, stderr: bool = True) -> None:
    for line in lines:
        verbatim((line, {"+": "green", "-": "red"}.get(line[:1], "dim")), stderr=stderr)


def progress_bar() -> "Progress":
    """Its tasks have a `note`. It draws only on a terminal."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    note = TextColumn("{task.fields[note]}", style="cyan", markup=False)
    columns = BarColumn(24), MofNCompleteColumn(), TimeRemainingColumn(), note
    return Progress(
        *columns,
        console=console(stderr=True),
        transient=True,
        redirect_stdout=False,
        speed_estimate_period=10,
        disable=not sys.stderr.isatty(),
    )


def indented(text: str, width: int) -> str:
    """Wrap under a table's row, for text of which every word matters."""
    return textwrap.fill(
        printable(text), width, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
    )


def clip(text: str, width: int) -> str:
    """Shorten in the middle, since generated names differ at both ends."""
    text = printable(text)
    return text if len(text) <= width else f"{text[: width // 2]}…{text[len(text) - (width - 1) // 2 :]}"
