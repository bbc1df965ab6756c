"""`redrive explain`."""

import json
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from typing import IO, Any

import click

from redrive.cli import options, output
from redrive.core import arn as arns
from redrive.core.config.schema import Config
from redrive.core.errors import InputError
from redrive.core.files import sqs_message
from redrive.core.letters.enums import Action
from redrive.core.letters.message import Message
from redrive.core.policy.arrival import arrive
from redrive.core.util import units

_DECISIONS_IN_MEMORY = 4 << 20  # Bytes. They hold no payload, so the rest may go to disk.


def decisions_on_file(file: IO[bytes], decide: Callable[[Message], Any]) -> Iterator[Any]:
    """None is given until the whole file has been read, so that a bad file prints only its error."""
    with tempfile.SpooledTemporaryFile(_DECISIONS_IN_MEMORY, "w+", encoding="ascii") as decided:
        for line, record, problem, _ in options.records_in(file):
            try:
                if problem:
                    raise ValueError(problem)
                message = sqs_message.message(record)
            except ValueError as error:
                raise InputError(f"{options.name_of(file)}, line {line}: {error}.") from None
            decided.write(json.dumps(decide(message)) + "\n")
        decided.seek(0)
        yield from map(json.loads, decided)


def decision_on(message: Message, config: Config) -> dict[str, Any]:
    # On arrival. With no SentTimestamp the clock stands at zero, and no event is older than that.
    letter, parsed = arrive(message, config, message.sent_at or 0)
    return {
        "message_id": message.id,
        "origin": letter.origin,
        "cause": letter.cause,
        "action": Action.towards(letter.state),
        "deliverable": parsed.deliverable,
        "target": letter.target or None,
        "signature": letter.signature,
        "reason": letter.reason,
        "undeliverable_because": parsed.undeliverable or None,
    }


@click.command()
@click.argument("file", type=click.File("rb"), required=False)
@options.config
@options.as_json
def explain(file: IO[bytes] | None, config: Config, as_json: bool) -> None:
    """Say what Redrive would do with each message on arrival, and why. It calls nothing.

    FILE, or standard input, holds the output of `aws sqs receive-message` (one or several), a Lambda
    SQS event, a JSON array of messages, or JSON Lines.
    """
    if file is None and sys.stdin.isatty():
        raise InputError("Name a file of SQS messages, or pipe them in. See `redrive explain --help`.")
    decided = decisions_on_file(
        file or sys.stdin.buffer, lambda message: (decision_on(message, config), bool(message.attributes))
    )
    actions: Counter[str] = Counter()
    any_has_attributes = False
    for number, (decision, has_attributes) in enumerate(decided, 1):
        any_has_attributes |= has_attributes
        actions[decision["action"]] += 1
        if as_json:
            output.emit(decision)
        else:
            _print(number, decision)
    if not as_json:
        counts = ", ".join(f"{actions[action]:,} {action}" for action in Action if actions[action])
        output.say(units.count(actions.total(), "message"), f": {counts}." if counts else ".")
    if actions[Action.PARK] and not any_has_attributes:
        hint = "--message-attribute-names All --message-system-attribute-names All"
        output.verbatim(f"No message has attributes. If they should, receive them with {hint}", stderr=True)


def _print(number: int, decision: dict[str, Any]) -> None:
    action, target = decision["action"], arns.short(decision["target"] or "")
    lines = [f"{decision['cause']}: {decision['signature']}", decision["reason"]]
    if decision["undeliverable_because"] not in (None, decision["reason"]):
        lines.append(f"not deliverable: {decision['undeliverable_because']}")
    what = f"{decision['origin']} letter for {output.clip(target, 44)}"
    head = f"{number}. {click.style(action, bold=True)}  {what}"
    wrapped = (click.wrap_text(output.printable(line), 79, "   ", "     ") for line in lines)
    click.echo("\n".join((head, *wrapped, "")))
