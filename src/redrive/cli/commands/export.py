"""`redrive export`."""

import csv
import json
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import click

from redrive.aws.operator.deployment import Deployment
from redrive.cli import deployment_options, options, output
from redrive.cli.signals import exit_on_termination
from redrive.core.errors import InputError, RedriveError
from redrive.core.files import exports
from redrive.core.letters.letter import Letter
from redrive.core.letters.selectors import Selectors
from redrive.core.util import units
from redrive.flows.queries import search


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path), default="-")
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "csv"], case_sensitive=False),
    help="[default: csv for a FILE that ends so, else jsonl]",
)
@options.selectors
@deployment_options.many_deployments
@options.yes
@options.as_json
def export(
    deployments: list[Deployment],
    file: Path,
    form: str | None,
    selectors: Selectors,
    yes: bool,
    as_json: bool,
) -> None:
    """Write letters to FILE or standard output: as JSON Lines that `import` reads back whole, or as CSV."""
    piped = str(file) == "-"
    as_csv = form == "csv" or (not form and file.suffix.lower() == ".csv")
    if as_csv and as_json and piped:
        raise InputError("--json keeps standard output for JSON. Name a file for the CSV.")
    if not piped and file.exists():
        options.confirm(f"{file} exists. Replace it?", yes)
    letters = (letter for _, (_, letter) in deployment_options.across(deployments, selectors, search.letters))
    if piped:
        written = _write(letters, sys.stdout, as_csv)
        output.say(f"Exported {units.count(written)}.", stderr=True)
        return
    # Excel takes a CSV with no byte-order mark for the local code page.
    with _replacing(file, "utf-8-sig" if as_csv else "utf-8") as out:
        written = _write(letters, out, as_csv)
    output.result(
        {"file": str(file), "letters": written}, f"Exported {units.count(written)} to {file}.", as_json
    )


def _write(letters: Iterable[Letter], out: IO[str], as_csv: bool) -> int:
    rows = csv.writer(out, quoting=csv.QUOTE_ALL)
    written = 0
    if as_csv:
        rows.writerow(exports.COLUMNS)
    for letter in letters:
        if as_csv:
            rows.writerow(exports.inert(output.printable(cell, keep="\n")) for cell in exports.row(letter))
        else:
            out.write(json.dumps(exports.dump(letter)) + "\n")
        written += 1
    return written


@contextmanager
def _replacing(path: Path, encoding: str) -> Iterator[IO[str]]:
    """A file that only its owner can read, and that appears whole or not at all."""
    try:
        # This one has no name, so even a process that is killed outright leaves no payload behind.
        with tempfile.TemporaryFile("w+", encoding=encoding, newline="", dir=path.parent) as out:
            yield out
            out.seek(0)
            with (
                exit_on_termination(),
                tempfile.TemporaryDirectory(dir=path.parent, prefix=".redrive-") as folder,
            ):
                whole = Path(folder, path.name)
                whole.touch(0o600)
                with whole.open("w", encoding=encoding, newline="") as copy:
                    shutil.copyfileobj(out, copy)
                whole.replace(path)
    except OSError as error:
        if error.errno is None:
            raise
        raise RedriveError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
