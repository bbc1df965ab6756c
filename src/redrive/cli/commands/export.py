"""`redrive export`."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import click

from redrive.aws.operator.deployment import Deployment
from redrive.cli import options, output
from redrive.cli.many_deployments import Deployments, many_deployments
from redrive.cli.signals import exit_on_termination
from redrive.core.errors import InputError, PayloadsMissing, RedriveError
from redrive.core.letters.letter import Letter
from redrive.core.letters.selectors import Selectors
from redrive.core.util import units
from redrive.flows.queries import search
from redrive.presentation import export_lines


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path), default="-")
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "csv"], case_sensitive=False),
    help="The format [default: csv for a FILE that ends so, else jsonl]",
)
@options.selectors
@many_deployments
@options.confirmation
@options.as_json
def export(
    deployments: Deployments,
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
    if not piped and file.exists() and not file.is_file():
        raise InputError(f"{file} is not an ordinary file. Leave FILE out, and redirect standard output.")
    if options.is_dry_run():
        matches = deployments.each(
            lambda each: search.complete_results(each.ledger, selectors), selectors.limit
        )
        count, replaces = sum(1 for _ in matches), not piped and file.exists()
        place = "standard output" if piped else f"{file}{', in place of what it holds' * replaces}"
        preview = {"file": None if piped else str(file), "letters": count, "replaces": replaces}
        options.end_dry_run(f"Export {units.count(count)} to {place}?", preview)
    if not piped and file.exists():
        options.confirm(f"{file} exists. Replace it?", yes)
    missing: list[str] = []
    letters = _letters(deployments, selectors, missing)
    if piped:
        written = _write(letters, sys.stdout, as_csv, labelled=deployments.is_several)
        output.say(f"Exported {units.count(written)}.", stderr=True)
        if missing:
            raise PayloadsMissing(missing)
        return
    # Excel takes a CSV with no byte-order mark for the local code page.
    with _replacing(file, "utf-8-sig" if as_csv else "utf-8") as out:
        written = _write(letters, out, as_csv, labelled=deployments.is_several)
        if deployments.failures and file.exists():
            raise RedriveError(f"{file} was not replaced, since the export would lack some deployments.")
        if missing and file.exists():
            raise RedriveError(f"{PayloadsMissing(missing)} {file} may have them, so it was not replaced.")
    output.result(
        {"file": str(file), "letters": written}, f"Exported {units.count(written)} to {file}.", as_json
    )
    if missing:
        raise PayloadsMissing(missing)


def _letters(
    deployments: Deployments, selectors: Selectors, missing: list[str]
) -> Iterator[tuple[str, Letter]]:
    """It adds to `missing` the id of each letter whose payload could not be exported or searched."""

    def letters_of(deployment: Deployment) -> Iterator[Letter]:
        try:
            yield from (letter for _, letter in search.letters(deployment.ledger, selectors))
        except PayloadsMissing as error:
            missing.extend(error.letter_ids)

    for deployment, letter in deployments.each(letters_of, selectors.limit):
        if letter.payload_is_missing:
            missing.append(letter.id)
        yield deployment.label if deployments.is_several else "", letter


def _write(letters: Iterable[tuple[str, Letter]], out: IO[str], as_csv: bool, *, labelled: bool) -> int:
    """Each letter comes with the label of its deployment."""
    written = 0
    if as_csv:
        out.write(export_lines.csv_heading(labelled=labelled))
    for label, letter in letters:
        out.write(export_lines.line(letter, as_csv=as_csv, label=label))
        written += 1
    return written


@contextmanager
def _replacing(path: Path, encoding: str) -> Iterator[IO[str]]:
    """A file that only its owner can read, and that appears whole or not at all. A link stays a link."""
    real = Path(os.path.realpath(path))
    try:
        # This one has no name, so even a process that is killed outright leaves no payload behind.
        with tempfile.TemporaryFile("w+", encoding=encoding, newline="", dir=real.parent) as out:
            yield out
            out.seek(0)
            with (
                exit_on_termination(),
                tempfile.TemporaryDirectory(dir=real.parent, prefix=".redrive-") as folder,
            ):
                whole = Path(folder, real.name)
                whole.touch(0o600)
                with whole.open("w", encoding=encoding, newline="") as copy:
                    shutil.copyfileobj(out, copy)
                    copy.flush()
                    os.fsync(copy.fileno())  # The letters may be erased next, leaving only this copy.
                whole.replace(real)
    except OSError as error:
        if error.errno is None:
            raise
        raise RedriveError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
