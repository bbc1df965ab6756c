"""`redrive policy`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import click

from redrive import config_file
from redrive.cli import options, output
from redrive.cli.commands.explain import decision_on, decisions_on_file
from redrive.core import arn as arns
from redrive.core.config import team_overlaps, validators
from redrive.core.config.schema import Config
from redrive.core.config.target import Retry
from redrive.core.delivery import pacing
from redrive.core.deployment.limits import DISPATCH_TIMEOUT
from redrive.core.errors import InputError
from redrive.core.letters.message import Message
from redrive.core.letters.selectors import Selectors
from redrive.core.util import units

_Compared = tuple[str, dict[str, Any], dict[str, Any]]  # An id, the present decision and the proposed one.


@click.group()
def policy() -> None:
    """Check redrive.toml, try a change to it, or see what its retries can cost."""


@policy.command()
@click.argument("file", type=click.Path(path_type=Path), required=False)
@click.option("--config", "path", type=click.Path(path_type=Path), metavar="FILE", help="The same as FILE.")
@options.as_json
def check(file: Path | None, path: Path | None, as_json: bool) -> None:
    """Validate the settings, as synthesis would. FILE is ./redrive.toml unless given."""
    path = options.one_of(file, path, "FILE and --config") or config_file.DEFAULT_PATH
    config = options.read_config(path)
    findings = [*_unreachable_sections(config), *_teams_that_overlap(config)]
    if as_json:
        output.emit({"file": str(path), "valid": True, "findings": findings})
    else:
        sections = (
            units.count(len(config.policy), "policy section"),
            units.count(len(config.target), "target section"),
        )
        output.say("\n".join(findings) or f"{path} is valid: {' and '.join(sections)}.")
    raise click.exceptions.Exit(1 if findings else 0)


def _teams_that_overlap(config: Config) -> Iterator[str]:
    for first, second, source in team_overlaps.overlaps(config):
        yield f"The teams {first} and {second} both match {source}. The first, {first}, gets its letters."


def _unreachable_sections(config: Config) -> Iterator[str]:
    for number, section in enumerate(config.policy, 1):
        for earlier_number, earlier in enumerate(config.policy[: number - 1], 1):
            if earlier.covers(section):
                yield (
                    f"[[policy]] {number} never applies, since [[policy]] {earlier_number} matches all that "
                    "it does. Move it up."
                )
                break


@policy.command()
@click.argument("targets", nargs=-1, type=options.Parsed("ARN", validators.arn()))
@options.config
@options.as_json
def budget(targets: tuple[str, ...], config: Config, as_json: bool) -> None:
    """Show the retry schedule and worst-case time of each [[target]], or of these TARGETS."""
    if targets:
        retries = [(target, config.for_target(target).retry) for target in targets]
    else:
        retries = [(", ".join(section.match), config.retry_of(section)) for section in config.target]
        retries.append(("any other target" if config.target else "every target", config.retry))
    for name, retry in retries:
        if as_json:
            output.emit({"target": name, **_budget(retry)})
        else:
            _print_budget(name, retry)


def _budget(retry: Retry) -> dict[str, Any]:
    return {
        "attempts": retry.max_attempts,
        "attempt_timeout": retry.attempt_timeout,
        "waits": [round(wait, 3) for wait in pacing.waits(retry)],
        "jitter": retry.jitter,
        "worst_case": round(pacing.worst_case(retry), 3),
        "in_function": retry.in_function,
        "function_timeout": DISPATCH_TIMEOUT,
    }


def _print_budget(name: str, retry: Retry) -> None:
    waits, worst = pacing.waits(retry), pacing.worst_case(retry)
    schedule = ", ".join(units.span(wait) for wait in waits[:16]) + (", …" if waits[16:] else "")
    trying = retry.max_attempts * retry.attempt_timeout
    output.say((name, "bold"))
    output.labelled(
        [
            ("  Waits", f"{schedule} (±{retry.jitter:.0%})" if waits else "none"),
            (
                "  Worst case",
                f"{units.span(worst)}: {retry.max_attempts} attempts of {units.span(retry.attempt_timeout)}, "
                f"and {units.span(worst - trying)} of waits",
            ),
            (
                "  In one run",
                f"{units.span(retry.in_function)} of the {units.span(DISPATCH_TIMEOUT)} allowed",
            ),
            (
                "  In an outage",
                f"one test letter every {units.span(retry.max_backoff)}, at no cost in attempts",
            ),
        ]
    )


@policy.command("test")
@click.argument("new", type=click.Path(path_type=Path))
@click.argument("file", type=click.File("rb"), required=False)
@options.selectors
@options.location
@options.config
@options.as_json
def test_(
    new: Path, file: IO[bytes] | None, selectors: Selectors, config: Config, as_json: bool, **where: Any
) -> None:
    """Show which decisions on arrival would change with the settings in NEW.

    It compares them with the present settings, on the messages in FILE or else on the stored letters.
    """
    if file and selectors != Selectors():
        raise InputError("Selectors choose among stored letters. Leave them out, or leave FILE out.")
    proposed = options.read_config(new)

    def both_decisions(id_: str, message: Message) -> _Compared:
        return id_, decision_on(message, config), decision_on(message, proposed)

    if file:
        _report(decisions_on_file(file, lambda message: both_decisions(message.id, message)), as_json)
        return
    # Imported late, so that trying a file needs no boto3.
    from redrive.aws.operator.explain_errors import explained
    from redrive.cli import deployment_options
    from redrive.flows.queries import search

    deployment = deployment_options.locate(config=config, **where)
    with explained(deployment):
        letters = (letter for _, letter in search.letters(deployment.ledger, selectors))
        _report((both_decisions(each.id, each.content.message) for each in letters if each.content), as_json)


def _report(compared: Iterable[_Compared], as_json: bool) -> None:
    changes: Counter[tuple[str, ...]] = Counter()
    total = 0
    for id_, old, new in compared:
        total += 1
        if old["action"] != new["action"]:
            changes[old["action"], new["action"], new["target"] or "", new["signature"], new["reason"]] += 1
            if as_json:
                output.emit({"id": id_, "was": old["action"], **new})
    if as_json:
        return
    for (was, now, target, signature, reason), number in changes.most_common():
        what = f"  {units.count(number)} for {arns.short(target)}"
        output.say(output.word(was), " → ", output.word(now), what, (f"\n  {signature}\n  {reason}", "dim"))
    output.say(f"{changes.total():,} of {units.count(total, 'decision')} would change.")
