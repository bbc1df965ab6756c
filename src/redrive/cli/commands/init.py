"""`redrive init`."""

import os
from dataclasses import asdict
from pathlib import Path

import click

from redrive import config_file
from redrive.audit import adoption, snippets
from redrive.audit.adoption import Candidate
from redrive.audit.checks import examine
from redrive.audit.checks.gaps import findings_for
from redrive.audit.findings import Finding, label, listing
from redrive.audit.snippets import NewQueue
from redrive.cli import options, output
from redrive.cli.commands.doctor import paragraph, scope, snapshot_of
from redrive.core.errors import InputError, RedriveError
from redrive.core.util import units


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--config", type=click.Path(path_type=Path), metavar="FILE", help="The same as FILE.")
@click.option(
    "--format",
    "language",
    type=click.Choice(list(snippets.FORMATS), case_sensitive=False),
    default="terraform",
    show_default=True,
    help="Of the lines for targets that have no DLQ.",
)
@click.option("--no-file", is_flag=True, help="Only print.")
@options.together(options.profile(), options.region(), options.as_json)
def init(
    file: Path | None,
    config: Path | None,
    language: str,
    no_file: bool,
    profile: str | None,
    region: str | None,
    as_json: bool,
) -> None:
    """Write FILE [default: redrive.toml] to adopt a region's DLQs, and print the lines that would give
    the other targets one. It changes nothing in AWS, and never overwrites a file."""
    path = _destination(file, config, no_file)
    snapshot = snapshot_of(profile, region)
    findings = examine(snapshot)
    gaps = [each for each in findings if each.check == "unreadable"]
    if hiding := snapshot.gaps_hiding_every_rule:
        gap = min(findings_for(hiding), key=lambda each: each.resource)
        raise RedriveError(f"No rules could be read: {gap.problem} {gap.fix.words}")
    found = adoption.candidates(snapshot, findings)
    wanted = snippets.new_queues(snapshot)
    if path:
        _create(path, adoption.toml(snapshot, found))
    texts = ["\n".join(snippets.lines(queue, snippets.FORMATS[language])) for queue in wanted]
    if as_json:
        output.emit(
            {
                "file": path and str(path),
                "rules": snapshot.rules,
                "queues": [asdict(each) for each in found if not each.left_out],
                "left_out": [{"arn": each.arn, "why": each.left_out} for each in found if each.left_out],
                "without_dlq": [
                    {"rule": each.rule, "id": each.id, "target": each.arn}
                    for queue in wanted
                    for each in queue.targets
                ],
                "snippet": "\n\n".join(texts) or None,
                "unreadable": [each.problem for each in gaps],
            }
        )
        return
    for text in texts:
        output.verbatim(text, "\n")
    output.say((f"Found {scope(snapshot)}.", "bold"))
    _print_notes(found, gaps)
    _print_next(path, found, wanted)


def _destination(file: Path | None, config: Path | None, no_file: bool) -> Path | None:
    if len({each for each in (file, config, no_file) if each}) > 1:
        raise InputError("Give only one of FILE, --config and --no-file.")
    if no_file:
        return None
    path = file or config or config_file.DEFAULT_PATH
    if os.path.lexists(path):
        raise _exists(path)
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: its folder is missing or read-only. Check the path.")
    return path


def _create(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise _exists(path) from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check the path.") from None


def _exists(path: Path) -> InputError:
    return InputError(
        f"{path} exists, and init never overwrites. Name another file, as in `redrive init adopted.toml`, "
        "and copy its [[queue]] tables over."
    )


def _print_notes(found: list[Candidate], gaps: list[Finding]) -> None:
    for why, queues in adoption.left_out(found).items():
        paragraph(f"Left out {listing(queues)}, since {why}.", 2)
    for queue in found:
        for warning in queue.warnings:
            paragraph(f"{label(queue.arn)}: {warning}", 2, "yellow")
    for gap in gaps:
        paragraph(f"Cannot tell: {gap.problem} {gap.fix.words}", 2, "cyan")


def _print_next(path: Path | None, found: list[Candidate], wanted: list[NewQueue]) -> None:
    if unprotected := sum(len(queue.targets) for queue in wanted):
        output.say(
            f"The lines above give a DLQ to {units.count(unprotected, 'target')} with none that works. "
            "Deploy them, and run init again to adopt it."
        )
    if path:
        adopted = units.count(len([each for each in found if not each.left_out]), "DLQ")
        output.say(
            (f"Wrote {path}, which adopts {adopted}.", "bold"),
            " Next: set [alerts], run `redrive doctor`, and deploy.",
        )
