"""`redrive replay`."""

import re
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import IO

import click

from redrive.api import planning
from redrive.aws.clients import Clients
from redrive.aws.delivery.as_delivered import AsDelivered
from redrive.aws.operator.explain_errors import explained
from redrive.aws.operator.locate import locate
from redrive.cli import options, output
from redrive.cli.payload_tools import handlers, side_by_side
from redrive.cli.payload_tools.handlers import Failed, Handler
from redrive.cli.payload_tools.shell import ShellCommand
from redrive.cli.signals import exit_on_termination
from redrive.core.config.schema import Config
from redrive.core.delivery.request import Unsendable
from redrive.core.errors import InputError
from redrive.core.files.record_reader import RecordReader
from redrive.core.letters.enums import State
from redrive.core.letters.letter import Letter
from redrive.core.letters.selectors import Selectors
from redrive.core.util import units
from redrive.flows.jobs.selections import Selection
from redrive.flows.queries import loading, search

_MOST_GROUPS, _GROUPS_SHOWN, _IDS_KEPT = 100, 10, 20
_DIFFERS_BY_LETTER = re.compile(r"\b[0-9a-f-]{8,}\b|\d+")


@dataclass
class _Group:
    """The letters that failed, or could not be replayed, in the same way."""

    example: Failed
    was_replayed: bool
    count: int = 0
    letters: list[str] = field(default_factory=list)  # The first few.


@click.command()
@click.argument("ids", nargs=-1, metavar="[LETTER|INCIDENT]...")
@click.option("--exec", "command", metavar="COMMAND", help="Give each payload to this, on standard input.")
@click.option(
    "--url", type=options.Parsed("URL", handlers.loopback_url), help="Or post it to this local server."
)
@click.option("--file", type=click.File("rb"), help="Take the letters from an export or a file of messages.")
@side_by_side.running_options
@options.selectors
@options.together(options.location, options.config, options.as_json)
def replay(
    ids: tuple[str, ...],
    command: str | None,
    url: str | None,
    file: IO[bytes] | None,
    timeout: float,
    parallel: int,
    selectors: Selectors,
    profile: str | None,
    region: str | None,
    deployment: str | None,
    config: Config,
    as_json: bool,
) -> None:
    """Give payloads to your own code on this machine, and group the results. It changes no letter.

    It takes the letters that are waiting, held or parked, unless given ids, --state or --file.
    It exits 1 unless every one of them passes.
    """
    if bool(command) == bool(url):
        raise InputError("Give either --exec COMMAND or --url URL.")
    stop = threading.Event()
    if command:
        handler = handlers.of_command(ShellCommand(command, timeout, stop))
    else:
        handler = handlers.of_server(url or "", timeout, parallel, stop)
    selectors, letter_ids = planning.with_ids(selectors, ids)
    if file:
        groups, passed = _replay(_in_file(file, selectors, letter_ids), None, None, handler, parallel, stop)
    else:
        found = locate(profile, region, deployment, config)
        with explained(found):
            if letter_ids:
                selection = Selection.of(search.named(found.ledger, letter_ids, selectors))
            else:
                states = selectors.states or tuple(each for each in State if not each.finished)
                selection = Selection.of(
                    search.complete_results(found.ledger, replace(selectors, states=states))
                )
            if selection.incomplete:
                output.say((selection.incomplete, "yellow"), stderr=True)
            letters = loading.letters_of(found.ledger, sorted(selection))
            groups, passed = _replay(letters, len(selection), found.clients, handler, parallel, stop)
    _report(groups, passed, as_json)
    raise click.exceptions.Exit(0 if passed and not groups else 1)


def _in_file(file: IO[bytes], selectors: Selectors, ids: list[str]) -> Iterator[Letter]:
    def letters() -> Iterator[Letter]:
        reader = RecordReader(time.time())
        for record in options.records_in(file):
            try:
                yield reader.letter(record)
            except ValueError as error:
                raise InputError(f"{options.name_of(file)}, line {record.line}: {error}.") from None

    starts = tuple(each.strip().lower() for each in ids or [""])
    return islice(
        (each for each in letters() if each.id.startswith(starts) and selectors.admits(each)), selectors.limit
    )


@exit_on_termination()  # Or the commands under way would outlive this one.
def _replay(
    letters: Iterable[Letter],
    total: int | None,
    clients: Clients | None,
    handler: Handler,
    threads: int,
    stop: threading.Event,
) -> tuple[list[_Group], int]:
    """Returns the groups, largest first, and how many letters passed."""
    as_delivered = AsDelivered(clients)

    def replay_one(letter: Letter) -> tuple[str, bool, Failed | None]:
        try:
            if letter.content is None:
                raise Unsendable("its payload is gone, or cannot be read from S3")
            payload = as_delivered.payload_of(letter.content.parse())
        except Unsendable as reason:
            return letter.id, False, Failed(str(reason))
        return letter.id, True, handler(payload, letter.id)

    groups: dict[tuple[bool, str, str], _Group] = {}
    passed = 0
    with closing(side_by_side.mapped(replay_one, letters, total, threads=threads, stop=stop)) as results:
        for letter_id, was_replayed, failed in results:
            if failed is None:
                passed += 1
                continue
            key = was_replayed, failed.problem, _DIFFERS_BY_LETTER.sub("", failed.summary)
            if key not in groups and len(groups) >= _MOST_GROUPS:
                key, failed = (was_replayed, "", ""), Failed("in various other ways")
            group = groups.setdefault(key, _Group(failed, was_replayed))
            group.count += 1
            group.letters += [letter_id][: _IDS_KEPT - len(group.letters)]
    return sorted(groups.values(), key=lambda group: -group.count), passed


def _report(groups: list[_Group], passed: int, as_json: bool) -> None:
    failed = sum(each.count for each in groups if each.was_replayed)
    skipped = sum(each.count for each in groups if not each.was_replayed)
    if not (passed or groups):
        output.say("No letter matches, so nothing was replayed.", stderr=True)
    if as_json:
        listed = [
            {
                "count": each.count,
                "replayed": each.was_replayed,
                **each.example._asdict(),
                "letters": each.letters,
            }
            for each in groups
        ]
        output.emit({"passed": passed, "failed": failed, "not_replayed": skipped, "groups": listed})
        return
    for group in groups[:_GROUPS_SHOWN]:
        how = "failed" if group.was_replayed else "not replayed"
        output.say((f"{units.count(group.count)} {how}: {group.example.problem}", "bold red"))
        output.verbatim((f"Such as {', '.join(each[:12] for each in group.letters[:3])}", "dim"))
        shown = "\n".join(f"    {line}" for line in group.example.output.splitlines()[-12:])
        output.verbatim(shown and f"{shown}\n")
    if rest := len(groups[_GROUPS_SHOWN:]):
        output.say(f"And {rest:,} more kinds of failure, which --json shows.")
    if passed or groups:
        not_replayed = f", {skipped:,} not replayed" if skipped else ""
        output.say((f"{passed:,} passed, {failed:,} failed{not_replayed}.", "yellow" if groups else "green"))
