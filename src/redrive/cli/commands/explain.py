"""`redrive explain`."""

import sys
from collections import Counter
from typing import IO, Any

import click

from redrive.cli import options, output
from redrive.core import arn as arns
from redrive.core.config.schema import Config
from redrive.core.errors import InputError
from redrive.core.files import json_stream, sqs_message
from redrive.core.letters.enums import Action
from redrive.core.letters.message import Message
from redrive.core.policy.arrival import arrive
from redrive.core.util import units


def messages_in(file: IO[bytes]) -> list[Message]:
    data, name = options.read_file(file)
    messages = []
    for line, record, problem, _ in json_stream.records(data, name):
        try:
            if problem:
                raise ValueError(problem)
            messages.append(sqs_message.message(record))
        except ValueError as error:
            raise InputError(f"{name}, line {line}: {error}.") from None
    return messages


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
    """Say what triage would do with each message on arrival, and why. It calls nothing.

    FILE, or standard input, holds the output of `aws sqs receive-message` (one or several), a Lambda
    SQS event, a JSON array of messages, or JSON Lines.
    """
    if file is None and sys.stdin.isatty():
        raise InputError("Name a file of SQS messages, or pipe them in. See `redrive explain --help`.")
    messages = messages_in(file or sys.stdin.buffer)
    actions: Counter[str] = Counter()
    for number, message in enumerate(messages, 1):
        decision = decision_on(message, config)
        actions[decision["action"]] += 1
        if as_json:
            output.emit(decision)
        else:
            _print(number, decision)
    if not as_json:
        counts = ", ".join(f"{actions[action]:,} {action}" for action in Action if actions[action])
        output.say(units.count(len(messages), "message"), f": {counts}." if counts else ".")
    if actions[Action.PARK] and not any(message.attributes for message in messages):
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
