"""`redrive init`."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from redrive import config_file
from redrive.audit import adoption, snippets
from redrive.audit.adoption import Candidate
from redrive.audit.checks import examine
from redrive.audit.checks.gaps import findings_for
from redrive.audit.findings import Finding, label, listing
from redrive.audit.snapshot import Snapshot
from redrive.audit.snippets import NewQueue
from redrive.audit.update.merge import merge
from redrive.cli import options, output
from redrive.cli.commands.doctor import paragraph, scope, snapshot_of
from redrive.core.config import load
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
    help="The tool for which to print the lines that add a DLQ.",
)
@click.option("--update", is_flag=True, help="Add what is new to a file that exists, and show the diff.")
@click.option("--no-file", is_flag=True, help="Only print, and write no file.")
@options.together(options.profile(), options.region(), options.dry_run, options.as_json)
def init(
    file: Path | None,
    config: Path | None,
    language: str,
    update: bool,
    no_file: bool,
    profile: str | None,
    region: str | None,
    as_json: bool,
) -> None:
    """Write FILE [default: redrive.toml] to adopt a region's DLQs, and print the lines that would give
    the other targets one. It changes nothing in AWS, and without --update never changes a file."""
    path = _existing(file, config) if update else _destination(file, config, no_file)
    snapshot = snapshot_of(profile, region)
    findings = examine(snapshot)
    gaps = [each for each in findings if each.check == "unreadable"]
    if hiding := snapshot.gaps_hiding_every_rule:
        gap = min(findings_for(hiding), key=lambda each: each.resource)
        raise RedriveError(f"No rules could be read: {gap.problem} {gap.fix.words}")
    found = adoption.candidates(snapshot, findings)
    if update and path:
        _update(path, snapshot, found, gaps, write=not (no_file or options.is_dry_run()), as_json=as_json)
        return
    wanted = snippets.new_queues(snapshot)
    settings = adoption.toml(snapshot, found)
    if path and not options.is_dry_run():
        _create(path, settings)
    texts = ["\n".join(snippets.lines(queue, snippets.FORMATS[language])) for queue in wanted]
    if as_json:
        _emit(
            {
                "file": path and str(path),
                "settings": settings,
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
    if options.is_dry_run():
        output.diff(config_file.diff("", settings), stderr=False)
        _print_next(None, found, wanted)
        options.end_dry_run(f"Write this to {path}?" if path else "Write no file?", {})
    _print_next(path, found, wanted)


def _emit(record: dict[str, Any]) -> None:
    output.emit(options.marked_if_dry_run(record))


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


def _existing(file: Path | None, config: Path | None) -> Path:
    path = options.one_of(file, config, "FILE and --config") or config_file.DEFAULT_PATH
    load.parse(config_file.read(path, "Check the path, or leave --update out to make it."), str(path))
    return path


def _update(
    path: Path, snapshot: Snapshot, found: list[Candidate], gaps: list[Finding], *, write: bool, as_json: bool
) -> None:
    before = config_file.read(path)  # Again, since it may have been edited during the scan.
    update = merge(before, str(path), snapshot, found)
    diff = config_file.diff(before.decode(), update.text)
    if diff and write:
        config_file.rewrite(path, update.text)
    without_dlq = len(snapshot.writing_to(""))
    if as_json:
        _emit(
            {
                "file": str(path),
                "changed": bool(diff) and write,
                "diff": diff,
                "adopted": [each.arn for each in update.adopted],
                "extended": [each.arn for each in update.extended],
                "commented_out": update.declined,
                "warnings": update.warnings,
                "unreadable": [each.problem for each in gaps],
            }
        )
        return
    output.diff(diff, stderr=False)
    output.say((f"Found {scope(snapshot)}.", "bold"))
    if update.declined:
        paragraph(f"Left out, since the file has them commented out: {listing(update.declined)}.", 2)
    for warning in update.warnings:
        paragraph(warning, 2, "yellow")
    if without_dlq:
        paragraph(f"No DLQ is set for {units.count(without_dlq, 'target')}. `redrive doctor` has the fix.", 2)
    _print_notes([], gaps)
    if not diff:
        output.say((f"Nothing was found to add to {path}.", "bold"))
    elif write:
        output.say((f"Updated {path}.", "bold"), " Next: deploy, and run `redrive doctor`.")
    else:
        flag = "--dry-run" if options.is_dry_run() else "--no-file"
        output.say((f"{path} was not changed.", "bold"), f" Leave {flag} out to write this.")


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
        f"{path} exists, and init never overwrites. To add what is new to it, run "
        "`redrive init --update`. Or name another file."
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
            "Deploy them after Redrive itself. They need nothing in its settings."
        )
    if path:
        adopted = units.count(len([each for each in found if not each.left_out]), "DLQ")
        output.say(
            (f"Wrote {path}, which adopts {adopted}.", "bold"),
            " Next: set [alerts], run `redrive doctor`, and deploy.",
        )
